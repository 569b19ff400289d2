package checkout

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/tree"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// checkoutPerms are the same on every runner, whatever its umask.
var checkoutPerms = map[heddlev1.FileKind]uint32{tree.Regular: 0o644, tree.Executable: 0o755, tree.Directory: 0o755}

// MoveOptions adjust Move.
type MoveOptions struct {
	// Keep covers the cache paths, which survive unless a head has a file there.
	Keep scope.Scope
}

// Move makes the tree exactly head, touching only what differs, and a git
// repository with one commit that holds it. blobs must have the files of head
// and manifest.SnapshotBlobs.
func (c *Checkout) Move(
	ctx context.Context, snap *heddlev1.Snapshot, head *manifest.Manifest, blobs blob.Source, opts MoveOptions,
) error {
	if err := c.move(ctx, snap, head, blobs, opts); err != nil {
		return fmt.Errorf("prepare the checkout: %w", disk.Explain(err, c.dir))
	}
	return nil
}

func (c *Checkout) move(
	ctx context.Context, snap *heddlev1.Snapshot, head *manifest.Manifest, blobs blob.Source, opts MoveOptions,
) error {
	rules, err := tree.ReadText(blobs, snap.GetIgnoreSha256(), tree.MaxIgnoreBytes)
	if err != nil {
		return err
	}
	last := c.state
	next := checkoutState{Boot: bootID(), IgnoreRules: rules, Keep: opts.Keep}
	m := mover{
		root:         c.Dir(),
		head:         head,
		keep:         opts.Keep,
		last:         last.Head,
		stampsHold:   last.Boot == next.Boot,
		sparesGitDir: true,
	}
	if m.stampsHold {
		next.Packs = last.Packs
	}
	changes, err := m.move(ctx, blobs)
	if err != nil {
		return err
	}
	next.Head = m.found
	if err := c.provideRepository(ctx, &next, head, changes, blobs); err != nil {
		return err
	}
	dropUnsettled(next.Head)
	last = c.state // It may have been forgotten.
	if last.Packs == next.Packs && last.IgnoreRules == rules && slices.Equal(last.Keep, next.Keep) &&
		len(last.Marked)+len(last.Overlaid) == 0 && maps.Equal(last.Head, next.Head) {
		return nil
	}
	// ext4 starts to write a file to disk at once if it is renamed over another.
	if err := c.forget(); err != nil {
		return err
	}
	c.state = next
	return c.save()
}

// dropUnsettled is called just before a tree is handed to an attempt. Nobody
// else writes there, so until now each record has been true.
func dropUnsettled(rs tree.Records) {
	now := time.Now()
	for path, r := range rs {
		if r.Stamp.Exists() && !r.Stamp.SettledAt(now) {
			r.Stamp.Size = -1 // No file matches it now, but one that is moved can still be traced.
			rs[path] = r
		}
	}
}

// mover makes the files below root those of head.
type mover struct {
	root       string
	head       *manifest.Manifest
	keep       scope.Scope
	last       tree.Records
	stampsHold bool
	// sparesGitDir leaves a folder .git at the top as it is.
	sparesGitDir bool

	folders  map[string]bool // that head needs
	vacated  map[string]bool // folders with files that only the last head had
	searched []string        // folders that stay only if they hold cache paths
	found    tree.Records    // the files of head that are in place
}

// move returns the change from the last head.
func (m *mover) move(ctx context.Context, blobs blob.Source) (manifest.Changeset, error) {
	changes := m.survey()
	if err := m.clean(ctx); err != nil {
		return nil, err
	}
	return changes, m.fill(ctx, blobs)
}

func (m *mover) survey() (changes manifest.Changeset) {
	m.folders = map[string]bool{}
	m.vacated = map[string]bool{}
	shared := 0
	for path, f := range m.head.All() {
		tree.AddParents(m.folders, path)
		last, ok := m.last[path]
		if ok {
			shared++
		}
		if last.File != f {
			changes = append(changes, manifest.Entry{Path: path, After: f})
		}
	}
	if shared < len(m.last) {
		for path := range m.last {
			if !m.head.Get(path).Exists() {
				tree.AddParents(m.vacated, path)
				changes = append(changes, manifest.Entry{Path: path})
			}
		}
	}
	return changes
}

// clean removes all that is neither as head has it nor a cache.
func (m *mover) clean(ctx context.Context) error {
	if err := m.ensureRoot(); err != nil {
		return err
	}
	m.found = make(tree.Records, m.head.Len())
	err := tree.Walk(ctx, m.root, func(path string, st tree.Stamp) (bool, error) {
		if st.Kind() == tree.Directory {
			return m.cleanFolder(path, st)
		}
		if m.keepsFile(path, st) {
			return false, nil
		}
		return false, os.Remove(m.root + "/" + path)
	})
	for _, folder := range slices.Backward(m.searched) {
		_ = unix.Rmdir(m.root + "/" + folder) // It fails where a cache is left.
	}
	return err
}

func (m *mover) ensureRoot() error {
	st, err := tree.Lstat(m.root)
	if err != nil {
		return err
	}
	if st.Kind() == tree.Directory {
		return restorePerm(m.root, st)
	}
	if err := os.RemoveAll(m.root); err != nil {
		return err
	}
	return os.Mkdir(m.root, 0o755)
}

func hasCheckoutPerm(st tree.Stamp) bool {
	return st.Kind() == tree.Symlink || st.Perm() == checkoutPerms[st.Kind()]
}

func restorePerm(path string, st tree.Stamp) error {
	if hasCheckoutPerm(st) {
		return nil
	}
	return unix.Chmod(path, checkoutPerms[st.Kind()])
}

func (m *mover) cleanFolder(path string, st tree.Stamp) (descend bool, err error) {
	full := m.root + "/" + path
	switch {
	case m.folders[path]:
		return true, restorePerm(full, st)
	case path == ".git" && m.sparesGitDir:
		return false, nil
	case m.head.Get(path).Exists():
	case m.keep.Contains(path) && !m.vacated[path]:
		return false, nil
	case (m.keep.Contains(path) || m.keep.MayContainBelow(path)) && searchable(full, path):
		m.searched = append(m.searched, path)
		return true, restorePerm(full, st)
	}
	return false, disk.RemoveAll(full)
}

func (m *mover) keepsFile(path string, st tree.Stamp) bool {
	want := m.head.Get(path)
	last, inLastHead := m.last[path]
	if !want.Exists() {
		return st.IsFile() && !inLastHead && !m.folders[path] && m.keep.Contains(path)
	}
	if m.stampsHold && last.VouchesFor(st) {
		if last.File != want {
			return false
		}
	} else {
		// Through a hard link, the next attempt would write two files at once.
		if st.Kind() != want.Kind || st.Size != want.Size || !hasCheckoutPerm(st) || st.Links > 1 {
			return false
		}
		if have, err := tree.HashFile(m.root+"/"+path, st.Kind()); err != nil || have != want {
			return false
		}
	}
	m.found[path] = tree.Record{File: want, Stamp: st, Object: last.Object}
	return true
}

// fill writes the files of head that clean did not find.
func (m *mover) fill(ctx context.Context, blobs blob.Source) error {
	if len(m.found) == m.head.Len() {
		return nil
	}
	missing := make(manifest.Changeset, 0, m.head.Len()-len(m.found))
	for path, f := range m.head.All() {
		if _, ok := m.found[path]; !ok {
			missing = append(missing, manifest.Entry{Path: path, After: f})
		}
	}
	missing.Sort()
	if err := tree.CreateFiles(ctx, m.root, missing, blobs); err != nil {
		return err
	}
	for _, e := range missing {
		full := m.root + "/" + e.Path
		st, err := tree.Lstat(full)
		if err == nil && !hasCheckoutPerm(st) {
			if err = restorePerm(full, st); err == nil {
				st, err = tree.Lstat(full)
			}
		}
		if err != nil {
			return err
		}
		m.found[e.Path] = tree.Record{File: e.After, Stamp: st, Object: m.last[e.Path].Object}
	}
	return nil
}

// searchable reports whether the names in a folder can still be reached by path.
func searchable(full, path string) bool {
	return len(full) < unix.PathMax-maxNameBytes-1 && manifest.CheckPath(path) == nil
}

const maxNameBytes = 255
