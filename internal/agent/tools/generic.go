package tools

import (
	"fmt"
	"io"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// generic runs a tool that has no adapter: no arguments, the model in
// HEDDLE_MODEL, and its stdout as the answer.
type generic struct{ name string }

func (g generic) start(r Request) (*Session, error) {
	answer := &answerBuffer{}
	env := []string{"TMPDIR=" + r.TempDir}
	if r.Model != "" {
		env = append(env, "HEDDLE_MODEL="+r.Model)
	}
	if r.ReadOnly {
		env = append(env, "HEDDLE_READ_ONLY=1")
	}
	return &Session{Env: env, Stdout: answer, Stderr: io.Discard, Conclude: func(exit Exit) Outcome {
		out := Outcome{Answer: answer.text.String()}
		switch {
		case exit.Code != 0:
			out.Problem = exitProblem(g.name, exit)
		case answer.overflowed:
			out.Problem = answerTooLong
		case strings.TrimSpace(out.Answer) == "":
			out.Problem = g.name + " gave no answer: it must print one on stdout"
		}
		return out
	}}, nil
}

func (generic) render(w io.Writer) io.WriteCloser { return passThrough{w} }

type passThrough struct{ io.Writer }

func (passThrough) Close() error { return nil }

var answerTooLong = fmt.Sprintf("the answer is longer than the limit of %d MiB; ask for a file instead", MaxAnswer>>20)

// answerBuffer holds an answer, or nothing once that is past MaxAnswer: a cut
// could split a secret, which would then escape masking.
type answerBuffer struct {
	text       strings.Builder
	overflowed bool
}

func (b *answerBuffer) Write(p []byte) (int, error) {
	if b.overflowed = b.overflowed || b.text.Len()+len(p) > MaxAnswer; b.overflowed {
		b.text.Reset()
	} else {
		b.text.Write(p)
	}
	return len(p), nil
}

// exitProblem explains a bad exit by the last thing that the tool said.
func exitProblem(tool string, exit Exit) string {
	problem := fmt.Sprintf("%s ended with exit status %d", tool, exit.Code)
	if exit.Code < 0 {
		problem = tool + " was stopped"
	}
	said := strings.TrimSpace(ansi.Strip(exit.Stderr))
	if said == "" {
		return problem
	}
	if !strings.Contains(said, "\n") {
		return problem + ": " + said
	}
	return problem + "\n" + said
}
