package tree

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
)

// git holds both versions of a file in memory to compare them. This file writes the patch of a
// large one in a few passes over it, as one hunk from its first changed line to its last.

// maxComparedBytes is the size of the largest file that git is given to compare.
const maxComparedBytes = 16 << 20

func isLarge(e manifest.Entry) bool { return max(e.Before.Size, e.After.Size) > maxComparedBytes }

// largeDiff writes the patches of large files. Errors of out show when it is flushed.
type largeDiff struct {
	out   *bufio.Writer
	blobs blob.Source
	opts  DiffOptions
}

func diffLarge(ctx context.Context, w io.Writer, c manifest.Changeset, blobs blob.Source, opts DiffOptions) error {
	d := largeDiff{out: bufio.NewWriterSize(w, 64<<10), blobs: blobs, opts: opts}
	for _, e := range d.writeRenames(c) {
		steps := manifest.Changeset{e}
		if e.Before.Exists() && e.After.Exists() && (e.Before.Kind == Symlink) != (e.After.Kind == Symlink) {
			steps = manifest.Changeset{{Path: e.Path, Before: e.Before}, {Path: e.Path, After: e.After}}
		}
		for _, step := range steps {
			if err := d.writeFile(ctx, step); err != nil {
				return fmt.Errorf("compare %s: %w", manifest.Quote(e.Path), err)
			}
		}
	}
	return d.out.Flush()
}

// writeRenames writes the files that have only moved, and returns the rest.
func (d largeDiff) writeRenames(c manifest.Changeset) manifest.Changeset {
	moved := map[string]bool{}
	for _, to := range c {
		i := slices.IndexFunc(c, func(e manifest.Entry) bool {
			return !to.Before.Exists() && !e.After.Exists() && e.Before == to.After && !moved[e.Path]
		})
		if i < 0 {
			continue
		}
		from := c[i]
		moved[from.Path] = true
		moved[to.Path] = true
		fmt.Fprintf(d.out, "diff --git %s %s\nsimilarity index 100%%\nrename from %s\nrename to %s\n",
			patchName("a/"+from.Path), patchName("b/"+to.Path), patchName(from.Path), patchName(to.Path))
	}
	return slices.DeleteFunc(slices.Clone(c), func(e manifest.Entry) bool { return moved[e.Path] })
}

func patchName(path string) string {
	if quoted := QuoteC(path); len(quoted) > len(path)+2 || strings.Contains(path, " ") {
		return quoted
	}
	return path
}

func (d largeDiff) writeFile(ctx context.Context, e manifest.Entry) error {
	from, to := patchName("a/"+e.Path), patchName("b/"+e.Path)
	fmt.Fprintf(d.out, "diff --git %s %s\n", from, to)
	switch {
	case !e.Before.Exists():
		from = "/dev/null"
		fmt.Fprintf(d.out, "new file mode %o\n", GitModes[e.After.Kind])
	case !e.After.Exists():
		to = "/dev/null"
		fmt.Fprintf(d.out, "deleted file mode %o\n", GitModes[e.Before.Kind])
	case e.Before.Kind != e.After.Kind:
		fmt.Fprintf(d.out, "old mode %o\nnew mode %o\n", GitModes[e.Before.Kind], GitModes[e.After.Kind])
	}
	if e.Before.Digest == e.After.Digest {
		return nil
	}
	if d.opts.Brief {
		fmt.Fprintf(d.out, "Too large to show here: %s before, %s after\n",
			humanize.IBytes(uint64(e.Before.Size)), humanize.IBytes(uint64(e.After.Size)))
		return nil
	}
	before, after := version{e.Before, d.blobs}, version{e.After, d.blobs}
	var starts bytes.Buffer
	const gitLooksAt = 8000
	if err := cmp.Or(before.copy(ctx, &starts, 0, gitLooksAt), after.copy(ctx, &starts, 0, gitLooksAt)); err != nil {
		return err
	}
	if bytes.IndexByte(starts.Bytes(), 0) >= 0 {
		return writeBinaryPatch(ctx, d.out, before, after, d.opts.SHA256)
	}
	fmt.Fprintf(d.out, "--- %s\n+++ %s\n", from, to)
	return writeHunk(ctx, d.out, before, after)
}

// version is one side of a change. That of a missing file is empty.
type version struct {
	manifest.File
	blobs blob.Source
}

// open returns the content from an offset on.
func (v version) open(from int64) (io.ReadCloser, error) {
	if from >= v.Size {
		return io.NopCloser(strings.NewReader("")), nil
	}
	content, err := v.blobs.Open(v.Digest)
	if err != nil {
		return nil, err
	}
	if _, err := io.CopyN(io.Discard, content, from); err != nil {
		_ = content.Close()
		return nil, err
	}
	return content, nil
}

// copy writes the bytes between two offsets.
func (v version) copy(ctx context.Context, w io.Writer, from, to int64) error {
	if from >= to {
		return nil
	}
	content, err := v.open(from)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = CopyPooled(writerFunc(func(piece []byte) error {
		_, err := w.Write(piece)
		return cmp.Or(err, ctx.Err())
	}), io.LimitReader(content, to-from))
	return err
}

type writerFunc func(piece []byte) error

func (f writerFunc) Write(piece []byte) (int, error) { return len(piece), f(piece) }
