package plan

import (
	"errors"
	"fmt"
	"path"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/text/textfile"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has what narrows a task's scope, which is `protect`, and what widens it, which is `retry --allow`.

// maxAllowed is how many entries one retry may add.
const maxAllowed = 1000

func (c *checker) checkProtect(i int, t *heddlev1.TaskSpec, w *heddlev1.Workspace) {
	if len(t.GetProtect()) > 0 && w.GetMode() != heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT {
		c.rule(i, "protect", errors.New("is only for a snapshot workspace, since no other sees what a task changes: remove it"))
		return
	}
	c.checkPaths(i, "protect", t.GetProtect())
}

// MayChange returns the test of whether a task's change may land with a path in it.
func MayChange(w *heddlev1.Workspace, t *heddlev1.TaskSpec) func(path string) bool {
	writable, protected := SharedOf(w).Writable(t), scope.Scope(t.GetProtect())
	return func(path string) bool { return writable.Contains(path) && !protected.Contains(path) }
}

// Allow returns a task with more entries in its writes. They lift no other limit of its.
func Allow(w *heddlev1.Workspace, t *heddlev1.TaskSpec, entries []string) (*heddlev1.TaskSpec, error) {
	switch {
	case t.GetGate() || t.GetReadOnly() || t.GetFetch() != nil:
		return nil, fmt.Errorf("task %s may not write at all, so no path can be allowed to it", t.GetId())
	case len(entries) > maxAllowed:
		return nil, fmt.Errorf("a retry may allow at most %d paths: name their folders", maxAllowed)
	}
	wider := proto.CloneOf(t)
	for _, entry := range entries {
		resolved, err := scope.Resolve(entry, nil)
		switch {
		case err != nil:
			return nil, fmt.Errorf("the path to allow: %w", err)
		case path.IsAbs(entry):
			return nil, fmt.Errorf("the path to allow, %.200q, must be relative to the workspace", entry)
		case slices.ContainsFunc(resolved, scope.Scope(t.GetProtect()).Contains):
			return nil, fmt.Errorf("task %s protects %.200q, and that wins over writes: correct its plan", t.GetId(), entry)
		}
		wider.Writes = append(wider.Writes, resolved...)
	}
	wider.Writes = distinct(wider.GetWrites())

	var report textfile.Report
	rules := validator(&heddlev1.Plan{Tasks: []*heddlev1.TaskSpec{wider}}, nil, &report)
	rules.checkPaths(0, "writes", wider.GetWrites())
	rules.checkWritesLand(0, wider, w)
	return wider, report.Err()
}

// IsOrWidens reports whether a task is another, or that one after Allow or in a person's hands.
func IsOrWidens(t, other *heddlev1.TaskSpec) bool {
	t = proto.CloneOf(t)
	t.Writes = t.Writes[:min(len(t.GetWrites()), len(other.GetWrites()))]
	t.ByHand = other.GetByHand()
	return proto.Equal(t, other)
}
