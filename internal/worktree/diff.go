package worktree

import (
	"bytes"
	"context"
	"io"
	"os"
	"strings"

	"github.com/heddle-run/heddle/internal/blob"
	"github.com/heddle-run/heddle/internal/disk"
	"github.com/heddle-run/heddle/internal/manifest"
)

// DiffOptions adjust Diff.
type DiffOptions struct {
	// Stat gives a line for each file instead of the patch.
	Stat bool
	// Color is for a terminal. Control characters in the files are then replaced,
	// so the result is no longer a patch.
	Color bool
}

// Diff writes c as a patch that `git apply` takes.
func Diff(ctx context.Context, w io.Writer, c manifest.Changeset, blobs blob.Source, opts DiffOptions) error {
	if len(c) == 0 {
		return nil
	}
	gitDir, err := tempGitDir()
	if err != nil {
		return disk.Explain(err, os.TempDir())
	}
	defer os.RemoveAll(gitDir)
	g := sealedGit(gitDir).config("core.bare=true", "attr.tree=")
	var before manifest.Changeset
	for _, e := range c {
		before = append(before, manifest.Entry{Path: e.Path, After: e.Before})
	}
	var trees [2]imported
	for i, side := range []manifest.Changeset{before, c} {
		if trees[i], err = importTree(ctx, g, "", side, blobs); err != nil {
			return disk.Explain(err, gitDir)
		}
	}
	args := []string{"diff-tree", "-r", "--find-renames", trees[0].Tree, trees[1].Tree}
	switch {
	case opts.Stat && opts.Color:
		return g.stream(ctx, nil, w, append(args, "--stat", "--summary", "--color")...)
	case opts.Stat:
		return g.stream(ctx, nil, w, append(args, "--stat", "--summary")...)
	case opts.Color:
		return g.stream(ctx, nil, &painter{out: w}, append(args, "--patch")...)
	}
	return g.stream(ctx, nil, w, append(args, "--patch", "--binary")...)
}

// painter colours a patch. git's own colours could not be told from escape
// sequences in the files.
type painter struct {
	out    io.Writer
	line   []byte // the start of an unfinished line
	inHunk bool
}

func (p *painter) Write(data []byte) (int, error) {
	var painted strings.Builder
	for piece := range bytes.Lines(data) {
		p.line = append(p.line, piece...)
		if line, whole := bytes.CutSuffix(p.line, []byte("\n")); whole {
			painted.WriteString(p.paint(printable(strings.TrimSuffix(string(line), "\r"))) + "\n")
			p.line = p.line[:0]
		}
	}
	_, err := io.WriteString(p.out, painted.String())
	return len(data), err
}

func (p *painter) paint(line string) string {
	const bold, red, green, cyan, reset = "\x1b[1m", "\x1b[31m", "\x1b[32m", "\x1b[36m", "\x1b[m"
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
