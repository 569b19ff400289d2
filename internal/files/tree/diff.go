package tree

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
)

// DiffOptions adjust Diff.
type DiffOptions struct {
	// Stat gives a line for each file instead of the patch.
	Stat bool
	// Color is for a terminal. Control characters in the files are then replaced,
	// so the result is no longer a patch.
	Color bool
	// Brief names a large file without its content, for a reader that is no program.
	Brief bool
	// SHA256 is for a repository that names its objects so. It takes a binary patch
	// only with such names.
	SHA256 bool
}

// Diff writes c as a patch that `git apply` takes.
func Diff(ctx context.Context, w io.Writer, c manifest.Changeset, blobs blob.Source, opts DiffOptions) error {
	if opts.Stat { // git takes a large file for a binary one, and counts its bytes without reading them.
		return diffWithGit(ctx, w, c, blobs, opts)
	}
	if opts.Color {
		w = &lineEditor{out: w, edit: new(painter).paint}
	}
	small := slices.DeleteFunc(slices.Clone(c), isLarge)
	large := slices.DeleteFunc(slices.Clone(c), func(e manifest.Entry) bool { return !isLarge(e) })
	if err := diffWithGit(ctx, w, small, blobs, opts); err != nil {
		return err
	}
	return diffLarge(ctx, w, large, blobs, opts)
}

func diffWithGit(ctx context.Context, w io.Writer, c manifest.Changeset, blobs blob.Source, opts DiffOptions) error {
	if len(c) == 0 {
		return nil
	}
	gitDir, remove, err := TempGitDir(opts.SHA256)
	if err != nil {
		return disk.Explain(err, os.TempDir())
	}
	defer remove()
	g := SealedGit(gitDir).Config("core.bare=true", "attr.tree=", fmt.Sprint("core.bigFileThreshold=", maxComparedBytes),
		"core.packedGitWindowSize=8m", "core.packedGitLimit=32m") // Or git maps every file at once.
	var before manifest.Changeset
	for _, e := range c {
		before = append(before, manifest.Entry{Path: e.Path, After: e.Before})
	}
	var trees [2]string
	for i, side := range []manifest.Changeset{before, c} {
		if trees[i], err = importTree(ctx, g, side, blobs); err != nil {
			return disk.Explain(err, gitDir)
		}
	}
	args := []string{"diff-tree", "-r", trees[0], trees[1]}
	switch {
	case replacesLinkWithFolder(c):
	case slices.ContainsFunc(c, isLarge):
		args = append(args, "--find-renames=100%")
	default:
		args = append(args, "--find-renames")
	}
	switch {
	case opts.Stat && opts.Color:
		return g.Stream(ctx, nil, w, append(args, "--stat", "--summary", "--color")...)
	case opts.Stat:
		return g.Stream(ctx, nil, w, append(args, "--stat", "--summary")...)
	case opts.Color:
		return g.Stream(ctx, nil, w, append(args, "--patch")...)
	}
	return g.Stream(ctx, nil, quoteHeaders(w, c), append(args, "--patch", "--binary")...)
}

// quoteHeaders quotes the paths that have a folder whose name ends in a space.
// git writes them bare, and some versions then cannot read them back.
func quoteHeaders(w io.Writer, c manifest.Changeset) io.Writer {
	quoted := map[string]string{}
	for _, e := range c {
		if strings.Contains(e.Path, " /") {
			quoted["diff --git a/"+e.Path+" b/"+e.Path] = "diff --git " + QuoteC("a/"+e.Path) + " " + QuoteC("b/"+e.Path)
		}
	}
	if len(quoted) == 0 {
		return w
	}
	return &lineEditor{out: w, edit: func(line string) string { return cmp.Or(quoted[line], line) }}
}

// replacesLinkWithFolder finds the one change in which `git apply` cannot take
// a rename: that has no mode line, so git does not see that the link is gone.
func replacesLinkWithFolder(c manifest.Changeset) bool {
	folders := map[string]bool{}
	for _, e := range c {
		if e.After.Exists() {
			AddParents(folders, e.Path)
		}
	}
	return slices.ContainsFunc(c, func(e manifest.Entry) bool { return e.Before.Kind == Symlink && folders[e.Path] })
}

// lineEditor passes each line through edit, without its newline.
type lineEditor struct {
	out  io.Writer
	edit func(line string) string
	line []byte // the start of an unfinished line
}

func (l *lineEditor) Write(data []byte) (int, error) {
	var edited strings.Builder
	for piece := range bytes.Lines(data) {
		l.line = append(l.line, piece...)
		if line, whole := bytes.CutSuffix(l.line, []byte("\n")); whole {
			edited.WriteString(l.edit(string(line)) + "\n")
			l.line = l.line[:0]
		}
	}
	_, err := io.WriteString(l.out, edited.String())
	return len(data), err
}

// painter colours a patch. git's own colours could not be told from escape
// sequences in the files.
type painter struct{ inHunk bool }

func (p *painter) paint(line string) string {
	const (
		bold  = "\x1b[1m"
		red   = "\x1b[31m"
		green = "\x1b[32m"
		cyan  = "\x1b[36m"
		reset = "\x1b[m"
	)
	line = Printable(strings.TrimSuffix(line, "\r"))
	switch {
	case strings.HasPrefix(line, "@@"):
		p.inHunk = true
		return cyan + line + reset
	case !p.inHunk, strings.HasPrefix(line, "diff "):
		p.inHunk = false
		return bold + line + reset
	case strings.HasPrefix(line, "+"):
		return green + line + reset
	case strings.HasPrefix(line, "-"):
		return red + line + reset
	}
	return line
}
