package prompt

import (
	"strings"

	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// The instructions do not end with a verdict line, so a tool that only echoes
// its prompt gives none.
const verdictInstructions = "You are a gate: later work starts only if you pass what came before. Give your findings, " +
	"and then end your answer with a line that is exactly `VERDICT: pass` or exactly `VERDICT: fail`. " +
	"Write nothing after that line. An answer without it fails."

const reworkInstructions = " If you fail the work, its authors get your findings and try again. To send back only some of them, " +
	"put a line `REWORK: id, id` with their task ids just before the verdict."

// maxReworkNames is far more than an answer needs, and keeps a result small.
const maxReworkNames = 1000

func gateInstructions(task *heddlev1.TaskSpec, reworkable []string) string {
	if task.GetRework() > 0 {
		return verdictInstructions + reworkInstructions + " They are:\n" + list(reworkable)
	}
	return verdictInstructions
}

var reworkLine = lazy.Regexp("(?i)^[*_`# ]*rework[*_]*:(.*)$")

// Rework returns the task ids in the line just before an answer's verdict.
func Rework(answer string) (ids []string) {
	before, _ := cutLastLine(answer)
	_, line := cutLastLine(before)
	match := reworkLine().FindStringSubmatch(strings.ToValidUTF8(line, ""))
	if match == nil {
		return nil
	}
	for word := range strings.FieldsFuncSeq(match[1], func(r rune) bool { return strings.ContainsRune(", \t*`\"'", r) }) {
		if id := strings.TrimSuffix(word, "."); id != "" && len(id) <= 256 && len(ids) < maxReworkNames {
			ids = append(ids, id)
		}
	}
	return ids
}

// cutLastLine splits off the last line that is not empty.
func cutLastLine(text string) (before, line string) {
	text = strings.TrimSpace(text)
	start := strings.LastIndexByte(text, '\n') + 1
	return text[:start], strings.TrimSpace(text[start:])
}

// Models like to add emphasis or a full stop.
var verdictLine = lazy.Regexp("(?i)^[*_`# ]*verdict[*_]*:[*_` \t]*(pass|fail)[*_`.]*$")

// Verdict reads a gate's answer. Only its last non-empty line counts, so a
// verdict that is quoted along the way decides nothing.
func Verdict(answer string) heddlev1.Verdict {
	_, line := cutLastLine(answer)
	match := verdictLine().FindStringSubmatch(line)
	switch {
	case match == nil || endsInDiff(answer):
		return heddlev1.Verdict_VERDICT_UNSPECIFIED
	case strings.EqualFold(match[1], "pass"):
		return heddlev1.Verdict_VERDICT_PASS
	default:
		return heddlev1.Verdict_VERDICT_FAIL
	}
}

// endsInDiff reports whether an answer's last line belongs to a hunk. A line of
// context differs from a verdict only by the space before it.
func endsInDiff(answer string) (inHunk bool) {
	for line := range strings.Lines(strings.TrimSpace(answer)) {
		inHunk = strings.HasPrefix(line, "@@ ") || inHunk && strings.ContainsAny(line[:1], " +-\\\r\n")
	}
	return inHunk
}

// WithVerdict returns an answer that ends with a verdict, its own or else this one.
func WithVerdict(answer string, verdict heddlev1.Verdict) string {
	if Verdict(answer) != heddlev1.Verdict_VERDICT_UNSPECIFIED {
		return answer
	}
	return answer + "\nVERDICT: " + words.Of(verdict)
}
