package worktree

import (
	"context"
	"fmt"
	"slices"

	"github.com/heddle-run/heddle/internal/manifest"
)

// step is a change that the user's tree still needs. Its Before is what the
// path holds now.
type step struct {
	manifest.Entry
	stamp stamp
}

// stampBelow is lstat for a path that counts only if real folders lead to it.
func stampBelow(folders folderCheck, path string) (stamp, error) {
	obstacle, _, err := folders.obstacle(path)
	if err != nil || obstacle != "" {
		return stamp{}, err
	}
	return lstat(folders.root + "/" + path)
}

// planApply returns the steps that apply net below root, or a *ConflictError.
func planApply(ctx context.Context, root string, net manifest.Changeset, known func(string, manifest.File) bool) ([]step, error) {
	folders := newFolderCheck(root)
	current, err := inspect(ctx, folders, net)
	if err != nil {
		return nil, err
	}
	var steps []step
	var conflicts []string
	deleted := map[string]bool{}
	for i, s := range current {
		switch {
		case s.Before == s.After:
		case s.Before == net[i].Before || known != nil && known(s.Path, s.Before):
			steps = append(steps, s)
			deleted[s.Path] = !s.After.Exists()
		default:
			conflicts = append(conflicts, s.Path)
		}
	}
	for _, s := range steps {
		if s.After.Exists() {
			obstacles, err := obstaclesTo(ctx, folders, s)
			if err != nil {
				return nil, err
			}
			conflicts = append(conflicts, slices.DeleteFunc(obstacles, func(path string) bool { return deleted[path] })...)
		}
	}
	if len(conflicts) > 0 {
		slices.Sort(conflicts)
		return nil, &ConflictError{Paths: slices.Compact(conflicts)}
	}
	return steps, nil
}

// inspect finds what each path of net holds now.
func inspect(ctx context.Context, folders folderCheck, net manifest.Changeset) ([]step, error) {
	current := make([]step, len(net))
	leaving := map[string]uint64{} // inodes, by folded path
	for i, e := range net {
		if err := manifest.CheckPath(e.Path); err != nil {
			return nil, fmt.Errorf("cannot apply a change to %s: %w", manifest.Quote(e.Path), err)
		}
		st, err := stampBelow(folders, e.Path)
		if err != nil {
			return nil, err
		}
		current[i] = step{manifest.Entry{Path: e.Path, After: e.After}, st}
		if st.isFile() && !e.After.Exists() {
			leaving[manifest.FoldCase(e.Path)] = st.inode
		}
	}
	return current, inParallel(ctx, len(current), func(i int) (err error) {
		s := &current[i]
		// Where letter case is ignored, the new name of a renamed file finds the
		// old file, which is about to go.
		inode, renamed := leaving[manifest.FoldCase(s.Path)]
		if s.stamp.isFile() && (!renamed || !s.After.Exists() || inode != s.stamp.inode) {
			s.Before, err = hashFile(folders.root+"/"+s.Path, s.stamp.kind())
		}
		return err
	})
}

// obstaclesTo lists what must be gone before a file can be written.
func obstaclesTo(ctx context.Context, folders folderCheck, s step) (paths []string, err error) {
	parent, st, err := folders.obstacle(s.Path)
	switch {
	case st.exists():
		paths = append(paths, parent)
	case s.stamp.exists() && s.stamp.kind() == special:
		paths = append(paths, s.Path)
	case s.stamp.kind() == directory:
		err = walk(ctx, folders.root+"/"+s.Path, func(path string, st stamp) (bool, error) {
			if st.kind() != directory {
				paths = append(paths, s.Path+"/"+path)
			}
			return true, nil
		})
	}
	return paths, err
}
