package change

import (
	"context"
	"slices"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/project"
	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// unseenEdits returns the paths in dir that the user has changed since a run's snapshot,
// sorted. They were in no tree that the run checked.
func unseenEdits(
	ctx context.Context, conn *caller.Conn, run *heddlev1.Run, dir string, past history,
) (paths []string, _ error) {
	home := conn.Launcher().Home
	now, err := project.Pack(ctx, dir, project.PackOptions{CacheDir: home.StatCacheDir(), Exclude: []string{string(home)}})
	if err != nil {
		return nil, err
	}
	defer now.Close()
	if now.Snapshot.GetTreeSha256() == run.GetSnapshot().GetTreeSha256() {
		return nil, nil
	}
	base, err := snapshotTree(ctx, conn, run)
	if err != nil {
		return nil, err
	}
	compare := func(path string, file manifest.File) {
		if file != base.Get(path) && !past.known[version{path, file}] {
			paths = append(paths, path)
		}
	}
	present := make(map[string]bool, now.Files)
	for path, file := range now.All() {
		present[path] = true
		compare(path, file)
	}
	for path := range base.All() {
		if !present[path] {
			compare(path, manifest.File{})
		}
	}
	slices.Sort(paths)
	return paths, nil
}

// ignoredFiles returns the new files of net that a commit in dir would leave out.
func ignoredFiles(ctx context.Context, dir string, net manifest.Changeset) ([]string, error) {
	var created []string
	for _, e := range net {
		if !e.Before.Exists() {
			created = append(created, e.Path)
		}
	}
	if len(created) == 0 {
		return nil, nil
	}
	return project.Ignored(ctx, dir, created)
}
