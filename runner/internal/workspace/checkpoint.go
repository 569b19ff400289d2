package workspace

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/prompt"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/checkout"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/logs"
)

const (
	// maxDiffedFile is the largest file whose change is shown in a prompt.
	maxDiffedFile  = 1 << 20
	maxDiffedFiles = 200
)

// checkpoint is the change of the last failed attempt.
type checkpoint struct {
	// changes apply to the head, and their files are in the store. The outdated ones can only be shown.
	changes, outdated manifest.Changeset
}

func fetchCheckpoint(
	ctx context.Context, from source, head *manifest.Manifest, scopes checkout.CollectOptions,
) (checkpoint, error) {
	// A command would do its work again on top of it.
	if from.lease.GetCheckpointSha256() == "" || from.lease.GetTask().GetPrompt() == "" {
		return checkpoint{}, nil
	}
	changes, err := from.changeset(ctx, from.lease.GetCheckpointSha256())
	if err != nil {
		return checkpoint{}, err
	}
	mayChange := plan.MayChange(from.lease.GetWorkspace(), from.lease.GetTask())
	changes = slices.DeleteFunc(slices.Clone(changes), func(e manifest.Entry) bool { return !mayChange(e.Path) })
	changes = withoutOldArtifacts(changes, head, scopes.Artifacts)
	// What others have done to some files is no reason to lose the rest. They may change shared
	// ones at any time, and any while a question waits.
	var c checkpoint
	for _, e := range changes {
		if head.Get(e.Path) != e.Before {
			c.outdated = append(c.outdated, e)
		} else {
			c.changes = append(c.changes, e)
		}
	}
	if len(c.changes) == 0 || head.Check(c.changes, scopes.Writes) != nil {
		return checkpoint{outdated: changes}, nil
	}
	return c, from.fetchFiles(ctx, c.changes)
}

// show returns as much of the change as a prompt has room for.
func (c checkpoint) show(ctx context.Context, from source) (string, error) {
	var shown manifest.Changeset
	var hidden []string
	shared := plan.SharedOf(from.lease.GetWorkspace())
	for _, e := range c.outdated {
		n := shared.Find(e.Path)
		generated := n >= 0 && shared[n].GetRule() == heddlev1.MergeRule_MERGE_RULE_REGENERATE
		if generated || len(shown) == maxDiffedFiles || max(e.Before.Size, e.After.Size) > maxDiffedFile {
			hidden = append(hidden, e.Path)
		} else {
			shown = append(shown, e)
		}
	}
	diff := &logs.Head{Limit: prompt.MaxCheckpoint - fault.MaxMessage}
	if err := from.diff(ctx, diff, shown); err != nil {
		return "", fmt.Errorf("show the last attempt's change: %w", err)
	}
	text := diff.String()
	if diff.Cut {
		text += "\n[the rest of the diff is left out]\n"
	}
	if len(hidden) > 0 {
		text += "[not shown: " + manifest.List(hidden) + "]\n"
	}
	return strings.ToValidUTF8(text, "\uFFFD"), nil
}

// withoutOldArtifacts takes new artifacts out of a checkpoint, so that the attempt
// must make its own. One stays if its absence could go unnoticed: if it may be
// where a deleted file was moved to, or if files of the head satisfy its pattern.
func withoutOldArtifacts(checkpoint manifest.Changeset, head *manifest.Manifest, artifacts scope.Scope) manifest.Changeset {
	if slices.ContainsFunc(checkpoint, func(e manifest.Entry) bool { return !e.After.Exists() }) {
		return checkpoint
	}
	required := slices.DeleteFunc(slices.Clone(artifacts), func(pattern string) bool {
		for path := range head.All() {
			if (scope.Scope{pattern}).Contains(path) {
				return true
			}
		}
		return false
	})
	return slices.DeleteFunc(checkpoint, func(e manifest.Entry) bool { return required.Contains(e.Path) })
}
