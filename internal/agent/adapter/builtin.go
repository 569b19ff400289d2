package adapter

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/heddle-run/heddle/internal/agent/builtin"
	"github.com/heddle-run/heddle/internal/agent/chat"
	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Builtin names the built-in producer, whose program is Heddle's own. It is not
// among the Known tools, since no runner has to find it.
const Builtin = "(producer)"

type builtinTool struct{}

func (builtinTool) traits() Traits {
	return Traits{Gateway: true, Skills: SkillsBySocket, Resumes: true, ownEndpoint: true}
}

func (builtinTool) start(r Request) (*Session, error) {
	p := r.Producer
	if p.GetBaseUrl() == "" || p.GetModel() == "" {
		return nil, new(troublef(heddlev1.FailureKind_FAILURE_KIND_MODEL,
			"the built-in producer has no endpoint to ask; add one with `heddle setup`"))
	}
	config := builtin.For(p, r.Key)
	config.Identity, config.Dir, config.ReadOnly, config.AlsoRead = p.Identity, r.inside(r.Dir), r.ReadOnly, r.AlsoRead
	config.Secrets, config.SkillSocket, config.AllowPrivateFetch = r.Secrets, r.SkillSocket, r.AllowPrivateFetch
	config.AlsoWrite = r.AlsoWrite
	config.Served = r.Served
	keeper := &keeper{}
	if r.Conversation != nil {
		var err error
		if keeper, config.Transcript, err = r.keepInTemp(transcriptFile, r.Conversation.Transcript); err != nil {
			return nil, err
		}
	}
	job, err := json.Marshal(builtin.Job{Prompt: r.Prompt, Config: config})
	if err != nil {
		return nil, new(failedf("the producer %s cannot be started: %v; check its price", p.Name, err))
	}
	t := &builtinTranscript{request: r}
	stdout := &lines{limit: maxEvent, line: t.read, overlong: t.skip}
	return &Session{
		Args: []string{builtin.Argument}, Env: []string{builtin.Variable + "=1"}, Stdin: job, Stdout: stdout,
		Stderr: io.Discard,
		Conclude: func(exit Exit) Outcome {
			stdout.flush()
			return Outcome{
				Answer:       t.answer.text.String(),
				Usage:        t.usage,
				Model:        t.model,
				Reservations: refusals("the built-in producer", t.refused),
				Kept:         keeper.kept(t.replied),
				Trouble:      t.trouble(exit),
			}
		},
	}, nil
}

// builtinTranscript is what the producer's events have said so far.
type builtinTranscript struct {
	request Request

	result *builtin.Event
	answer answerBuffer
	usage  *heddlev1.Usage
	model  string
	// call is the latest one.
	call    string
	refused []string
	replied bool
}

func (t *builtinTranscript) read(line []byte) {
	e, _ := parse[builtin.Event](line)
	t.model = cmp.Or(e.Model, t.model)
	t.replied = t.replied || e.Type == builtin.Said || e.Type == builtin.CallStarted
	switch e.Type {
	case builtin.CallStarted:
		t.call = named(e.Tool, e.Text)
	case builtin.CallEnded:
		if e.Refused {
			t.refused = append(t.refused, t.call)
		}
	case builtin.Used:
		t.usage = usage.Sum(t.usage, e.Usage)
		t.request.Used(t.usage)
	case builtin.Ended:
		t.result = &e
		t.answer.replace(e.Text)
	}
}

// skip drops an event that is too long to read, which matters only if it was the result.
func (t *builtinTranscript) skip(piece []byte) {
	if bytes.HasPrefix(piece, []byte(`{"type":"`+builtin.Ended+`"`)) {
		t.result, t.answer = &builtin.Event{}, answerBuffer{overflowed: true}
	}
}

func (t *builtinTranscript) trouble(exit Exit) Trouble {
	switch {
	case t.result != nil && t.result.Awaited != nil:
		trouble := endpointTrouble(t.request.Producer, t.result.Awaited)
		trouble.Awaiting = true
		return trouble
	case t.result != nil && t.result.Endpoint != nil:
		return endpointTrouble(t.request.Producer, t.result.Endpoint)
	case t.result != nil && t.result.Problem != "":
		return failedf("%s", t.result.Problem)
	case t.result == nil || exit.Code != 0:
		return badExit("the built-in producer", exit)
	}
	return t.answer.trouble()
}

// endpointTrouble blames the producer for whatever another one might do better.
func endpointTrouble(p *heddlev1.Producer, failure *chat.Error) Trouble {
	e := providerError{message: failure.Message, retryAfter: failure.RetryAfter}
	if failure.Status >= http.StatusBadRequest {
		e.status = failure.Status
	}
	who := "the producer " + cmp.Or(p.Name, p.Model)
	t := troublef(heddlev1.FailureKind_FAILURE_KIND_ENDPOINT, "%s failed: %s", who, e)
	t.RetryAfter = e.wait()
	t.elsewhere = failure.Fault != chat.Refused || e.cause() != otherCause || e.status >= http.StatusInternalServerError
	t.KeyRefused = failure.Fault == chat.Refused && (failure.Unpaid || e.cause() == badKey && e.refusesKey())
	switch cause := e.cause(); {
	case failure.Fault == chat.TooLong:
		return failedf("%s; ask for less at a time", e)
	case failure.Fault == chat.Disconnected && failure.Status == 0:
		t.Problem = fmt.Sprintf(
			"%s cannot be reached: %s (check that its server runs, its base URL, and the runner's network)", who, e)
	case failure.Fault != chat.Refused:
	case failure.Unpaid:
		t.Problem += " (its account is unpaid; add credit there)"
		t.RetryAfter = 0
	case cause == noQuota || cause == unpaid: // Its code knows better than its words.
		t.Kind = heddlev1.FailureKind_FAILURE_KIND_QUOTA
		t.Problem = fmt.Sprintf("%s reached a rate limit or quota: %s", who, e)
	case cause == badKey && p.KeyEnv == "":
		t.Problem += " (it was sent no key; name the key's variable with `heddle producer add --key-env`)"
	case cause == badKey:
		t.Problem += fmt.Sprintf(" (check the key in %s on the runner)", p.KeyEnv)
	case cause == noSuchModel:
		t.Problem += fmt.Sprintf(" (check that its server has the model %s, and its base URL, which often ends in /v1)",
			p.Model)
	}
	return t
}

func (builtinTool) render(w io.Writer) io.WriteCloser {
	return newRenderer(w, func(line []byte) (string, bool) {
		e, ok := parse[builtin.Event](line)
		switch e.Type {
		case builtin.Said:
			return e.Text, ok
		case builtin.CallStarted:
			return callLine(e.Tool, e.Text), ok
		case builtin.CallEnded:
			if e.Failed || e.Tool == "shell" {
				return indentEnd(e.Text), ok
			}
			return "", ok
		case builtin.Notice:
			return "[" + e.Text + "]", ok
		case builtin.Ended:
			if e.Problem != "" {
				return "error: " + e.Problem, ok
			}
			return "", ok
		case builtin.Used, builtin.Alive:
			return "", ok
		}
		return "", false
	})
}
