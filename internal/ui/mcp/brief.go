package mcp

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/text/plain"
)

// This file keeps results short enough for a model's context.

const (
	// maxText is the size of one page of a log or a diff.
	maxText   = 16 << 10
	maxError  = 6 << 10
	maxListed = 50
)

func encode[T any](value T) (string, error) {
	var out strings.Builder
	err := plain.JSON(&out, value, "")
	return strings.TrimSpace(out.String()), err
}

// toolFor has the tool that does a command's job. An agent may have no shell.
var toolFor = map[string]string{
	"status": "run_status", "task list": "run_status", "wait": "wait_run", "attach": "wait_run", "logs": "task_logs",
	"cancel": "cancel_run", "retry": "retry_run", "apply": "apply_run", "apply --partial": "apply_run and partial",
	"apply --branch": "apply_run and branch", "task release": "finish_task and release",
}

var command = lazy.Regexp("`heddle (task [a-z]+|apply --[a-z]+|[a-z]+)[^`]*`")

// explain shortens an error, and points it at a tool in place of a command.
func explain(err error) error {
	return errors.New(command().ReplaceAllStringFunc(head(err.Error(), maxError), func(line string) string {
		return cmp.Or(toolFor[command().FindStringSubmatch(line)[1]], line)
	}))
}

// head keeps the start of a text.
func head(text string, limit int) string {
	text = plain.Text(text)
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + fmt.Sprintf("\n[%d more bytes]", len(text)-limit)
}

// tail keeps the end of a text, which is where a task says how it went.
func tail(text string, limit int) string {
	text = plain.Text(text)
	if len(text) <= limit {
		return text
	}
	return "[the start is left out]\n" + strings.ToValidUTF8(text[len(text)-limit:], "")
}

// some keeps the first of a list, and says how many more there are.
func some(all []string) (kept []string) {
	for _, item := range all[:min(len(all), maxListed)] {
		kept = append(kept, head(item, maxText/maxListed))
	}
	if len(all) > maxListed {
		kept = append(kept, fmt.Sprintf("[and %d more]", len(all)-maxListed))
	}
	return kept
}
