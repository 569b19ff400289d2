package prompt

import (
	"regexp"
	"strings"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// The instructions do not end with a verdict line, so a tool that only echoes
// its prompt gives none.
const verdictInstructions = "You are a gate: later work starts only if you pass what came before. Give your findings, " +
	"and then end your answer with a line that is exactly `VERDICT: pass` or exactly `VERDICT: fail`. " +
	"Write nothing after that line. An answer without it fails."

// Models like to add emphasis or a full stop.
var verdictLine = regexp.MustCompile("(?i)^[*_`# ]*verdict[*_]*:[*_` \t]*(pass|fail)[*_`.]*$")

// Verdict reads a gate's answer. Only its last non-empty line counts, so a
// verdict that is quoted along the way decides nothing.
func Verdict(answer string) heddlev1.Verdict {
	answer = strings.TrimSpace(answer)
	match := verdictLine.FindStringSubmatch(strings.TrimSpace(answer[strings.LastIndexByte(answer, '\n')+1:]))
	switch {
	case match == nil:
		return heddlev1.Verdict_VERDICT_UNSPECIFIED
	case strings.EqualFold(match[1], "pass"):
		return heddlev1.Verdict_VERDICT_PASS
	default:
		return heddlev1.Verdict_VERDICT_FAIL
	}
}
