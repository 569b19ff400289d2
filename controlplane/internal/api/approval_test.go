package api

import (
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestWhichDecisionsAreRepeats(t *testing.T) {
	const waiting, failed = heddlev1.TaskState_TASK_STATE_WAITING, heddlev1.TaskState_TASK_STATE_FAILED
	for _, tc := range []struct {
		name           string
		state          heddlev1.TaskState
		round, attempt uint32
		repeat         bool
	}{
		{"the same round", waiting, 1, 0, true},
		{"the same attempt, without a round", waiting, 0, 1, true},
		{"the round that waits", waiting, 2, 0, false},
		{"a new decision for the old round", waiting, 1, 2, false},
		{"a new decision without a round", waiting, 0, 2, false},
		{"nothing named, while a round waits", waiting, 0, 0, false},
		{"nothing named, after the end", failed, 0, 0, true},
	} {
		task := &heddlev1.Task{State: tc.state, Attempts: []*heddlev1.Attempt{{Number: 1, Round: 1, DecidedBy: "ada"}}}
		req := &heddlev1.DecideApprovalRequest{Round: tc.round, Attempt: tc.attempt}
		if got := repeated(req, task) != nil; got != tc.repeat {
			t.Errorf("%s: a repeat is %v", tc.name, got)
		}
	}
}
