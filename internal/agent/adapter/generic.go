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
	var billing Billing
	if r.Producer == nil && r.GatewayURL == "" {
		billing.Uncounted = g.name + " does not say what it uses; have it call a producer at HEDDLE_BASE_URL"
	}
	conclude := func(exit Exit) Outcome {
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
	}
	return &Session{
		Args: r.Command, Env: env, Billing: billing, Stdout: answer, Stderr: io.Discard, Conclude: conclude,
	}, nil
}

func (generic) render(w io.Writer) io.WriteCloser { return newACPRenderer(w) }

type passThrough struct{ io.Writer }

func (passThrough) Close() error { return nil }
