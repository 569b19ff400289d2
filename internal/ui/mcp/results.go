package mcp

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/heddle-run/heddle/internal/files/tree"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/change"
	"github.com/heddle-run/heddle/internal/user/output"
)

// rawTail is how much of a log is read to fill a page, since an agent's events
// shrink when they are made readable.
const rawTail = 256 << 10

type logsInput struct {
	runInput
	Task    string `json:"task" jsonschema:"The task's id."`
	Attempt uint32 `json:"attempt,omitempty" jsonschema:"The attempt's number. The default is the latest."`
}

type diffInput struct {
	taskInput
	Stat   bool `json:"stat,omitempty" jsonschema:"List the changed files, without their lines."`
	Offset int  `json:"offset,omitempty" jsonschema:"Where to go on in a long diff."`
}

type applyInput struct {
	runInput
	Branch  string `json:"branch,omitempty" jsonschema:"Put the change on this new git branch, and leave the files alone. This cannot conflict."`
	Partial bool   `json:"partial,omitempty" jsonschema:"Apply the sound part of a run that did not succeed."`
}

func (s *server) addResultTools() {
	add(s, "task_logs", readOnly, "Read the end of a task's output: its setup, its own steps, and its verify.", taskLogs)
	add(s, "run_diff", readOnly,
		"Show the change that a run has made so far, or that of one task, failed or not, as a patch.", runDiff)
	add(s, "apply_run", mutating, "Bring a finished run's change into the project's files. "+
		"If they were edited in the same places meanwhile, nothing changes and the paths are named.",
		func(ctx context.Context, c call, in applyInput) (change.Applied, error) {
			run, err := in.find(ctx, c)
			if err != nil {
				return change.Applied{}, err
			}
			applied, err := change.Apply(ctx, c.conn, run, change.Destination{Branch: in.Branch, Partial: in.Partial})
			applied.Paths = some(applied.Paths)
			applied.LeftOut = some(applied.LeftOut)
			applied.GatesNeverRan = some(applied.GatesNeverRan)
			applied.Replaced = some(applied.Replaced)
			applied.Uncommitted = some(applied.Uncommitted)
			applied.Ignored = some(applied.Ignored)
			applied.Unseen = some(applied.Unseen)
			return applied, err
		})
}

func taskLogs(ctx context.Context, c call, in logsInput) (text, error) {
	run, err := in.find(ctx, c)
	if err != nil {
		return "", err
	}
	attempt, err := output.Find(ctx, c.conn, run.GetId(), in.Task, in.Attempt)
	if err != nil {
		return "", err
	}
	var names, logs []string
	for _, kind := range output.Logs {
		log, err := output.ReadableTail(ctx, c.conn, attempt, kind, rawTail)
		if err != nil {
			return "", err
		}
		if log != "" {
			names = append(names, words.Of(kind))
			logs = append(logs, log)
		}
	}
	out := fmt.Sprintf("Task %s is %s. The output of attempt %d:\n",
		in.Task, words.Of(attempt.Task.GetState()), attempt.GetNumber())
	for i, log := range logs {
		out += fmt.Sprintf("\n== %s\n%s", names[i], tail(log, maxText/len(logs)))
	}
	if logs == nil {
		out += "There is none."
	}
	return text(out), nil
}

func runDiff(ctx context.Context, c call, in diffInput) (text, error) {
	run, err := in.find(ctx, c)
	if err != nil {
		return "", err
	}
	changes, err := change.Get(ctx, c.conn, run, in.Task)
	if err != nil || len(changes) == 0 {
		return "Nothing has changed.", err
	}
	page := &window{from: max(0, in.Offset)}
	if err := change.WriteDiff(ctx, c.conn, page, run, changes, tree.DiffOptions{Stat: in.Stat, Brief: true}); err != nil {
		return "", err
	}
	shown := page.kept.String()
	if page.from+len(shown) >= page.total {
		return text(cmp.Or(plain.Text(shown), fmt.Sprintf("The diff has only %d bytes.", page.total))), nil
	}
	if lines := strings.LastIndexByte(shown, '\n') + 1; lines > 0 {
		shown = shown[:lines]
	}
	return text(fmt.Sprintf("%s\n[The diff has %d bytes, in %s. Go on with offset %d, or list the files with stat.]",
		plain.Text(shown), page.total, words.Count(len(changes), "file"), page.from+len(shown))), nil
}

// window keeps one page of what is written to it.
type window struct {
	from, total int
	kept        strings.Builder
}

func (w *window) Write(p []byte) (int, error) {
	rest := p[min(len(p), max(0, w.from-w.total)):]
	w.kept.Write(rest[:min(len(rest), maxText-w.kept.Len())])
	w.total += len(p)
	return len(p), nil
}
