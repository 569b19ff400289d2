package mirror

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/runner/internal/logs"
)

// This file has the questions that need no work tree.

// maxLinks is how many symlinks may lead to one file.
const maxLinks = 8

// ErrNoFile matches the error for a path that leads to something else than a file of the commit.
var ErrNoFile = errors.New("it is no file of the repository")

// ReadFile returns a file of a commit, cut just past textfile.MaxBytes. It follows a symlink
// only to another file of that commit. The error for a missing one matches fs.ErrNotExist.
func (m *Mirror) ReadFile(ctx context.Context, commit, name string) ([]byte, error) {
	for range maxLinks {
		name = path.Clean(name)
		if manifest.CheckPath(name) != nil {
			return nil, fmt.Errorf("%w, since it leads outside", ErrNoFile)
		}
		found, err := m.main.find(ctx, commit, name)
		switch {
		case err != nil:
			return nil, err
		case found.mode == "":
			return nil, fs.ErrNotExist
		case found.mode == folderMode || found.mode == submoduleMode:
			return nil, fmt.Errorf("%w, but a folder", ErrNoFile)
		}
		content := &logs.Head{Limit: textfile.MaxBytes + 1}
		if err := m.main.local().Stream(ctx, nil, content, "cat-file", "blob", found.id); err != nil {
			return nil, err
		}
		switch target := content.String(); {
		case found.mode != symlinkMode:
			return []byte(target), nil
		case path.IsAbs(target):
			name = target
		default:
			name = path.Join(path.Dir(name), target)
		}
	}
	return nil, fmt.Errorf("%w, within %d symlinks", ErrNoFile, maxLinks)
}

// Conflicts reports whether git could not merge two commits. It needs git 2.38.
func (m *Mirror) Conflicts(ctx context.Context, base, tip string) (bool, error) {
	if !fullID().MatchString(base) || !fullID().MatchString(tip) {
		return false, fmt.Errorf("%.80q and %.80q are not both commits", base, tip)
	}
	out, clean, err := m.main.local().Ask(ctx, "merge-tree", "--write-tree", "--name-only", base, tip)
	// It exits with 1 for a commit that it lacks too, but then names no tree.
	merged, _, _ := strings.Cut(out, "\n")
	return !clean && fullID().MatchString(merged), err
}
