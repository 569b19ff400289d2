package checkout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/tree"
	"github.com/heddle-run/heddle/runner/internal/checkout/internal/gitformat"
)

// The repository that an attempt sees is reset at every move. It borrows its
// objects from a folder beside the tree, which gains a pack for each new head.

// One pack replaces them all when there are maxPacks, or when they hold twice the
// head and sparePackBytes more, as they soon do if a large file keeps changing.
const (
	maxPacks       = 128
	sparePackBytes = 8 << 20
)

// rawAttributes overrule the tree's own, because the commit holds the files
// exactly as they lie.
const rawAttributes = "* -text !eol !filter !ident !working-tree-encoding\n"

const attemptConfig = `[core]
	repositoryformatversion = 0
	bare = false
	filemode = true
	protectNTFS = false
[user]
	name = ` + tree.IdentityName + `
	email = ` + tree.IdentityEmail + `
[commit]
	gpgSign = false
[gc]
	auto = 0
[maintenance]
	auto = false
`

// packs sums up the files in packsDir. The zero value means none.
type packs struct {
	Count int
	Bytes int64
}

func (p packs) mayGrow(head tree.Records) bool {
	const overhead = 128 // Each file's share of the trees and the pack's index.
	limit := int64(sparePackBytes)
	for path, r := range head {
		limit += 2 * (r.File.Size + int64(len(path)) + overhead)
	}
	return p.Count > 0 && p.Count < maxPacks && p.Bytes < limit
}

// commitOf returns a commit without parents. Its fixed date gives the same head
// the same commit on every runner.
func commitOf(root gitformat.ID) []byte {
	return fmt.Appendf(nil, "tree %x\nauthor %s\ncommitter %[2]s\n\nThe workspace as this task found it\n", root,
		tree.FixedSignature)
}

// provideRepository makes the tree, which holds head, a repository, and
// completes next. changes lead there from the last head.
func (c *Checkout) provideRepository(
	ctx context.Context, next *checkoutState, head *manifest.Manifest, changes manifest.Changeset, blobs blob.Source,
) error {
	if next.Packs.mayGrow(next.Head) && c.stillHas(next.Packs) {
		err := c.advanceRepository(ctx, next, changes, blobs)
		if err == nil || ctx.Err() != nil || errors.Is(err, blob.ErrDamaged) {
			return err
		}
		// Whatever has damaged the packs, a new one mends them.
	}
	next.Packs = packs{}
	if err := c.forget(); err != nil {
		return err
	}
	if err := disk.RemoveAll(c.path(objectsDir)); err != nil {
		return err
	}
	if err := os.MkdirAll(c.path(packsDir), 0o755); err != nil {
		return err
	}
	return c.advanceRepository(ctx, next, tree.Creation(head), blobs)
}

// stillHas notices a pack that is lost or cut short, or that a failed move has left.
func (c *Checkout) stillHas(p packs) bool {
	files, err := tree.ReadFolder(c.path(packsDir), "")
	for _, f := range files {
		p.Bytes -= f.Stamp.Size
	}
	return err == nil && len(files) == 2*p.Count && p.Bytes == 0
}

// trackedFiles returns the files of head that git accepts, in its order.
func trackedFiles(head tree.Records) []gitformat.File {
	paths := make([]string, 0, len(head))
	for path, r := range head {
		if !tree.GitRefuses(manifest.Entry{Path: path, After: r.File}) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	files := make([]gitformat.File, len(paths))
	for i, path := range paths {
		r := head[path]
		files[i] = gitformat.File{Path: path, Mode: tree.GitModes[r.File.Kind], ID: r.Object, Stat: gitformat.Stat{
			Ctime: r.Stamp.Ctime,
			Mtime: r.Stamp.Mtime,
			Size:  r.Stamp.Size,
			Inode: r.Stamp.Inode,
			User:  r.Stamp.User,
			Group: r.Stamp.Group,
		}}
	}
	return files
}

func (c *Checkout) advanceRepository(
	ctx context.Context, next *checkoutState, changes manifest.Changeset, blobs blob.Source,
) error {
	files := trackedFiles(next.Head)
	if len(changes) == 0 && next.Packs.Count > 0 {
		return c.installRepository(ctx, next, files, gitformat.Trees(files))
	}
	trees, err := c.addPack(ctx, next, files, changes, blobs)
	if err != nil {
		return err
	}
	return c.installRepository(ctx, next, files, trees)
}

// addPack stores the objects that changes bring, and notes their names in files
// and in next. It returns all the trees.
func (c *Checkout) addPack(
	ctx context.Context, next *checkoutState, files []gitformat.File, changes manifest.Changeset, blobs blob.Source,
) ([]gitformat.Tree, error) {
	pack, err := gitformat.CreatePack(fmt.Sprintf("%s/pack-%d", c.path(packsDir), next.Packs.Count))
	if err != nil {
		return nil, err
	}
	defer pack.Close()
	changed := map[string]bool{"": true}
	for _, e := range changes {
		changed[e.Path] = true
		tree.AddParents(changed, e.Path)
	}
	contents := map[digest.Digest]gitformat.ID{}
	for i, f := range files {
		if !changed[f.Path] {
			continue
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		r := next.Head[f.Path]
		if _, ok := contents[r.File.Digest]; !ok {
			contents[r.File.Digest], err = pack.Add(gitformat.BlobKind, r.File.Size, func(w io.Writer) error {
				return tree.CopyBlob(w, r.File, blobs)
			})
			if err != nil {
				return nil, fmt.Errorf("read %s: %w", manifest.Quote(f.Path), err)
			}
		}
		r.Object = contents[r.File.Digest]
		files[i].ID = r.Object
		next.Head[f.Path] = r
	}
	trees, stored := gitformat.Trees(files), map[gitformat.ID]bool{}
	for _, t := range trees {
		if changed[t.Path] && !stored[t.ID] {
			stored[t.ID] = true
			if _, err := pack.AddBytes(gitformat.TreeKind, t.Content); err != nil {
				return nil, err
			}
		}
	}
	if _, err := pack.AddBytes(gitformat.CommitKind, commitOf(trees[0].ID)); err != nil {
		return nil, err
	}
	size, err := pack.Finish()
	next.Packs = packs{next.Packs.Count + 1, next.Packs.Bytes + size}
	return trees, err
}

func (c *Checkout) installRepository(
	ctx context.Context, state *checkoutState, files []gitformat.File, trees []gitformat.Tree,
) error {
	gitDir := c.Dir() + "/.git"
	err := resetFolder(ctx, gitDir, map[string]string{
		"HEAD":                    tree.OnMainBranch,
		"config":                  attemptConfig,
		"info/attributes":         rawAttributes,
		"info/exclude":            state.excludes(),
		"objects/info/alternates": "../../../" + objectsDir + "\n",
		tree.MainBranch:           fmt.Sprintf("%x\n", gitformat.CommitKind.ID(commitOf(trees[0].ID))),
	})
	if err != nil {
		return err
	}
	// The index comes last and is always new, because git trusts the stamps that
	// are older than it.
	index := c.Dir() + "/" + indexFile
	if err := os.WriteFile(index, gitformat.Index(files, trees), 0o644); err != nil {
		return err
	}
	c.index, err = tree.Lstat(index)
	return err
}

// excludes are the rules by which the attempt's git ignores files, beside the tree's own.
func (s *checkoutState) excludes() string {
	rules := s.IgnoreRules
	for _, entry := range s.Keep {
		if !strings.Contains(entry, "\n") {
			rules += "/" + entry + "\n"
		}
	}
	return rules
}

// resetFolder makes dir hold exactly the given texts, by path. Reading those that
// are right already costs far less than making them again.
func resetFolder(ctx context.Context, dir string, texts map[string]string) error {
	blobs := blob.Memory{}
	var files manifest.Changeset
	for path, text := range texts {
		ref := blobs.Add([]byte(text))
		files = append(files,
			manifest.Entry{Path: path, After: manifest.File{Kind: tree.Regular, Digest: ref.Digest, Size: ref.Size}})
	}
	m := mover{root: dir, head: new(manifest.Manifest)}
	if err := m.head.Apply(files); err != nil {
		return err
	}
	_, err := m.move(ctx, blobs)
	return err
}
