package checkout

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// Artifact is one declared file.
type Artifact struct {
	Path string
	File manifest.File
	// Private says that the task has made it for its owner alone.
	Private bool
	stamp   tree.Stamp
}

// walkMatches visits what patterns cover in dir, outside .git.
func walkMatches(
	ctx context.Context, dir string, patterns scope.Scope, visit func(path string, st tree.Stamp) (descend bool, err error),
) error {
	if len(patterns) == 0 {
		return nil
	}
	return tree.Walk(ctx, dir, func(file string, st tree.Stamp) (bool, error) {
		if manifest.IsGitDir(path.Base(file)) {
			return false, nil
		}
		if patterns.Contains(file) {
			return visit(file, st)
		}
		return st.Kind() == tree.Directory && patterns.MayContainBelow(file), nil
	})
}

// RemoveArtifacts removes what patterns cover in dir, so that an old file cannot
// pass for an attempt's output. It spares any .git, and every file of head.
func RemoveArtifacts(dir string, patterns scope.Scope, head *manifest.Manifest) error {
	var folders []string
	err := walkMatches(context.Background(), dir, patterns, func(file string, st tree.Stamp) (bool, error) {
		if st.Kind() == tree.Directory {
			folders = append(folders, file)
			return true, grant(dir+"/"+file, st, 0o700)
		}
		if head.Get(file).Exists() {
			return false, nil
		}
		return false, removeBelow(dir, file)
	})
	if err != nil {
		return fmt.Errorf("remove old artifacts: %w", err)
	}
	for _, folder := range slices.Backward(folders) {
		_ = os.Remove(dir + "/" + folder) // It fails where something is left.
	}
	return nil
}

// CollectArtifacts adds the files that patterns cover in dir to into, and
// returns them sorted, with the patterns that covered none. A symlink is stored
// as its target's name.
func CollectArtifacts(
	dir string, patterns scope.Scope, into *blob.Batch,
) (files []Artifact, unmatched []string, err error) {
	if len(patterns) == 0 {
		return nil, nil, nil
	}
	if files, err = findArtifacts(dir, patterns); err == nil {
		err = storeArtifacts(dir, files, into)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("collect artifacts: %w", err)
	}
	for _, pattern := range patterns {
		if !slices.ContainsFunc(files, func(a Artifact) bool { return scope.Scope{pattern}.Contains(a.Path) }) {
			unmatched = append(unmatched, pattern)
		}
	}
	return files, unmatched, nil
}

// HasNewArtifact reports whether patterns cover a file that neither the head nor inputs brought.
func (c *Checkout) HasNewArtifact(
	ctx context.Context, patterns scope.Scope, inputs manifest.Changeset,
) (found bool, _ error) {
	if len(patterns) == 0 {
		return false, nil
	}
	defer c.rest()
	if err := c.recall(ctx); err != nil {
		return false, err
	}
	given := c.expect(inputs)
	// CollectArtifacts reports what cannot be read.
	_ = walkMatches(ctx, c.Dir(), patterns, func(file string, st tree.Stamp) (bool, error) {
		found = found || st.IsFile() && !c.holds(difference{file, st}, given.record(file))
		return !found, nil
	})
	return found, nil
}

func findArtifacts(dir string, patterns scope.Scope) (files []Artifact, err error) {
	byDefault := sync.OnceValue(func() bool { return privateByDefault(filepath.Join(os.TempDir(), "heddle-"+rand.Text())) })
	err = walkMatches(context.Background(), dir, patterns, func(file string, st tree.Stamp) (bool, error) {
		if !st.IsFile() {
			return true, nil
		}
		if len(files) == manifest.MaxArtifacts {
			return false, fmt.Errorf(
				"the patterns cover more than the limit of %d files; put them in an archive and declare that",
				manifest.MaxArtifacts)
		}
		private := st.IsPrivate() && (!byDefault() || looksSecret(dir, difference{file, st}))
		files = append(files, Artifact{Path: file, Private: private, stamp: st})
		return false, tree.CheckFile(file, st)
	})
	slices.SortFunc(files, func(a, b Artifact) int { return strings.Compare(a.Path, b.Path) })
	return files, err
}

// storeArtifacts reads through an os.Root, because other tasks may be at work
// in a shared folder and could swap a parent for a symlink.
func storeArtifacts(dir string, files []Artifact, into *blob.Batch) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for i, a := range files {
		files[i].File, err = difference{a.Path, a.stamp}.store(within(root), into)
		if err != nil {
			return fmt.Errorf("store %s: %w", manifest.Quote(a.Path), err)
		}
	}
	return nil
}

// PlaceInputs writes the artifacts of earlier tasks into dir, over whatever is at their paths.
func PlaceInputs(ctx context.Context, dir string, files manifest.Changeset, blobs blob.Source) error {
	for _, f := range files {
		inTheWay, _, err := tree.NewFolderCheck(dir).Obstacle(f.Path)
		if err == nil && inTheWay == "" {
			err = removeBelow(dir, f.Path)
		}
		if err != nil {
			return fmt.Errorf("make room for the input %s: %w", manifest.Quote(f.Path), err)
		}
	}
	if err := tree.CreateFiles(ctx, dir, files, blobs); err != nil {
		return fmt.Errorf("write the task's inputs: %w", err)
	}
	return nil
}
