package adapter

import (
	"cmp"
	"fmt"

	"github.com/heddle-run/heddle/internal/text/plain"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Claude Code's own words for how one of its tasks ended.
const (
	claudeStopped = "stopped"
	claudeFailed  = "failed"
)

// claudeTasks follows Claude Code's sub-agents and background commands. It stops them at
// a time limit, when the sub-agent that started them ends, and when it exits itself.
type claudeTasks struct {
	running map[string]claudeTask
	// stopCalls are the agents' own calls to stop a task that have yet to return.
	stopCalls map[string]bool
	// dismissed are the tasks that such a call has stopped.
	dismissed map[string]bool
	// cut were stopped by the tool since the main agent's latest call, and passed before it.
	cut, passed []string
}

type claudeTask struct {
	what, parent string
	agent        bool
}

func newClaudeTasks() *claudeTasks {
	return &claudeTasks{running: map[string]claudeTask{}, stopCalls: map[string]bool{}, dismissed: map[string]bool{}}
}

func (t *claudeTasks) read(e *claudeEvent) {
	switch e.Subtype {
	case "task_started":
		task := claudeTask{what: named("the job", e.Description), parent: e.ParentTask}
		if e.TaskType == "local_agent" {
			task.what = named("the sub-agent", e.Description)
			task.agent = true
		}
		t.running[e.Task] = task
	case "task_notification":
		t.end(e)
	}
	for _, block := range e.Message.Content {
		delete(t.stopCalls, block.Call)
		if block.Name == "TaskStop" || block.Name == "KillShell" {
			t.stopCalls[block.ID] = true
		} else if block.Type == "tool_use" && e.Parent == "" {
			t.passed = append(t.passed, t.cut...)
			t.cut = nil
		}
	}
}

func (t *claudeTasks) end(e *claudeEvent) {
	task := t.running[e.Task]
	delete(t.running, e.Task)
	switch {
	case e.Status == claudeStopped && (len(t.stopCalls) > 0 || t.dismissed[task.parent]):
		t.dismissed[e.Task] = true
	// A command that fails has run to its end, but a sub-agent that fails has not.
	case e.Status == claudeStopped, e.Status == claudeFailed && task.agent:
		t.cut = append(t.cut, cmp.Or(task.what, named("the job", e.Summary)))
	}
}

func (t *claudeTasks) reservations() []*heddlev1.Reservation {
	if len(t.passed) == 0 {
		return nil
	}
	return []*heddlev1.Reservation{{
		Concern:    fmt.Sprintf("claude cut off %s, and the agent went on without that", plain.Some(t.passed)),
		Suggestion: "check that it left nothing half done",
	}}
}
