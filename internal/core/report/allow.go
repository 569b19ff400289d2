package report

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// AllowCommand returns the command that lets a failed task keep what it wrote outside its scope, or "".
func AllowCommand(run string, task *heddlev1.Task) string {
	entries := LastAttempt(task).GetFailure().GetAllow()
	if task.GetState() != heddlev1.TaskState_TASK_STATE_FAILED || len(entries) == 0 {
		return ""
	}
	words := []string{"heddle", "retry", run, task.GetId()}
	for _, entry := range entries {
		quoted, err := syntax.Quote(entry, syntax.LangBash)
		if err != nil {
			return ""
		}
		words = append(words, "--allow", quoted)
	}
	return strings.Join(words, " ")
}
