package tools

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// maxUnknownFinishes in a row is opencode's hot loop: it asks again at once,
	// for ever, when a reply has no finish reason.
	maxUnknownFinishes = 5
	maxWarning         = 4 << 10
)

// transcript is what a family's event stream has said so far.
type transcript struct {
	tool    string
	request Request

	// Of the latest step.
	answer   answerBuffer
	reason   string
	rejected string

	steps           int
	unknownFinishes int
	looped          bool
	// failure is the latest error that the tool did not recover from.
	failure *toolError
	// overflowed says that the context was once too long, which makes the tool
	// exit with 1 even when it compacts and ends well.
	overflowed bool

	usage    heddlev1.Usage
	cost     float64
	unpriced bool

	// unrestricted belongs to the writer of stderr, and the rest to that of stdout.
	unrestricted bool
}

func (t *transcript) readEvent(line []byte) {
	e, ok := parseEvent(line)
	if !ok {
		return
	}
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
		if strings.Contains(e.Part.State.Error, "rejected permission") {
			t.rejected = e.Part.Tool
		}
	case "step_finish":
		t.finishStep(&e)
	case "error":
		t.failure = &e.Error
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

	tokens := e.Part.Tokens
	input, output := tokens.Input+tokens.Cache.Read+tokens.Cache.Write, tokens.Output+tokens.Reasoning
	t.usage.InputTokens += input
	t.usage.OutputTokens += output
	t.usage.CachedTokens += tokens.Cache.Read
	t.cost += e.Part.Cost
	// The tools say zero for a model whose price they do not know.
	t.unpriced = t.unpriced || e.Part.Cost == 0 && input+output > 0

	if t.reason != "unknown" {
		t.unknownFinishes = 0
	} else if t.unknownFinishes++; t.unknownFinishes == maxUnknownFinishes {
		t.looped = true
		t.request.Abort()
	}
}

// readWarning catches a read-only launch that goes on with write access, as
// kilo does after silently dropping an inline config that it finds invalid.
func (t *transcript) readWarning(line []byte) {
	if t.request.ReadOnly && bytes.Contains(line, []byte("Falling back to default agent")) {
		t.unrestricted = true
		t.request.Abort()
	}
}

func (t *transcript) outcome(exit Exit) Outcome {
	out := Outcome{Answer: t.answer.text.String(), Problem: t.problem(exit)}
	if t.steps > 0 {
		out.Usage = &t.usage
		if !t.unpriced {
			out.Usage.CostUsd = &t.cost
		}
	}
	return out
}

// problem judges the exit status and the stream together, since each alone
// misleads in both directions.
func (t *transcript) problem(exit Exit) string {
	switch {
	case t.unrestricted:
		return fmt.Sprintf("%s did not load the read-only agent, so it was stopped; check its inline config for an invalid field", t.tool)
	case t.looped:
		return fmt.Sprintf("%s was stopped after %d replies in a row without a finish reason; check that the provider's URL leads to a model API", t.tool, maxUnknownFinishes)
	case t.rejected != "" && t.reason != "stop":
		return fmt.Sprintf("%s stopped when it was refused permission to use %q; allow that in its config", t.tool, t.rejected)
	case t.failure != nil:
		return fmt.Sprintf("%s: %s%s", t.tool, t.failure, t.advice())
	case exit.Code != 0 && (exit.Code != 1 || !t.overflowed):
		return exitProblem(t.tool, exit)
	case t.steps == 0:
		return fmt.Sprintf("%s ended without a reply from the model; check that `%s run` works on this runner", t.tool, t.tool)
	case t.reason == "length":
		return "the answer was cut off at the model's output limit; ask for less, or raise the limit"
	case t.reason == "tool-calls":
		return t.tool + " ended just after a tool call, without an answer"
	case t.reason == "":
		return t.tool + " ended in the middle of a step, without an answer"
	case t.reason != "stop":
		return fmt.Sprintf("the model's reply broke off (finish reason %q); check the provider", t.reason)
	case t.answer.overflowed:
		return answerTooLong
	case t.answer.text.Len() == 0:
		return "the model gave an empty answer"
	}
	return ""
}

func (t *transcript) advice() string {
	switch {
	case t.failure.status == http.StatusUnauthorized || t.failure.status == http.StatusForbidden:
		return fmt.Sprintf(" (log in with `%s auth login` on the runner, or give it the key with --pass-env)", t.tool)
	case t.failure.name == "ContextOverflowError":
		return " (split the task, or choose a model with a longer context)"
	case t.failure.name != "UnknownError" || t.steps > 0:
		return ""
	// This is all that opencode says about a model that it does not know.
	case t.request.Model != "":
		return fmt.Sprintf(" (check that `%s models` on the runner lists %s)", t.tool, t.request.Model)
	default:
		return fmt.Sprintf(" (check that %s has a default model on the runner, or set `model`)", t.tool)
	}
}
