package checkout

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// A task that moves a file to where nothing is collected would land only its
// deletion. Nothing records a plain mv, so this file works out where each file of
// the head that is gone has ended up.

const (
	// Likeness is looked for among at most maxCompared files of up to maxComparedBytes.
	maxCompared      = 256
	maxComparedBytes = 1 << 20
	// A file with fewer lines than minLines is compared word by word.
	minLines = 4
)

// renames pairs files of the head that are gone with the files that they became.
// Each file is in at most one pair.
type renames struct {
	checkout *Checkout
	// blobs has the contents of the head.
	blobs blob.Source
	// gone are the paths that have no pair yet.
	gone []string
	// origins maps the path that a file has now to the one that it had.
	origins map[string]string
}

// findRenames maps each of kept and leftOut that was moved there to the path in gone
// that it had. A copy of a deleted file counts too, since many tools move a file that
// way, but not if a file that is kept can be what the deleted one became.
func (c *Checkout) findRenames(blobs blob.Source, gone []string, kept, leftOut []difference) (map[string]string, error) {
	r := renames{checkout: c, blobs: blobs, gone: slices.Clone(gone), origins: map[string]string{}}
	r.byIdentity(slices.Concat(kept, leftOut))
	begun := c.begunAt()
	// A cache may hold a copy from an earlier attempt.
	written := slices.DeleteFunc(slices.Clone(leftOut), func(d difference) bool {
		return c.state.Keep.Contains(d.path) && d.stamp.Ctime <= begun
	})
	if len(written) == 0 {
		return r.origins, nil
	}
	for _, candidates := range [][]difference{kept, written} {
		r.byContent(r.unpaired(candidates))
		r.byName(r.unpaired(candidates), path.Base)
		if err := r.byLikeness(r.unpaired(candidates)); err != nil {
			return nil, err
		}
	}
	return r.origins, nil
}

func (r *renames) unpaired(candidates []difference) []difference {
	if len(r.gone) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(candidates), func(d difference) bool { return r.origins[d.path] != "" })
}

// pair asks find for the new path of each file that is gone. It may answer "".
func (r *renames) pair(find func(old string) string) {
	r.gone = slices.DeleteFunc(r.gone, func(old string) bool {
		now := find(old)
		if now == "" || r.origins[now] != "" {
			return false
		}
		r.origins[now] = old
		return true
	})
}

// byIdentity finds what mv has moved, however it was then edited in place.
func (r *renames) byIdentity(candidates []difference) {
	byInode := map[uint64]difference{}
	for _, d := range candidates {
		if _, linked := byInode[d.stamp.Inode]; !linked {
			byInode[d.stamp.Inode] = d
		}
	}
	r.pair(func(old string) string {
		d, found := byInode[r.checkout.state.head[old].Stamp.Inode]
		if found && r.checkout.isSameFile(old, d) {
			return d.path
		}
		return ""
	})
}

// isSameFile reports whether d is the very file that the head had at old. The inode
// alone does not say so, because a new file often gets that of a deleted one.
func (c *Checkout) isSameFile(old string, d difference) bool {
	was := c.state.head[old]
	if d.stamp.Inode != was.Stamp.Inode {
		return false
	}
	born := birthTime(c.Dir() + "/" + d.path)
	if born%int64(time.Second) == 0 { // Unknown, or too coarse to tell.
		return d.stamp.Mtime == was.Stamp.Mtime && d.stamp.Size == was.File.Size
	}
	return born <= was.Stamp.Ctime
}

// byContent finds exact copies. That two files are empty says nothing.
func (r *renames) byContent(candidates []difference) {
	sizes := map[int64]bool{}
	for _, old := range r.gone {
		sizes[r.checkout.state.head[old].File.Size] = true
	}
	copies := map[digest.Digest][]string{}
	for _, d := range candidates {
		if d.stamp.Size == 0 || !sizes[d.stamp.Size] {
			continue
		}
		if file, err := d.hash(r.checkout.open); err == nil {
			copies[file.Digest] = append(copies[file.Digest], d.path)
		}
	}
	r.pair(func(old string) string { return takeFirst(copies, r.checkout.state.head[old].File.Digest) })
}

// byName finds files that have kept a part of their name. One that more files
// have got than have lost, as index.js has after an install, says nothing.
func (r *renames) byName(candidates []difference, part func(path string) string) {
	lost := map[string]int{}
	for _, old := range r.gone {
		lost[part(old)]++
	}
	namesakes := map[string][]string{}
	for _, d := range candidates {
		namesakes[part(d.path)] = append(namesakes[part(d.path)], d.path)
	}
	maps.DeleteFunc(namesakes, func(name string, paths []string) bool { return name == "" || len(paths) > lost[name] })
	r.pair(func(old string) string { return takeFirst(namesakes, part(old)) })
}

// addIgnoredRenames is the last resort for a file that was tracked in spite of an ignore
// rule, and was both renamed and rewritten: a new ignored file of its kind is taken for it.
// A wrong guess lands a file too many, where the other would lose one.
func (c *Checkout) addIgnoredRenames(
	ctx context.Context, origins map[string]string, gone []string, ignored []difference,
) error {
	paired := map[string]bool{}
	for _, old := range origins {
		paired[old] = true
	}
	r := renames{checkout: c, origins: origins}
	r.gone = slices.DeleteFunc(slices.Clone(gone), func(old string) bool { return paired[old] })
	candidates := r.unpaired(ignored)
	if len(candidates) == 0 {
		return nil
	}
	wasIgnored, err := c.judgeIgnored(ctx, c.state.IgnoreRules, r.gone)
	if err != nil {
		return err
	}
	r.gone = slices.DeleteFunc(r.gone, func(old string) bool { return !wasIgnored[old] })
	r.byName(candidates, path.Ext)
	return nil
}

func takeFirst[K comparable](lists map[K][]string, key K) string {
	list := lists[key]
	if len(list) == 0 {
		return ""
	}
	lists[key] = list[1:]
	return list[0]
}

// byLikeness finds files that were both renamed and written anew. As for git, half
// of the content must be the same.
func (r *renames) byLikeness(candidates []difference) error {
	candidates = slices.DeleteFunc(candidates, func(d difference) bool {
		return d.stamp.Size == 0 || d.stamp.Size > maxComparedBytes || d.stamp.Kind() == tree.Symlink
	})
	if len(candidates) == 0 {
		return nil
	}
	// What an install or a build makes lies deeper than what is moved by hand.
	slices.SortStableFunc(candidates, func(a, b difference) int {
		return cmp.Compare(strings.Count(a.path, "/"), strings.Count(b.path, "/"))
	})
	var index likenessIndex
	for _, d := range candidates[:min(len(candidates), maxCompared)] {
		if content, err := os.ReadFile(r.checkout.Dir() + "/" + d.path); err == nil {
			index.add(d.path, content)
		}
	}
	var failure error
	r.pair(func(old string) string {
		file := r.checkout.state.head[old].File
		if file.Size == 0 || file.Size > maxComparedBytes || failure != nil {
			return ""
		}
		content, err := blob.Read(r.blobs, file.Digest, file.Size)
		if err != nil {
			failure = fmt.Errorf("read the deleted %s: %w", manifest.Quote(old), err)
			return ""
		}
		return index.takeClosest(content)
	})
	return failure
}

// likenessIndex finds the file that shares the most with a content.
type likenessIndex struct {
	files []indexedFile
	// holders lists, for the hash of each piece, the places in files that have it.
	holders map[uint32][]int
}

type indexedFile struct {
	path  string // empty once it is taken
	bytes int
}

func (x *likenessIndex) add(path string, content []byte) {
	if x.holders == nil {
		x.holders = map[uint32][]int{}
	}
	file := indexedFile{path: path}
	for piece, size := range pieces(content) {
		x.holders[piece] = append(x.holders[piece], len(x.files))
		file.bytes += size
	}
	x.files = append(x.files, file)
}

// takeClosest returns "" unless a file shares at least half of the larger of the two.
func (x *likenessIndex) takeClosest(content []byte) string {
	shared, total := make([]int, len(x.files)), 0
	for piece, size := range pieces(content) {
		total += size
		for _, i := range x.holders[piece] {
			shared[i] += size
		}
	}
	best, most := 0, 0
	for i, file := range x.files {
		if file.path != "" && shared[i] > most && 2*shared[i] >= max(total, file.bytes) {
			best = i
			most = shared[i]
		}
	}
	if most == 0 {
		return ""
	}
	closest := x.files[best].path
	x.files[best].path = ""
	return closest
}

// pieces maps the hash of each distinct line of content, or word if it is short, to its size.
func pieces(content []byte) map[uint32]int {
	parts := bytes.Lines(content)
	if bytes.Count(content, []byte("\n")) < minLines {
		parts = bytes.FieldsFuncSeq(content, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	}
	sizes := map[uint32]int{}
	for part := range parts {
		part = bytes.TrimSpace(part)
		sizes[crc32.ChecksumIEEE(part)] = len(part)
	}
	return sizes
}
