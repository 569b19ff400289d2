package adapter

import (
	"io"
	"strings"
)

// generic runs a tool that has no adapter: the launch command's words, the
// model in HEDDLE_MODEL, and its stdout as the answer.
type generic struct{ name string }

func (generic) traits() Traits { return Traits{BareNames: true, Gateway: true} }

func (g generic) start(r Request) (*Session, error) {
	answer := &answerBuffer{}
	var env []string
	if r.GatewayURL != "" {
		env = append(env, "FAIGATE_BASE_URL="+r.GatewayURL)
	}
	return &Session{Args: r.Command, Env: env, Stdout: answer, Stderr: io.Discard, Conclude: func(exit Exit) Outcome {
		out := Outcome{Answer: answer.text.String()}
		silent := !answer.overflowed && strings.TrimSpace(out.Answer) == ""
		switch {
		case silent && exit.cannotExecute():
			out.Trouble = earlyExit(g.name, r, exit)
		case exit.Code != 0:
			out.Trouble = badExit(g.name, exit)
		case silent:
			out.Trouble = failedf("%s gave no answer: it must print one on stdout", g.name)
		default:
			out.Trouble = answer.trouble()
		}
		return out
	}}, nil
}

func (generic) render(w io.Writer) io.WriteCloser { return passThrough{w} }

type passThrough struct{ io.Writer }

func (passThrough) Close() error { return nil }
