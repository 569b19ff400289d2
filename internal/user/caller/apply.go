package caller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/dag"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/project"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Destination says where a run's change goes, and how much of it.
type Destination struct {
	// Workspace defaults to the folder that the run was submitted from.
	Workspace string
	// Branch, if set, gets the change in place of the working tree.
	Branch string
	// Partial allows a run that did not succeed.
	Partial bool
}

// Applied is what Apply did.
type Applied struct {
	Workspace string `json:"workspace"`
	// Paths are those that changed.
	Paths []string `json:"paths"`
	// Replaced are those of them, in ignored folders, whose earlier file is now in the folder Kept.
	Replaced []string `json:"replaced,omitempty"`
	Kept     string   `json:"kept,omitempty"`
	// Commit is the tip of the branch.
	Commit string `json:"commit"`
	// LeftOut are the tasks whose landed changes were not applied.
	LeftOut       []string `json:"left_out"`
	GatesNeverRan []string `json:"gates_never_ran"`
}

// Check returns the folder that would get the change of a run in workspace and
// whether that has the branch already, or why none could.
func (d Destination) Check(ctx context.Context, workspace *heddlev1.Workspace) (dir string, branchExists bool, err error) {
	if err := CollectsChanges(workspace); err != nil {
		return "", false, err
	}
	if dir, err = absolute(".", cmp.Or(d.Workspace, workspace.GetPath())); err == nil {
		dir, err = existingFolder(dir)
	}
	if err != nil {
		return "", false, Invalid("%w; name the folder to apply to with `heddle apply --workspace DIR`", err)
	}
	if d.Branch == "" {
		return dir, false, nil
	}
	branchExists, err = project.CheckBranch(ctx, dir, d.Branch)
	return dir, branchExists, asInvalid(err)
}

// Apply brings a finished run's change to its destination. A conflict is a
// *project.ConflictError, and changes nothing.
func (c *Conn) Apply(ctx context.Context, run *heddlev1.Run, to Destination) (applied Applied, err error) {
	if applied.Workspace, _, err = to.Check(ctx, run.GetWorkspace()); err != nil {
		return applied, err
	}
	switch {
	case Running(run):
		return applied, Invalid("run %[1]s is still running; wait for it with `heddle wait %[1]s`", run.GetId())
	case !Succeeded(run) && !to.Partial:
		return applied, Invalid("run %[1]s did not succeed (%[2]s); go on with `heddle retry %[1]s`, or take what is sound with `heddle apply --partial %[1]s`",
			run.GetId(), cmp.Or(run.GetReason(), words.Of(run.GetState())))
	}
	all, err := c.landings(ctx, run.GetId(), run.GetHead())
	if err != nil {
		return applied, err
	}
	kept := all
	if !Succeeded(run) {
		if kept, err = c.soundPart(ctx, run, all, &applied); err != nil {
			return applied, err
		}
	}
	if to.Branch != "" {
		applied.Paths = manifest.Squash(kept.changes).Paths()
		applied.Commit, err = c.branch(ctx, run, kept, applied.Workspace, to.Branch)
		return applied, asInvalid(err)
	}
	past, err := c.history(ctx, run, all)
	if err != nil {
		return applied, err
	}
	edits, err := c.edit(ctx, applied.Workspace, manifest.Squash(kept.changes), past)
	applied.Paths, applied.Replaced, applied.Kept = edits.Paths, edits.Replaced, edits.Kept
	return applied, asInvalid(err)
}

// asInvalid makes a refusal by the user's repository a fault of the input.
func asInvalid(err error) error {
	if errors.Is(err, project.ErrRefused) {
		return Invalid("%w", err)
	}
	return err
}

// soundPart returns the landings that a partial apply keeps, and notes the rest.
func (c *Conn) soundPart(ctx context.Context, run *heddlev1.Run, all landed, note *Applied) (kept landed, err error) {
	p, err := c.Plan(ctx, run)
	if err != nil {
		return kept, err
	}
	graph, err := plan.Graph(p, nil)
	if err != nil {
		return kept, err
	}
	tasks, err := c.Tasks(ctx, run.GetId())
	if err != nil {
		return kept, err
	}
	states := make([]heddlev1.TaskState, len(tasks))
	for i, task := range tasks {
		states[i] = task.GetState()
	}
	landings := make([]dag.Landed, len(all.tasks))
	for n, id := range all.tasks {
		landings[n].Task, _ = graph.Index(id)
		landings[n].Paths = all.changes[n].Paths()
	}
	keep, neverRan := dag.Partial(graph, states, landings)
	for n, id := range all.tasks {
		if keep[landings[n].Task] {
			kept.tasks, kept.changes = append(kept.tasks, id), append(kept.changes, all.changes[n])
		} else if !slices.Contains(note.LeftOut, id) {
			note.LeftOut = append(note.LeftOut, id)
		}
	}
	for _, gate := range neverRan {
		note.GatesNeverRan = append(note.GatesNeverRan, graph.Node(gate).ID)
	}
	return kept, nil
}

// history is what a run, and those it retries, may have put in the user's tree.
type history struct {
	known map[version]bool
	// undo takes each path that an earlier run touched back to the snapshot.
	undo map[string]manifest.Entry
}

type version struct {
	path string
	file manifest.File
}

func (c *Conn) history(ctx context.Context, run *heddlev1.Run, all landed) (past history, err error) {
	past = history{known: map[version]bool{}, undo: map[string]manifest.Entry{}}
	for earlier := false; ; earlier = true {
		for _, changes := range all.changes {
			for _, e := range changes {
				past.known[version{e.Path, e.Before}], past.known[version{e.Path, e.After}] = true, true
				// A path's first change in any of the runs starts from their one snapshot.
				if _, noted := past.undo[e.Path]; earlier && !noted {
					past.undo[e.Path] = manifest.Entry{Path: e.Path, Before: e.After, After: e.Before}
				}
			}
		}
		if run.GetRetryOf() == "" {
			return past, nil
		}
		if run, err = c.Run(ctx, run.GetRetryOf()); err != nil {
			return past, err
		}
		if all, err = c.landings(ctx, run.GetId(), run.GetHead()); err != nil {
			return past, err
		}
	}
}

// leaveAlone gives up undoing the paths at, above or below any of edited, which is sorted.
func (h history) leaveAlone(edited []string) {
	for _, path := range edited {
		delete(h.undo, path)
		for parent := range manifest.Parents(path) {
			delete(h.undo, parent)
		}
	}
	for path := range h.undo {
		for parent := range manifest.Parents(path) {
			if _, found := slices.BinarySearch(edited, parent); found {
				delete(h.undo, path)
			}
		}
	}
}

// edit brings net into the working tree, and undoes the rest of past.
func (c *Conn) edit(ctx context.Context, dir string, net manifest.Changeset, past history) (changed project.Applied, err error) {
	for _, e := range net {
		delete(past.undo, e.Path)
	}
	withUndo := func() manifest.Changeset {
		changes := slices.Clone(net)
		for _, e := range past.undo {
			changes = append(changes, e)
		}
		changes.Sort()
		return changes
	}
	known := func(path string, file manifest.File) bool { return past.known[version{path, file}] }
	err = c.withBlobs(ctx, contents(withUndo(), false), func(blobs blob.Source) error {
		changed, err = project.Apply(ctx, dir, withUndo(), known, blobs)
		conflict, ok := errors.AsType[*project.ConflictError](err)
		if !ok || len(past.undo) == 0 {
			return err
		}
		// The user's edit of a path that this run leaves alone is in nobody's way.
		past.leaveAlone(conflict.Paths)
		changed, err = project.Apply(ctx, dir, withUndo(), known, blobs)
		return err
	})
	return changed, err
}

func (c *Conn) branch(ctx context.Context, run *heddlev1.Run, kept landed, dir, name string) (tip string, err error) {
	base, err := c.snapshot(ctx, run)
	if err != nil {
		return "", err
	}
	digests, err := c.uncommitted(ctx, run.GetSnapshot(), base)
	if err != nil {
		return "", err
	}
	kept = kept.joinRounds()
	commits := make([]project.Commit, len(kept.tasks))
	for n, task := range kept.tasks {
		message := fmt.Sprintf("%s: %s\n\nHeddle-Run: %s\nHeddle-Task: %[2]s", run.GetName(), task, run.GetId())
		commits[n] = project.Commit{Message: message, Changes: kept.changes[n]}
		digests = append(digests, contents(kept.changes[n], false)...)
	}
	err = c.withBlobs(ctx, digests, func(blobs blob.Source) error {
		tip, err = project.Branch(ctx, dir, name, run.GetSnapshot(), base, commits, blobs)
		return err
	})
	return tip, err
}

// uncommitted returns the blobs that a branch needs for its first commit.
func (c *Conn) uncommitted(ctx context.Context, snapshot *heddlev1.Snapshot, base *manifest.Manifest) ([]digest.Digest, error) {
	digests, err := manifest.SnapshotBlobs(snapshot)
	if err != nil {
		return nil, err
	}
	if snapshot.GetBaseCommit() == "" {
		for _, file := range base.All() {
			digests = append(digests, file.Digest)
		}
	}
	if snapshot.GetUncommittedSha256() == "" {
		return digests, nil
	}
	list, err := digest.Parse(snapshot.GetUncommittedSha256())
	if err != nil {
		return nil, err
	}
	blobs, err := c.read(ctx, []digest.Digest{list})
	if err != nil {
		return nil, err
	}
	for path := range strings.SplitSeq(string(blobs[0]), "\x00") {
		if file := base.Get(path); file.Exists() {
			digests = append(digests, file.Digest)
		}
	}
	return digests, nil
}
