package guides

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// step is one thing that a guide has its reader do. It has a file, a command or an event.
type step struct {
	// line counts from 1.
	line int
	// host is the machine of a command, and of the files before it.
	host                 string
	file, command, event string
	// text is the lines of the file, or those that the guide shows below the command.
	text []string
	// textAt is the index in the page of the first line that a command shows.
	textAt int
}

// laptop is the host of a prompt that names none.
const laptop = "laptop"

var (
	// A block is a file if the paragraph before it ends with the file's name and a colon.
	fileName = regexp.MustCompile("`([\\w./-]+\\.\\w+)`:$")
	prompt   = regexp.MustCompile(`^([\w-]*)\$ (.+)`)
	event    = regexp.MustCompile(`^<!-- test: (.+) -->$`)
)

func stepsOf(page []string) (steps []step) {
	for i := 0; i < len(page); i++ {
		if found := event.FindStringSubmatch(page[i]); found != nil {
			steps = append(steps, step{line: i + 1, event: found[1]})
		}
		if !strings.HasPrefix(page[i], "```") {
			continue
		}
		end := i + 1 + slices.Index(page[i+1:], "```")
		if page[i] == "```console" {
			steps = append(steps, commandsOf(page[:end], i+1)...)
		} else if found := fileName.FindStringSubmatch(page[i-2]); found != nil {
			steps = append(steps, step{line: i + 1, file: found[1], text: page[i+1 : end]})
		}
		i = end
	}
	host := ""
	for i := range slices.Backward(steps) {
		host = cmp.Or(steps[i].host, host)
		steps[i].host = host
	}
	return steps
}

func commandsOf(page []string, start int) (steps []step) {
	for i := start; i < len(page); i++ {
		found := prompt.FindStringSubmatch(page[i])
		if found == nil {
			last := &steps[len(steps)-1]
			last.text = append(last.text, page[i])
			continue
		}
		next := step{line: i + 1, host: cmp.Or(found[1], laptop), command: found[2]}
		for strings.HasSuffix(next.command, `\`) {
			i++
			next.command += "\n" + page[i]
		}
		next.textAt = i + 1
		steps = append(steps, next)
	}
	return steps
}

// omitted stands for any lines, or at the end of a line for the rest of it.
const omitted = "..."

// varying is what differs from one run to the next: ids, dates, times of day and durations.
var varying = regexp.MustCompile(`\b[0-9a-f]{7,}\b|\d{4}-\d\d-\d\d|\d\d:\d\d(:\d\d)?|` +
	`\b([\d.]+(ms|µs|s|m|h))+\b|\w+ \w+ ago|\b(just )?now\b`)

func masked(line string) string {
	return strings.Join(strings.Fields(varying.ReplaceAllString(line, "#")), " ")
}

// shows reports whether each shown line was printed, and no other unless the guide omits some.
// Tasks that run at once end in any order, so order does not count.
func shows(shown, printed []string) bool {
	var left []string
	for _, line := range printed {
		if line = masked(line); line != "" {
			left = append(left, line)
		}
	}
	partial := false
	for _, line := range shown {
		start, cut := strings.CutSuffix(masked(line), omitted)
		if start == "" {
			partial = partial || cut
			continue
		}
		at := slices.IndexFunc(left, func(got string) bool { return got == start || cut && strings.HasPrefix(got, start) })
		if at < 0 {
			return false
		}
		left = slices.Delete(left, at, at+1)
	}
	return partial || len(left) == 0
}

func TestAGuideShowsOnlyWhatWasPrinted(t *testing.T) {
	printed := []string{"run 3f9c2a71d0b4", "", "succeeded  a  1.2s", "failed     b  80ms  exit status 1"}
	for shown, want := range map[string]bool{
		"run 0123456789ab|failed b 1m2s exit status 1|succeeded a 4s": true,
		"...|failed b 2s exit ...":                                    true,
		"failed b 2s exit ...":                                        false,
		"...|failed b 2s exit status 2":                               false,
		"...|succeeded a 4s|succeeded a 4s":                           false,
		"...|succeeded b 4s":                                          false,
		"":                                                            false,
	} {
		if got := shows(strings.Split(shown, "|"), printed); got != want {
			t.Errorf("%q: got %v, want %v", shown, got, want)
		}
	}
}
