package shell

import (
	"fmt"
	"strings"
)

// This file has the shell code that is added to a script. Each piece is one
// line, so that line numbers hold. None shows under `set -x`, none changes $?,
// and none sets a variable in the script's own shell.

// aside runs a helper that hands $? on, which `&&` keeps from counting as a failure.
func aside(call string) string {
	return "{ " + call + "; } 2>/dev/null && { :; } 2>/dev/null; "
}

// oneLine joins shell code in which every line ends a command or opens a block.
func oneLine(code string) string {
	var out strings.Builder
	for line := range strings.Lines(code) {
		line = strings.TrimSpace(line)
		switch {
		case line == "" || strings.HasPrefix(line, "#"):
		case strings.HasSuffix(line, " {") || strings.HasSuffix(line, " then") || strings.HasSuffix(line, " do"):
			out.WriteString(line + " ")
		default:
			out.WriteString(line + "; ")
		}
	}
	return out.String()
}

const (
	// Without this option bash turns -e off inside $(...).
	bashHelper = `shopt -s inherit_errexit 2>/dev/null || :`

	progressHelper = `
		__heddle_at() {
			set -- "$?" "$1"
			# The number only grows. Truncating the file would have ext4 write it to disk each time.
			command echo "$2" 1<> %s || :
			return "$1"
		}`

	// In a substitution whose status nobody sees, -e could only cut its output
	// short, and so turn test -z "$(grep a f; grep b f)" green.
	lenientHelper = `
		__heddle_lenient() {
			set -- "$?"
			set +e
			return "$1"
		}`

	pipelineHelper = `
		# When this subshell ends, it reports its number and its status.
		__heddle_report() {
			set -- "$?" "$1"
			trap "{ command echo $2 \$? >&%d; } 2>/dev/null" EXIT
			return "$1"
		}
		# Reads those reports. Number 0 is the pipeline as the shell itself sees it.
		# $1 says that a failed part counts also where the pipeline is tested.
		__heddle_judge() {
			set +e
			__heddle_own=1 __heddle_failed=0 __heddle_worst=0
			while IFS=' ' read -r __heddle_part __heddle_status; do
				if [ "$__heddle_part" = 0 ]; then
					__heddle_own=$__heddle_status
				# 141 is SIGPIPE.
				elif [ "$__heddle_status" != 0 ] && [ "$__heddle_status" != 141 ] && [ "$__heddle_part" -gt "$__heddle_failed" ]; then
					__heddle_failed=$__heddle_part __heddle_worst=$__heddle_status
				fi
			done
			if [ "$__heddle_own" != 0 ] || [ "$__heddle_worst" = 0 ]; then
				exit "$__heddle_own"
			fi
			# A function cannot see that its caller tests it, but -e has no effect there.
			(set -e; false; exit 0)
			if [ "$?" = 0 ] && [ "$1" = false ]; then
				exit 0
			fi
			exit "$__heddle_worst"
		}`
)

// descriptors are two that a script does not use. In a pipeline one carries the
// reports to the judge, and the other carries the output past it.
type descriptors struct{ reports, output int }

func (d descriptors) helpers() string { return fmt.Sprintf(oneLine(pipelineHelper), d.reports) }

// A pipeline `a | b` becomes
//
//	{ ( report 0; ( report 1; ( a ) ) | ( b ) >&output ) reports>&1 | judge; } output>&1

func (descriptors) openPipeline() string { return "{ ( " + aside("__heddle_report 0") }

func (descriptors) openPart(number int) string {
	return "( " + aside(fmt.Sprint("__heddle_report ", number)) + "( "
}

func (d descriptors) closePart() string { return fmt.Sprintf(" ) %d>&- %d>&- )", d.reports, d.output) }

func (descriptors) openLastPart() string { return "( " }

func (d descriptors) closePipeline(evenIfTested bool) string {
	const closing = " ) >&%[2]d %[1]d>&- %[2]d>&- ) %[1]d>&1 | { __heddle_judge %[3]t; } 2>/dev/null; } %[2]d>&1"
	return fmt.Sprintf(closing, d.reports, d.output, evenIfTested)
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
