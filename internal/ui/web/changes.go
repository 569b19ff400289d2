package web

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/tree"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/change"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file turns a changeset into the files that `heddle diff --stat` lists, where a rename is one file.

const (
	// maxDiffedFile is the size past which a file is named, and not fetched.
	maxDiffedFile = 1 << 20
	// So many files and bytes are compared at once. The rest wait until their page is shown.
	maxComparedFiles = 1000
	maxComparedBytes = 16 << 20
)

// changedFile is one file of a diff.
type changedFile struct {
	*gitdiff.File
	// entry is set while its lines have not been compared.
	entry *manifest.Entry
}

func (f changedFile) path() string { return cmp.Or(f.NewName, f.OldName) }

func tooLarge(e manifest.Entry) bool { return max(e.Before.Size, e.After.Size) > maxDiffedFile }

// comparer compares the files of one run.
type comparer struct {
	conn *caller.Conn
	run  *heddlev1.Run
}

// list returns all files by their paths.
func (c comparer) list(ctx context.Context, changes manifest.Changeset) ([]changedFile, error) {
	files, rest := c.pairMoves(changes)
	// What is added or deleted goes first, since only git can tell which of those are renames with edits.
	var ends, edits manifest.Changeset
	for _, e := range rest {
		if e.Before.Exists() && e.After.Exists() {
			edits = append(edits, e)
		} else {
			ends = append(ends, e)
		}
	}
	var now manifest.Changeset
	var size int64
	for _, e := range append(ends, edits...) {
		if tooLarge(e) || len(now) == maxComparedFiles || size > maxComparedBytes {
			files = append(files, changedFile{c.header(e, e), &e})
			continue
		}
		now = append(now, e)
		size += e.Before.Size + e.After.Size
	}
	return c.compare(ctx, now, files)
}

// complete compares those files that list has left for later.
func (c comparer) complete(ctx context.Context, files []changedFile) ([]changedFile, error) {
	var done []changedFile
	var left manifest.Changeset
	for _, f := range files {
		if f.entry == nil || tooLarge(*f.entry) {
			done = append(done, f)
		} else {
			left = append(left, *f.entry)
		}
	}
	return c.compare(ctx, left, done)
}

// compare adds the files of changes to others, and sorts them.
func (c comparer) compare(ctx context.Context, changes manifest.Changeset, files []changedFile) ([]changedFile, error) {
	changes.Sort()
	var patch bytes.Buffer
	if err := change.WriteDiff(ctx, c.conn, &patch, c.run, changes, tree.DiffOptions{}); err != nil {
		return nil, err
	}
	parsed, _, err := gitdiff.Parse(&patch)
	if err != nil {
		return nil, fmt.Errorf("the patch cannot be shown (%w); `heddle diff %s` prints it", err, c.run.GetId())
	}
	for _, file := range parsed {
		files = append(files, changedFile{File: file})
	}
	slices.SortStableFunc(files, func(a, b changedFile) int { return strings.Compare(a.path(), b.path()) })
	return files, nil
}

// pairMoves finds the files that have moved and kept their content, without fetching any.
// Like git, it prefers one that has kept its name too.
func (c comparer) pairMoves(changes manifest.Changeset) (moves []changedFile, rest manifest.Changeset) {
	type likeness struct {
		content digest.Digest
		link    bool
		name    string
	}
	paired := map[string]bool{}
	for _, nameOf := range []func(string) string{path.Base, func(string) string { return "" }} {
		deleted := map[likeness][]manifest.Entry{}
		for _, e := range changes {
			if !e.After.Exists() && !paired[e.Path] {
				key := likeness{e.Before.Digest, e.Before.Kind == tree.Symlink, nameOf(e.Path)}
				deleted[key] = append(deleted[key], e)
			}
		}
		for _, e := range changes {
			key := likeness{e.After.Digest, e.After.Kind == tree.Symlink, nameOf(e.Path)}
			if e.Before.Exists() || paired[e.Path] || len(deleted[key]) == 0 {
				continue
			}
			from := deleted[key][0]
			deleted[key] = deleted[key][1:]
			paired[from.Path] = true
			paired[e.Path] = true
			moves = append(moves, changedFile{File: c.header(from, e)})
		}
	}
	return moves, slices.DeleteFunc(slices.Clone(changes), func(e manifest.Entry) bool { return paired[e.Path] })
}

// header says what a patch would say above the lines of a file that was one entry and is now another.
func (c comparer) header(from, to manifest.Entry) *gitdiff.File {
	top := string(c.run.GetSnapshot().GetSubfolder())
	file := &gitdiff.File{
		OldName:  path.Join(top, from.Path),
		NewName:  path.Join(top, to.Path),
		IsNew:    !from.Before.Exists(),
		IsDelete: !to.After.Exists(),
		IsRename: from.Path != to.Path,
		OldMode:  gitMode(from.Before),
	}
	if to.After.Kind != from.Before.Kind {
		file.NewMode = gitMode(to.After)
	}
	return file
}

const symlinkMode, executableMode, regularMode = 0o120000, 0o100755, 0o100644

func gitMode(f manifest.File) fs.FileMode {
	switch f.Kind {
	case tree.Symlink:
		return symlinkMode
	case tree.Executable:
		return executableMode
	case tree.Regular:
		return regularMode
	}
	return 0
}
