package project

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/tree"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file answers questions about how a folder stands, and changes nothing.

// CheckNotBare refuses a folder that is git's own, as a bare repository is.
func CheckNotBare(dir string) error {
	for at := dir; !isRepository(at) && at != filepath.Dir(at); at = filepath.Dir(at) {
		missing := func(name string) bool {
			_, err := os.Lstat(filepath.Join(at, name))
			return err != nil
		}
		if !slices.ContainsFunc([]string{"HEAD", "objects", "refs"}, missing) {
			return fmt.Errorf("%s is a bare git repository, which has no files to work on; use a clone of it",
				manifest.Quote(at))
		}
	}
	return nil
}

// CheckedOut names what the repository that holds dir has checked out, as in "the
// branch main". Without a repository that is "".
func CheckedOut(ctx context.Context, dir string) (string, error) {
	place, err := locate(ctx, dir)
	if err != nil || place.top == "" {
		return "", err
	}
	repo := tree.UserGit(place.top)
	ref, onBranch, err := repo.Ask(ctx, "symbolic-ref", "-q", "HEAD")
	if onBranch || err != nil {
		return "the branch " + manifest.Quote(strings.TrimPrefix(ref, branchPrefix)), err
	}
	commit, err := repo.Run(ctx, "rev-parse", "HEAD")
	return fmt.Sprintf("the commit %.12s", commit), err
}

// InClone returns the folder that stands for a snapshot's workspace in the repository
// that holds dir, if that has the snapshot's commit. A task's checkout does not count.
func InClone(ctx context.Context, dir string, snap *heddlev1.Snapshot) (workspace string, ok bool) {
	top, ok := Root(dir)
	if !ok || snap.GetBaseCommit() == "" || strings.Contains(top, "/"+PrivateDir+"/") ||
		checkBaseCommit(ctx, top, snap.GetBaseCommit()) != nil {
		return "", false
	}
	subfolder := string(snap.GetSubfolder())
	return filepath.Join(top, subfolder), subfolder == "" || filepath.IsLocal(subfolder)
}

// PackedBefore reports whether a snapshot of dir has been taken with this PackOptions.CacheDir.
func PackedBefore(cacheDir, dir string) bool {
	_, err := os.Stat(statCacheFile(cacheDir, dir))
	return err == nil
}

// Ignored returns those of paths in the workspace dir that git ignores and does not track, sorted.
func Ignored(ctx context.Context, dir string, paths []string) ([]string, error) {
	place, err := locate(ctx, dir)
	if err != nil || place.top == "" {
		return nil, err
	}
	ignored, err := place.ignored(ctx, paths)
	return slices.Sorted(maps.Keys(ignored)), err
}
