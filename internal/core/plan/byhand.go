package plan

import (
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has a task that a person takes over from its agent. It keeps the agent's keys, so that
// a later run can give it back.

// handTimeout is a working day and more, since a task's own timeout was meant for an agent.
const handTimeout = 24 * time.Hour

// CheckByHand says why a person cannot take a task over, if so.
func CheckByHand(t *heddlev1.TaskSpec) error {
	var problem error
	switch {
	case t.GetGate():
		problem = errors.New("it is a gate, and nobody may overrule one; take over the task that it failed")
	case IsGroup(t):
		problem = errors.New("it stands for a list; name one of its items")
	case t.GetPrompt() == "":
		problem = errors.New("it is no agent's; correct its plan, and retry with --plan")
	case len(t.GetServices()) > 0:
		problem = errors.New("it has services, which Heddle cannot keep up for a person")
	default:
		return nil
	}
	return fmt.Errorf("task %s cannot be done by hand: %w", t.GetId(), problem)
}

// AsLeased returns a task as whoever does it gets it. A person gets no tool and no model.
func AsLeased(t *heddlev1.TaskSpec) *heddlev1.TaskSpec {
	if !t.GetByHand() {
		return t
	}
	t = proto.CloneOf(t)
	t.Tool = ""
	t.LaunchCommand = nil
	t.Model = ""
	t.Route = nil
	t.Timeout = durationpb.New(max(handTimeout, t.GetTimeout().AsDuration()))
	return t
}
