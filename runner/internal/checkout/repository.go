package checkout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/tree"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/checkout/internal/gitformat"
)

// The repository that an attempt sees is reset at every move. It borrows its
// objects from the user's history, and from a folder beside the tree, which gains a
// pack for each new head with what the history lacks.

// One pack replaces them all when there are maxPacks, or when they hold twice the
// head and sparePackBytes more, as they soon do if a large file keeps changing.
const (
	maxPacks       = 128
	sparePackBytes = 8 << 20
)

// rawAttributes overrule the tree's own where there is no history, because the commit
// then holds the files exactly as they lie.
const rawAttributes = "* -text !eol !filter !ident !working-tree-encoding\n"

const attemptConfig = `[core]
	bare = false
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

// packs sums up the packs of a checkout's own. The zero value means none.
type packs struct {
	Count int
	Bytes int64
	// Source tells the snapshots apart whose objects must not meet.
	Source digest.Digest
	Hash   gitformat.Hash
}

// sourceOf gives each history its own packs, in which only the files that differ from it lie.
func sourceOf(snap *heddlev1.Snapshot) digest.Digest {
	if snap.GetHistory() == nil {
		return digest.Of([]byte(snap.GetBaseCommit()))
	}
	return digest.Of(fmt.Append(nil, snap.GetBaseCommit(), snap.GetTreeSha256(), snap.GetHistory().GetRepositorySha256()))
}

func (p packs) mayGrow(head tree.Records) bool {
	const overhead = 128 // Each file's share of the trees and the pack's index.
	limit := int64(sparePackBytes)
	for path, r := range head {
		limit += 2 * (r.File.Size + int64(len(path)) + overhead)
	}
	return p.Count > 0 && p.Count < maxPacks && p.Bytes < limit
}

// repository makes the tree a git repository, for one move.
type repository struct {
	alignment
	source digest.Digest
	blobs  blob.Source
	// root holds the tree, and ownObjects what its repository borrows beside the history.
	root, ownObjects string
	// gitApart is Checkout.gitApart.
	gitApart func(context.Context, map[string]string) (tree.Git, error)
}

// provideRepository has r make the repository, and completes next.
func (c *Checkout) provideRepository(ctx context.Context, next *checkoutState, r repository) (err error) {
	if r.canBuildOn(next.Packs) {
		c.index, err = r.advance(ctx, next)
		if err == nil || ctx.Err() != nil || errors.Is(err, blob.ErrDamaged) {
			return err
		}
		// Whatever has damaged the packs, a new one mends them.
	}
	if err := c.forget(); err != nil {
		return err
	}
	if err := r.dropPacks(next); err != nil {
		return err
	}
	c.index, err = r.advance(ctx, next)
	return err
}

func (r repository) packsDir() string { return r.ownObjects + "/pack" }

// canBuildOn also notices a pack that is lost or cut short, or that a failed move has left.
func (r repository) canBuildOn(p packs) bool {
	if p.Source != r.source || !p.mayGrow(r.head) {
		return false
	}
	files, err := tree.ReadFolder(r.packsDir(), "")
	for _, f := range files {
		p.Bytes -= f.Stamp.Size
	}
	return err == nil && len(files) == 2*p.Count && p.Bytes == 0
}

func (r repository) dropPacks(next *checkoutState) error {
	next.Packs = packs{Source: r.source, Hash: r.hash}
	next.Derived = nil
	next.Normal = normalForms{}
	if err := disk.RemoveAll(r.ownObjects); err != nil {
		return err
	}
	return os.MkdirAll(r.packsDir(), 0o755)
}

// advance packs what the head needs, resets .git to it, and returns the stamp of its index.
func (r repository) advance(ctx context.Context, next *checkoutState) (index tree.Stamp, err error) {
	pack := &lazyPack{hash: r.hash, name: fmt.Sprintf("%s/pack-%d", r.packsDir(), next.Packs.Count)}
	defer pack.close()
	files := trackedFiles(next)
	if err := r.addFiles(ctx, pack, files, next.Packs.Count == 0); err != nil {
		return index, err
	}
	if r.commit != "" {
		if next.Normal, err = r.normalize(ctx, next.Normal, files); err != nil {
			return index, err
		}
	}
	files, swaps := r.align(files)
	trees := r.hash.Trees(files)
	commit, content := r.commitOf(trees[0].ID)
	if next.Derived, err = pack.addDerived(next.Derived, trees, content); err != nil {
		return index, err
	}
	if err := pack.finish(&next.Packs); err != nil {
		return index, err
	}
	texts := r.gitFiles(commit)
	texts["info/exclude"] = next.excludes()
	addSwaps(texts, r.hash, swaps)
	return r.install(ctx, texts, r.hash.Index(files, trees))
}

// addFiles names the objects of files, there and in the head, and packs those that the
// user's commit lacks. Unless all is set, one that has a name is in a pack already.
func (r repository) addFiles(ctx context.Context, pack *lazyPack, files []gitformat.File, all bool) (err error) {
	packed := map[digest.Digest]gitformat.ID{}
	for i, f := range files {
		if f.ID != (gitformat.ID{}) && (!all || f.ID == r.files[f.Path].ID) {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		record := r.head[f.Path]
		if record.Object, err = r.addFile(pack, f.Path, record.File, packed); err != nil {
			return fmt.Errorf("read %s: %w", manifest.Quote(f.Path), err)
		}
		files[i].ID = record.Object
		r.head[f.Path] = record
	}
	return nil
}

func (r repository) addFile(
	pack *lazyPack, path string, f manifest.File, packed map[digest.Digest]gitformat.ID,
) (id gitformat.ID, err error) {
	if id, ok := packed[f.Digest]; ok {
		return id, nil
	}
	if committed, ok := r.files[path]; ok {
		if id, err := r.names.of(r.hash, f, r.blobs); err != nil || id == committed.ID {
			return id, err
		}
	}
	write := func(w io.Writer) error { return tree.CopyBlob(w, f, r.blobs) }
	packed[f.Digest], err = pack.add(gitformat.BlobKind, f.Size, write)
	return packed[f.Digest], err
}

// gitFiles returns the files of .git, by path, for a checkout of commit.
func (r repository) gitFiles(commit string) map[string]string {
	texts := r.refFiles(commit)
	texts["config"] = r.hash.Config() + r.userConfig() + attemptConfig
	texts["info/attributes"] = rawAttributes
	alternates := r.ownObjects + "\n"
	if r.objects != "" {
		alternates += r.objects + "\n"
	}
	texts["objects/info/alternates"] = alternates
	if r.commit != "" {
		r.addConversions(texts, r.root+"/.git")
	}
	return texts
}

func (r repository) install(ctx context.Context, texts map[string]string, index []byte) (tree.Stamp, error) {
	gitDir := r.root + "/.git"
	if err := resetFolder(ctx, gitDir, texts); err != nil {
		return tree.Stamp{}, err
	}
	// git wants this folder, with or without anything in it.
	if err := os.MkdirAll(gitDir+"/refs", 0o755); err != nil {
		return tree.Stamp{}, err
	}
	// The index comes last and is always new, because git trusts the stamps that
	// are older than it.
	if err := os.WriteFile(r.root+"/"+indexFile, index, 0o644); err != nil {
		return tree.Stamp{}, err
	}
	return tree.Lstat(r.root + "/" + indexFile)
}

// lazyPack is a pack that is made only if it gets an object.
type lazyPack struct {
	hash gitformat.Hash
	name string
	pack *gitformat.Pack
}

func (p *lazyPack) add(kind gitformat.Kind, size int64, write func(io.Writer) error) (_ gitformat.ID, err error) {
	if p.pack == nil {
		if p.pack, err = p.hash.CreatePack(p.name); err != nil {
			return gitformat.ID{}, err
		}
	}
	return p.pack.Add(kind, size, write)
}

// addDerived adds trees and a commit, if there is one, unless earlier packs have them.
// It returns their names, joined as stored is.
func (p *lazyPack) addDerived(stored []byte, trees []gitformat.Tree, commit []byte) (names []byte, err error) {
	known := make(map[gitformat.ID]bool, len(trees))
	for name := range slices.Chunk(stored, len(gitformat.ID{})) {
		known[gitformat.ID(name)] = true
	}
	add := func(kind gitformat.Kind, id gitformat.ID, content []byte) {
		names = append(names, id[:]...)
		if err != nil || known[id] {
			return
		}
		known[id] = true
		_, err = p.add(kind, int64(len(content)), func(w io.Writer) error {
			_, err := w.Write(content)
			return err
		})
	}
	for _, t := range trees {
		add(gitformat.TreeKind, t.ID, t.Content)
	}
	if commit != nil {
		add(gitformat.CommitKind, p.hash.ID(gitformat.CommitKind, commit), commit)
	}
	return names, err
}

// finish completes the pack, if there is one, and counts it in all.
func (p *lazyPack) finish(all *packs) error {
	if p.pack == nil {
		return nil
	}
	size, err := p.pack.Finish()
	all.Count++
	all.Bytes += size
	return err
}

func (p *lazyPack) close() {
	if p.pack != nil {
		_ = p.pack.Close() // finish has flushed it, or it is of no use.
	}
}

// excludes are the rules by which the attempt's git ignores files, beside the tree's own.
func (s *checkoutState) excludes() string {
	entries := slices.Clone(s.Keep)
	for _, path := range slices.Sorted(maps.Keys(s.Included)) {
		entries = append(entries, scope.Escape(path))
	}
	var rules strings.Builder
	rules.WriteString(s.IgnoreRules)
	for _, entry := range entries {
		if !strings.Contains(entry, "\n") {
			rules.WriteString("/" + entry + "\n")
		}
	}
	return rules.String()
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
	return m.move(ctx, blobs)
}
