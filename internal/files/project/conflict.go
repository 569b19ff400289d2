package project

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// ConflictError names the paths at which the user's own work is in the way.
type ConflictError struct {
	Paths []string
	// Ignored are those of Paths that git ignores. No snapshot holds them, so they
	// need not have been edited.
	Ignored []string
}

func (e *ConflictError) Error() string {
	var causes, edited, histories []string
	for _, name := range e.Paths {
		switch _, ignored := slices.BinarySearch(e.Ignored, name); {
		case ignored:
		case manifest.IsGitDir(path.Base(name)):
			histories = append(histories, name)
		default:
			edited = append(edited, name)
		}
	}
	if len(edited) > 0 {
		causes = append(causes, "these paths were edited after the run was submitted: "+manifest.List(edited))
	}
	if len(e.Ignored) > 0 {
		causes = append(causes, "it would overwrite ignored files, which the run never saw: "+manifest.List(e.Ignored))
	}
	if len(histories) > 0 {
		causes = append(causes, "it would delete the history in "+manifest.List(histories))
	}
	return "nothing was applied, because " + strings.Join(causes, "; and ")
}

// ErrRefused matches an error which says that a change, or the name of its
// branch, does not fit the user's repository. Nothing has been changed.
var ErrRefused = errors.New("the repository cannot take the change")

type refusal struct{ error }

func (refusal) Is(target error) bool { return target == ErrRefused }

func refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

// step is a change that the user's tree still needs. Its Before is what the
// path holds now.
type step struct {
	manifest.Entry
	stamp tree.Stamp
	// replaces says that Before is a file in an ignored folder, which the run never saw.
	replaces bool
}

// planApply returns the steps that apply net to a workspace, or a *ConflictError.
func planApply(
	ctx context.Context, place placement, net manifest.Changeset, known func(string, manifest.File) bool,
) ([]step, error) {
	folders := tree.NewFolderCheck(place.dir)
	current, err := inspect(ctx, folders, net)
	if err != nil {
		return nil, err
	}
	overlooksModes := sync.OnceValue(func() bool { return place.overlooksModes(ctx) })
	var steps, strangers []step
	var conflicts []string
	for i, s := range current {
		switch e := net[i]; {
		case s.Before == s.After:
		case s.Before == e.Before || known != nil && known(s.Path, s.Before):
			steps = append(steps, s)
		case (differInMode(s.Before, e.Before) || differInMode(s.Before, e.After)) && overlooksModes():
			if e.Before.Kind == e.After.Kind { // The run has no view on the mode.
				s.After.Kind = s.Before.Kind
			}
			if s.Before != s.After {
				steps = append(steps, s)
			}
		case !e.Before.Exists() && e.After.Exists():
			strangers = append(strangers, s)
		default:
			conflicts = append(conflicts, s.Path)
		}
	}
	if err := refuseUnseen(ctx, place, created(steps, strangers)); err != nil {
		return nil, fmt.Errorf("nothing was applied: %w", err)
	}
	outputs, others, err := splitOutputs(ctx, place, strangers)
	if err != nil {
		return nil, err
	}
	steps = append(steps, outputs...)
	slices.SortFunc(steps, func(a, b step) int { return strings.Compare(a.Path, b.Path) })
	inTheWay, err := obstacles(ctx, folders, steps)
	if err != nil {
		return nil, err
	}
	if unknown := append(others, inTheWay...); len(conflicts)+len(unknown) > 0 {
		return nil, conflictAt(ctx, place, conflicts, unknown)
	}
	return steps, nil
}

// created lists the paths at which the run saw no file: those of steps that find
// none, and those of strangers.
func created(steps, strangers []step) (paths []string) {
	for _, s := range steps {
		if !s.Before.Exists() {
			paths = append(paths, s.Path)
		}
	}
	for _, s := range strangers {
		paths = append(paths, s.Path)
	}
	return paths
}

// differInMode reports whether a and b are one content, of which only one may be run.
func differInMode(a, b manifest.File) bool {
	return a.Ref() == b.Ref() &&
		(a.Kind == tree.Regular && b.Kind == tree.Executable || a.Kind == tree.Executable && b.Kind == tree.Regular)
}

// splitOutputs divides the files that lie where the run has created one. Those in
// a folder that git ignores as a whole are taken for the output of an earlier build.
func splitOutputs(ctx context.Context, place placement, strangers []step) (outputs []step, others []string, err error) {
	neighbour := func(s step) string { return path.Dir(s.Path) + "/any-other-name" }
	var questions []string
	for _, s := range strangers {
		if strings.Contains(s.Path, "/") {
			questions = append(questions, s.Path, neighbour(s))
		}
	}
	ignored, err := place.ignored(ctx, questions)
	for _, s := range strangers {
		s.replaces = ignored[s.Path] && ignored[neighbour(s)]
		if s.replaces {
			outputs = append(outputs, s)
		} else {
			others = append(others, s.Path)
		}
	}
	return outputs, others, err
}

// conflictAt returns the conflict at paths that were edited, and at those that
// hold something of which the run knows nothing.
func conflictAt(ctx context.Context, place placement, edited, unknown []string) error {
	ignored, _ := place.ignored(ctx, unknown) // The conflict stands, whatever git says.
	return &ConflictError{
		Paths:   slices.Compact(slices.Sorted(slices.Values(slices.Concat(edited, unknown)))),
		Ignored: slices.Sorted(maps.Keys(ignored)),
	}
}

// inspect finds what each path of net holds now.
func inspect(ctx context.Context, folders tree.FolderCheck, net manifest.Changeset) ([]step, error) {
	current := make([]step, len(net))
	leaving := map[string]uint64{} // inodes, by folded path
	for i, e := range net {
		if err := manifest.CheckPath(e.Path); err != nil {
			return nil, fmt.Errorf("cannot apply a change to %s: %w", manifest.Quote(e.Path), err)
		}
		if slices.Contains(strings.Split(e.Path, "/"), stagingDir) {
			return nil, refuse(
				"the run changed %s, but apply needs the name %s for itself; "+
					"list it under scratch, and run the plan again",
				manifest.Quote(e.Path), stagingDir)
		}
		st, err := folders.Lstat(e.Path)
		if err != nil {
			return nil, err
		}
		current[i] = step{Entry: e, stamp: st}
		current[i].Before = manifest.File{}
		if st.IsFile() && !e.After.Exists() {
			leaving[manifest.FoldCase(e.Path)] = st.Inode
		}
	}
	return current, tree.InParallel(ctx, len(current), func(i int) (err error) {
		s := &current[i]
		// Where letter case is ignored, the new name of a renamed file finds the
		// old file, which is about to go.
		inode, renamed := leaving[manifest.FoldCase(s.Path)]
		if s.stamp.IsFile() && (!renamed || !s.After.Exists() || inode != s.stamp.Inode) {
			s.Before, err = tree.HashFile(folders.Root+"/"+s.Path, s.stamp.Kind())
		}
		return err
	})
}

// obstacles lists what is in the way of steps, and that they do not delete.
func obstacles(ctx context.Context, folders tree.FolderCheck, steps []step) (paths []string, err error) {
	deleted := map[string]bool{}
	for _, s := range steps {
		if !s.After.Exists() {
			deleted[s.Path] = true
			continue
		}
		found, err := obstaclesTo(ctx, folders, s)
		if err != nil {
			return nil, err
		}
		paths = append(paths, found...)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return deleted[path] }), nil
}

// obstaclesTo lists what must be gone before a file can be written.
func obstaclesTo(ctx context.Context, folders tree.FolderCheck, s step) (paths []string, err error) {
	parent, st, err := folders.Obstacle(s.Path)
	switch {
	case st.Exists():
		paths = append(paths, parent)
	case s.stamp.Exists() && s.stamp.Kind() == tree.Special:
		paths = append(paths, s.Path)
	case s.stamp.Kind() == tree.Directory:
		err = tree.Walk(ctx, folders.Root+"/"+s.Path, func(inside string, st tree.Stamp) (descend bool, err error) {
			descend = st.Kind() == tree.Directory && !manifest.IsGitDir(path.Base(inside))
			if !descend {
				paths = append(paths, s.Path+"/"+inside)
			}
			return descend, nil
		})
	}
	return paths, err
}
