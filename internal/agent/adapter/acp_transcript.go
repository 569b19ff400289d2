package adapter

import (
	"bytes"
	"cmp"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/heddle-run/heddle/internal/agent/acp"
	"github.com/heddle-run/heddle/internal/core/price"
	"github.com/heddle-run/heddle/internal/text/plain"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxNotedCalls bounds the refused and the unfinished calls that are kept.
const maxNotedCalls = 100

// acpTranscript is what the client's events have said so far.
type acpTranscript struct {
	request Request
	name    string
	relayed bool
	// ended is closed when there is a result.
	ended  chan struct{}
	result *acp.Event

	answer  answerBuffer
	usage   *heddlev1.Usage
	replied bool
	// bypassed says that the agent has worked without a call to its relay.
	bypassed      bool
	refused, left []string
	// lastRefused is the latest call, if that was refused.
	lastRefused string
}

func newACPTranscript(r Request, relayed bool) *acpTranscript {
	return &acpTranscript{request: r, name: r.ACP.Name, relayed: relayed, ended: make(chan struct{})}
}

func (t *acpTranscript) read(line []byte) {
	e, _ := parse[acp.Event](line)
	if t.result != nil {
		return
	}
	switch e.Type {
	case acp.Said:
		t.replied = true
		t.answer.replace(e.Text)
		t.answer.overflowed = t.answer.overflowed || e.TooLong
	case acp.CallStarted:
		t.replied = true
		t.answer.replace("")
		t.lastRefused = ""
	case acp.CallEnded:
		if !e.Failed { // Some agents tell of a server that did not start as of a failed call.
			t.checkRelay()
		}
	case acp.CallRefused:
		t.checkRelay()
		t.lastRefused = named(e.Kind, e.Text)
		t.refused = noteCall(t.refused, e)
	case acp.CallLeft:
		t.left = noteCall(t.left, e)
	case acp.Used:
		t.noteUsage(e.Usage)
	case acp.Ended:
		if e.Stop == sdk.StopReasonEndTurn {
			t.checkRelay()
		}
		t.result = &e
		close(t.ended)
	case acp.Notice, acp.Alive:
	}
}

// skip drops an event that is too long to read. Only a text can be.
func (t *acpTranscript) skip(piece []byte) {
	if bytes.HasPrefix(piece, []byte(acp.EventPrefix+`"`+string(acp.Said)+`"`)) {
		t.answer = answerBuffer{overflowed: true}
	}
}

func noteCall(calls []string, e acp.Event) []string {
	if len(calls) == maxNotedCalls {
		return calls
	}
	return append(calls, named(e.Kind, e.Text))
}

func (t *acpTranscript) noteUsage(used *heddlev1.Usage) {
	if used == nil {
		return
	}
	if used.CostUsd == nil {
		used.CostUsd = price.Cost(Billing{}.PriceOf(t.request.Model), used)
	}
	t.checkRelay()
	t.usage = used
	t.request.Used(used)
}

// checkRelay is for when a model must have answered. If that was not the relay's, the record would
// name the wrong one, and no budget would hold.
func (t *acpTranscript) checkRelay() {
	if t.relayed && !t.bypassed && !t.request.Relayed() {
		t.bypassed = true
		t.request.Abort()
	}
}

func (t *acpTranscript) conclude(exit Exit) Outcome {
	out := Outcome{Answer: t.answer.text.String(), Usage: t.usage, Trouble: t.trouble(exit)}
	out.Kept.Replied = t.replied
	if out.Problem != "" {
		return out
	}
	out.Reservations = refusals("Heddle", t.refused)
	if t.left != nil {
		out.Reservations = append(out.Reservations, &heddlev1.Reservation{
			Concern:    t.name + " answered before it had told of the end of " + plain.Some(t.left),
			Suggestion: "check that the work is complete",
		})
	}
	return out
}

func (t *acpTranscript) trouble(exit Exit) Trouble {
	switch {
	case t.bypassed:
		return troublef(heddlev1.FailureKind_FAILURE_KIND_MODEL, "%s worked without calling %s, so it used another model "+
			"than Heddle chose; check its --acp command, and that none of its own settings wins over that",
			t.name, acp.BaseURLWord)
	case t.result == nil:
		return badExit("the ACP client of "+t.name, exit)
	case t.result.Fault != "":
		return t.explain(*t.result, exit)
	}
	switch stop := t.result.Stop; stop {
	case sdk.StopReasonEndTurn:
	case sdk.StopReasonMaxTokens:
		return cutOff
	case sdk.StopReasonMaxTurnRequests:
		return failedf("%s reached its limit of model calls; ask for less, or raise the limit", t.name)
	case sdk.StopReasonRefusal:
		return failedf("the model refused to go on; reword the task, or use another model")
	case sdk.StopReasonCancelled:
		return failedf("%s was stopped", t.name)
	default:
		return failedf("%s ended its turn for a reason that Heddle does not know: %s", t.name, cmp.Or(stop, "none"))
	}
	if t.lastRefused != "" && !t.request.ReadOnly {
		return failedf("%s was refused its last call, %s: it offered no way to allow that just once", t.name, t.lastRefused)
	}
	return t.answer.trouble()
}

func (t *acpTranscript) explain(result acp.Event, exit Exit) Trouble {
	const login = "log it in on the runner, or name its key in the task's `secrets`"
	said := strings.TrimRight("\n"+strings.TrimSpace(exit.Stderr), "\n")
	switch result.Fault {
	case acp.NoStart:
		kind := heddlev1.FailureKind_FAILURE_KIND_TOOL
		if len(t.request.ACPArgs) > len(t.request.ACP.Args) { // One profile's flags must not withdraw it from everyone.
			kind = heddlev1.FailureKind_FAILURE_KIND_AGENT
		}
		return troublef(kind, "%s does not start as an ACP agent on this runner: %s (check its --acp command)%s",
			t.name, result.Text, said)
	case acp.NoLogin:
		return troublef(heddlev1.FailureKind_FAILURE_KIND_TOOL, "%s is not logged in: %s (%s)", t.name, result.Text, login)
	case acp.NoModel:
		return troublef(heddlev1.FailureKind_FAILURE_KIND_MODEL,
			"%s cannot be given the model %s: %s (change or remove `model`, or put {{model}} in its --acp command)",
			t.name, t.request.Model, result.Text)
	case acp.Reported:
		failed := providerError{message: result.Text}
		trouble := remedies{tool: t.name, model: "choose another `model`"}.explain(failed)
		if failed.cause() == badKey {
			trouble.Problem = t.name + ": " + result.Text + " (" + login + ")"
		}
		return trouble
	default:
		return failedf("%s did not finish its turn: %s%s", t.name, result.Text, said)
	}
}
