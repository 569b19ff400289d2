package adapter

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// maxUnknownFinishes in a row is opencode's hot loop: it asks again at once,
	// for ever, when a reply has no finish reason.
	maxUnknownFinishes = 5
	maxWarning         = 64 << 10
)

// transcript is what a family's event stream has said so far.
type transcript struct {
	tool    string
	request Request
	retries retries
	billing Billing
	count   tally
	// mayBeRelayed says that only the plugin can tell the direct calls from the others.
	mayBeRelayed bool

	// Of the latest step.
	answer   answerBuffer
	reason   string
	rejected string

	// refused are the calls that a rule denied. lastRefused is the latest call's tool, if it is among them.
	refused     []string
	lastRefused string
	running     jobs

	// stepLimit is the agent's, or zero. Its last step has no tools, and the stream does not show that.
	stepLimit       int
	steps           int
	unknownFinishes int
	looped          bool
	// failure is the latest error that the tool did not recover from.
	failure *toolError
	// overflowed says that the context was once too long, which makes the tool
	// exit with 1 even when it compacts and ends well.
	overflowed bool

	spoke, replied bool
	usage          *heddlev1.Usage

	// unrestricted belongs to the writer of stderr, and the rest to that of stdout.
	unrestricted bool
}

func (t *transcript) readEvent(line []byte) {
	e, ok := parse[event](line)
	if !ok {
		return
	}
	t.spoke = true
	t.retries.over()
	t.replied = t.replied || e.Type == "step_start"
	switch e.Type {
	case "step_start":
		t.answer, t.reason, t.rejected = answerBuffer{}, "", ""
	case "text":
		if !e.Part.Synthetic && strings.TrimSpace(e.Part.Text) != "" {
			if t.answer.text.Len() > 0 {
				e.Part.Text = "\n" + e.Part.Text
			}
			_, _ = t.answer.Write([]byte(e.Part.Text))
		}
	case "tool_use":
		t.readCall(&e)
	case "step_finish":
		t.finishStep(&e)
	case "error":
		t.failure = &e.Error
	}
}

func (t *transcript) readCall(e *event) {
	state := &e.Part.State
	t.lastRefused = ""
	rejected := strings.Contains(state.Error, "rejected permission")
	if rejected {
		t.rejected = e.Part.Tool
	}
	if rejected || strings.Contains(state.Error, "a rule which prevents you") {
		t.lastRefused = e.Part.Tool
		t.refused = append(t.refused,
			named(e.Part.Tool, cmp.Or(state.Input.Command, state.Input.Pattern, state.Input.FilePath)))
	}
	switch process := state.Metadata; {
	case process.ProcessID == "":
	case slices.Contains([]string{"starting", "running", "ready"}, process.Status):
		t.running.start(process.ProcessID, named("the command", state.Input.Command))
	case process.Status != "":
		t.running.end(process.ProcessID)
	}
}

// skipEvent drops an event that is too long to read, which matters only if it
// was part of the answer.
func (t *transcript) skipEvent(piece []byte) {
	if bytes.HasPrefix(piece, []byte(`{"type":"text"`)) {
		t.answer = answerBuffer{overflowed: true}
	}
}

func (t *transcript) finishStep(e *event) {
	t.steps++
	t.reason = e.Part.Reason
	if t.failure != nil && t.failure.name == "ContextOverflowError" && t.reason == "stop" {
		t.failure, t.overflowed = nil, true
	}

	t.usage = usage.Sum(t.usage, priced(e.Part.Tokens.usage(), t.billing.PriceOf(t.billing.Model), e.Part.Cost))
	if !t.mayBeRelayed {
		t.count.setStreamed(t.usage)
	}

	t.unknownFinishes++
	if t.reason != "unknown" {
		t.unknownFinishes = 0
	} else if t.unknownFinishes == maxUnknownFinishes {
		t.looped = true
		t.request.Abort()
	}
}

var (
	failedCall = lazy.Regexp(`message="stream error".* error(?:\.error)?=("(?:[^"\\]|\\.)*"|\S+)`)
	// The stream does not show when such a call succeeds after all.
	sideCall = lazy.Regexp(` (small=true|mode=subagent) `)
)

// readWarning learns from the tool's log what its stream hides.
func (t *transcript) readWarning(line []byte) {
	// kilo goes on with write access after silently dropping an inline config that it finds invalid.
	if t.request.ReadOnly && bytes.Contains(line, []byte("Falling back to default agent")) {
		t.unrestricted = true
		t.request.Abort()
	}
	if match := failedCall().FindSubmatch(line); match != nil && !sideCall().Match(line) {
		message, err := strconv.Unquote(string(match[1]))
		if err != nil {
			message = string(match[1])
		}
		t.retries.failed(providerError{message: strings.TrimPrefix(message, "AI_APICallError: ")})
	}
}

// trouble judges the exit status and the stream together, since each alone
// misleads in both directions.
func (t *transcript) trouble(exit Exit) Trouble {
	retried, stopped := t.retries.conclude(t.remedies(), exit)
	switch {
	case t.unrestricted:
		return failedf("%s did not load the read-only agent, so it was stopped; "+
			"check its inline config for an invalid field", t.tool)
	case t.looped:
		return failedf("%s was stopped after %d replies in a row without a finish reason; "+
			"check that the provider's URL leads to a model API", t.tool, maxUnknownFinishes)
	case stopped:
		return retried
	case t.rejected != "" && t.reason != "stop":
		return failedf("%s stopped when it was refused permission to use %q; allow that in its config", t.tool, t.rejected)
	case t.failure != nil:
		return t.explainFailure()
	case exit.Code != 0 && !t.spoke:
		return earlyExit(t.tool, t.request, exit)
	case exit.Code != 0 && (exit.Code != 1 || !t.overflowed):
		return badExit(t.tool, exit)
	case t.steps == 0:
		return failedf("%s ended without a reply from the model; check that `%s run` works on this runner", t.tool, t.tool)
	case t.reason == "length":
		return cutOff
	case t.reason == "tool-calls":
		return failedf("%s ended just after a tool call, without an answer", t.tool)
	case t.reason == "":
		return failedf("%s ended in the middle of a step, without an answer", t.tool)
	case t.reason != "stop":
		return failedf("the model's reply broke off (finish reason %q); check the provider", t.reason)
	case t.stepLimit > 0 && t.steps >= t.stepLimit:
		return failedf("%s stopped the agent at its limit of %d steps; split the task, or raise `steps` in its config",
			t.tool, t.stepLimit)
	case len(t.running) > 0:
		return cutShort(t.tool, t.running.names())
	case t.lastRefused != "" && !t.request.ReadOnly:
		return failedf("%s stopped when it was refused permission to use %q; allow that in its config",
			t.tool, t.lastRefused)
	}
	return t.answer.trouble()
}

func (t *transcript) remedies() remedies {
	r := remedies{tool: t.tool, login: t.tool + " auth login"}
	if t.request.Model == "" {
		r.model = fmt.Sprintf("check that %s has a default model on the runner, or set `model`", t.tool)
	} else {
		r.model = fmt.Sprintf("check that `%s models` on the runner lists %s, and that its provider serves it",
			t.tool, t.request.Model)
	}
	return r
}

func (t *transcript) explainFailure() Trouble {
	switch failure := t.failure; {
	case failure.name == "ContextOverflowError":
		return failedf("%s: %s (split the task, or choose a model with a longer context)", t.tool, failure)
	case failure.name == "ProviderAuthError":
		return t.remedies().explain(providerError{message: failure.name + ": " + failure.message})
	// This is all that opencode says about a model that it does not know.
	case failure.name == "UnknownError" && t.steps == 0 && strings.HasPrefix(failure.message, "Unexpected server error"):
		return troublef(heddlev1.FailureKind_FAILURE_KIND_MODEL, "%s: %s (%s)", t.tool, failure, t.remedies().model)
	default:
		return t.remedies().explain(failure.providerError)
	}
}
