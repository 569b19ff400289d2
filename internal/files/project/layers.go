package project

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// maxLayers is the length at which a chain's newer layers are packed as one.
const maxLayers = 12

// layer is a git pack with what its tips reach and the layers before it lack.
type layer struct {
	Pack digest.Ref
	Tips []string
	// Ends are the commits at which its history was cut off.
	Ends []string
	// Gaps says that the user's repository lacked some of its objects.
	Gaps bool
}

// chain is a history as packs, oldest first. Snapshots share its start, which
// therefore travels only once.
type chain []layer

func (c chain) size() (total int64) {
	for _, l := range c {
		total += l.Pack.Size
	}
	return total
}

func (c chain) tips() (all []string) {
	for _, l := range c {
		all = append(all, l.Tips...)
	}
	return all
}

// reusable returns the start of c that a new history can build on. It stops at a
// layer of another branch or of a commit that was amended, which must not travel,
// and at one that ends earlier than the new history does.
func (c chain) reusable(graph commitGraph, part stretch) chain {
	for i, l := range c {
		foreign := slices.ContainsFunc(l.Tips, func(tip string) bool { return !graph.has(tip) })
		if foreign || slices.ContainsFunc(l.Ends, part.goesPast) {
			return c[:i]
		}
	}
	return c
}

// shortened makes room in a full chain. A layer goes too if those after it have
// outgrown it, so that a large one is seldom sent again.
func (c chain) shortened() chain {
	if len(c) < maxLayers {
		return c
	}
	keep := maxLayers / 2
	for keep > 0 && c[keep-1].Pack.Size <= c[keep:].size() {
		keep--
	}
	return c[:keep]
}

var errTooMuchHistory = errors.New("the history is over the size limit")

// layerWriter makes packs in dir, each named by its digest. It writes nothing in the user's repository.
type layerWriter struct {
	git tree.Git
	dir string
	// limit is the size that a chain may have.
	limit int64
}

// extend returns c with a layer for what tips reach as far as ends, unless c has it all.
func (w layerWriter) extend(ctx context.Context, c chain, tips, ends []string) (chain, error) {
	known := c.tips()
	tips = slices.DeleteFunc(slices.Clone(tips), func(tip string) bool { return slices.Contains(known, tip) })
	if len(tips) == 0 {
		return c, nil
	}
	objects, gaps, err := w.listObjects(ctx, c, tips, ends)
	if err != nil || objects == "" {
		return c, err
	}
	pack, err := w.writePack(ctx, objects, w.limit-c.size())
	return append(slices.Clip(c), layer{Pack: pack, Tips: tips, Ends: ends, Gaps: gaps}), err
}

// listObjects returns what the new layer holds, as pack-objects reads it.
func (w layerWriter) listObjects(ctx context.Context, c chain, tips, ends []string) (list string, gaps bool, _ error) {
	revisions := slices.Clone(tips)
	for _, tip := range c.tips() {
		revisions = append(revisions, "^"+tip)
	}
	// With the earlier ends too, git takes for sent only what really was.
	for _, l := range c {
		ends = slices.Concat(ends, l.Ends)
	}
	g := w.git
	if len(ends) > 0 {
		shallow := filepath.Join(w.dir, "shallow")
		if err := os.WriteFile(shallow, []byte(lines(ends)), 0o600); err != nil {
			return "", false, err
		}
		g = g.Setenv("GIT_SHALLOW_FILE=" + shallow)
	}
	// Only the aggressive edge leaves out the files of a tip that is beyond an end.
	out, err := g.Feed(ctx, lines(revisions), "rev-list", "--objects-edge-aggressive", "--missing=print", "--stdin")
	var objects strings.Builder
	for line := range strings.Lines(out) {
		switch line[0] {
		case '?':
			gaps = true
		case '-': // An edge, which would make the pack thin.
		default:
			objects.WriteString(line)
		}
	}
	return objects.String(), gaps, err
}

func (w layerWriter) writePack(ctx context.Context, objects string, limit int64) (digest.Ref, error) {
	file, err := os.CreateTemp(w.dir, "pack-")
	if err != nil {
		return digest.Ref{}, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	hash := sha256.New()
	out := &limitedWriter{to: io.MultiWriter(file, hash), limit: limit}
	// With one thread the same objects give the same bytes, which a controller may have from another home.
	err = w.git.Stream(ctx, strings.NewReader(objects), out,
		"pack-objects", "--stdout", "--quiet", "--delta-base-offset", "--threads=1")
	if out.size > limit {
		return digest.Ref{}, errTooMuchHistory
	}
	if err != nil {
		return digest.Ref{}, err
	}
	ref := digest.Ref{Digest: digest.Digest(hash.Sum(nil)), Size: out.size}
	return ref, os.Rename(file.Name(), filepath.Join(w.dir, ref.Digest.String()))
}

type limitedWriter struct {
	to          io.Writer
	size, limit int64
}

func (w *limitedWriter) Write(data []byte) (int, error) {
	w.size += int64(len(data))
	if w.size > w.limit {
		return 0, errTooMuchHistory
	}
	return w.to.Write(data)
}
