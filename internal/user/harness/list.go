package harness

import (
	"context"
	"time"

	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Listed is an in-place task. Lease and Deadline are set once it has been taken,
// and Dir and the prompt if this machine has its folder.
type Listed struct {
	Run        string    `json:"run"`
	Task       string    `json:"task"`
	Role       string    `json:"role"`
	Model      string    `json:"model"`
	Gate       bool      `json:"gate"`
	Lease      string    `json:"lease"`
	Dir        string    `json:"dir"`
	Prompt     string    `json:"prompt"`
	PromptFile string    `json:"prompt_file"`
	Deadline   time.Time `json:"deadline,omitzero"`
}

// List returns the caller's tasks that can be taken, and then those that have
// been. The empty id stands for every run.
func List(ctx context.Context, conn *caller.Conn, runID string) ([]Listed, error) {
	tasks, err := runs.InPlaceTasks(ctx, conn, runID, "")
	if err != nil {
		return nil, err
	}
	listed := make([]Listed, len(tasks))
	for i, task := range tasks {
		listed[i] = describe(task)
	}
	return listed, nil
}

func describe(task *heddlev1.InPlaceTask) Listed {
	entry := Listed{
		Run:   task.GetRun(),
		Task:  task.GetTask(),
		Role:  task.GetRole(),
		Model: task.GetModel(),
		Gate:  task.GetGate(),
	}
	attempt := task.GetAttempt()
	if attempt == nil {
		return entry
	}
	entry.Lease = LeaseName(task.GetRun(), attempt.GetId())
	entry.Deadline = task.GetDeadline().AsTime()
	if taken, err := load(task.GetRun(), attempt); err == nil {
		entry.Dir = taken.Dir
		entry.Prompt = taken.Prompt
		entry.PromptFile = taken.PromptFile
	}
	return entry
}
