package adapter

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxEvent leaves room for the longest answer, escaped.
const maxEvent = 2 * MaxAnswer

// parse reads one line of a tool's event stream. It tolerates fields of
// unexpected types, because each tool that a model can call has its own input,
// and each release its own events.
func parse[Event any](line []byte) (e Event, ok bool) {
	if !bytes.HasPrefix(line, []byte("{")) {
		return e, false
	}
	var mismatch *json.UnmarshalTypeError
	err := json.Unmarshal(line, &e)
	return e, err == nil || errors.As(err, &mismatch)
}

// answerBuffer holds an answer, or nothing once that is past MaxAnswer: a cut
// could split a secret, which would then escape masking.
type answerBuffer struct {
	text       strings.Builder
	overflowed bool
}

func (b *answerBuffer) Write(p []byte) (int, error) {
	b.overflowed = b.overflowed || b.text.Len()+len(p) > MaxAnswer
	if b.overflowed {
		b.text.Reset()
	} else {
		b.text.Write(p)
	}
	return len(p), nil
}

func (b *answerBuffer) replace(text string) {
	*b = answerBuffer{}
	_, _ = b.Write([]byte(text))
}

// trouble judges the answer of a tool that has otherwise ended well.
func (b *answerBuffer) trouble() Trouble {
	switch {
	case b.overflowed:
		return failedf("the answer is longer than the limit of %d MiB; ask for a file instead", MaxAnswer>>20)
	case strings.TrimSpace(b.text.String()) == "":
		return failedf("the model gave an empty answer")
	}
	return Trouble{}
}

var cutOff = failedf("the answer was cut off at the model's output limit; ask for less, or raise the limit")

// badExit explains a bad exit by the last thing that the tool said.
func badExit(tool string, exit Exit) Trouble {
	t := failedf("%s ended with exit status %d", tool, exit.Code)
	if exit.Code < 0 {
		t = failedf("%s was stopped", tool)
	}
	if said := strings.TrimSpace(ansi.Strip(exit.Stderr)); strings.Contains(said, "\n") {
		t.Problem += "\n" + said
	} else if said != "" {
		t.Problem += ": " + said
	}
	return t
}

// cannotExecute reports whether a shell or a loader gave up on the program.
func (e Exit) cannotExecute() bool { return e.Code == 126 || e.Code == 127 }

// earlyExit is badExit for a tool that printed no event. That is the host's
// fault, unless the launch command's flags or the project's files may be to blame.
func earlyExit(tool string, r Request, exit Exit) Trouble {
	t := badExit(tool, exit)
	ownFlags := slices.ContainsFunc(r.Command, func(word string) bool { return len(word) > 1 && word[0] == '-' })
	if exit.cannotExecute() || exit.Code > 0 && !ownFlags && !strings.Contains(exit.Stderr, r.inside(r.Dir)) {
		t.Kind, t.Problem = heddlev1.FailureKind_FAILURE_KIND_TOOL, "the tool does not start on this runner: "+t.Problem
	}
	return t
}
