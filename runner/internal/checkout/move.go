package checkout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/base/host"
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
	// Origin is the snapshot's, and Landings have led from there to the head. Without
	// them a checkout has no history, and its files no order in time.
	Origin   *Origin
	Landings []manifest.Changeset
	// Stale says that this time they do not.
	Stale bool
	// Spare survives in any case.
	Spare scope.Scope
}

func (o MoveOptions) surviving() scope.Scope {
	if o.Stale {
		return o.Spare
	}
	return slices.Concat(o.Keep, o.Spare)
}

// Move makes the tree exactly head, touching only what differs, and a git
// repository whose HEAD holds it. blobs must have the files of head
// and manifest.SnapshotBlobs.
func (c *Checkout) Move(
	ctx context.Context, snap *heddlev1.Snapshot, head *manifest.Manifest, blobs blob.Source, opts MoveOptions,
) error {
	defer c.rest()
	if err := c.recallWithRoom(ctx, max(c.state.Files, head.Len())); errors.Is(err, errNoHead) {
		c.state = checkoutState{}
	} else if err != nil {
		return err
	}
	blobs, done := blob.InBulk(blobs)
	defer done()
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
	if err := c.removeStrays(); err != nil {
		return err
	}
	origin := cmp.Or(opts.Origin, new(Origin))
	want, err := origin.layout(head, opts.Landings)
	if err != nil {
		return err
	}
	last := c.state
	next := checkoutState{Boot: host.BootID(), Included: want.included, IgnoreRules: rules, Keep: opts.Keep}
	m := mover{
		root:         c.Dir(),
		head:         want.files,
		private:      want.private,
		dated:        want.dated,
		keep:         opts.surviving(),
		last:         last.head,
		stampsHold:   last.Boot == next.Boot,
		sparesGitDir: true,
	}
	if m.stampsHold {
		next.Packs = last.Packs
		next.Derived = last.Derived
		next.Normal = last.Normal
	}
	if err := m.move(ctx, blobs); err != nil {
		return err
	}
	next.head = m.found
	next.Files = len(m.found)
	r := repository{
		alignment: alignment{
			history:     cmp.Or(origin.history, new(history)),
			head:        next.head,
			uncommitted: origin.uncommitted,
			landed:      want.landed,
		},
		source:     sourceOf(snap),
		blobs:      blobs,
		root:       c.Dir(),
		ownObjects: c.ObjectsDir(),
		gitApart:   c.gitApart,
	}
	forgetObjects(next.head, want.included, last.Packs.Hash != r.hash)
	if err := c.provideRepository(ctx, &next, r); err != nil {
		return err
	}
	dropUnsettled(next.head)
	last = c.state // It may have been forgotten.
	if last.Packs == next.Packs && last.IgnoreRules == rules && slices.Equal(last.Keep, next.Keep) &&
		len(last.Marked)+len(last.Overlaid) == 0 && maps.Equal(last.head, next.head) &&
		maps.Equal(last.Included, next.Included) {
		return nil
	}
	// ext4 starts to write a file to disk at once if it is renamed over another.
	if err := c.forget(); err != nil {
		return err
	}
	if err := tree.SaveRecords(c.path(headFile), next.head); err != nil {
		return err
	}
	c.state = next
	return c.save()
}

// removeStrays removes what an attempt has left beside the tree, as `git worktree add ../old` does.
func (c *Checkout) removeStrays() error {
	strays, err := os.ReadDir(c.dir)
	strays = slices.DeleteFunc(strays, func(e os.DirEntry) bool { return slices.Contains(ownNames, e.Name()) })
	if err != nil || len(strays) == 0 {
		return err
	}
	// Setup may have made them, so it has to run again.
	outdated := c.made
	outdated.Inputs = ""
	if err := c.SetMade(outdated); err != nil {
		return err
	}
	for _, stray := range strays {
		if err := disk.RemoveAll(c.path(stray.Name())); err != nil {
			return err
		}
	}
	return nil
}

// forgetObjects drops git's names for the included files, which no pack holds, or for all.
func forgetObjects(head tree.Records, included map[string]bool, all bool) {
	paths := maps.Keys(included)
	if all {
		paths = maps.Keys(head)
	}
	for path := range paths {
		head[path] = tree.Record{File: head[path].File, Stamp: head[path].Stamp}
	}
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
	private    map[string]bool // the files of head that only their owner may read
	dated      []datedFile
	keep       scope.Scope
	last       tree.Records
	stampsHold bool
	// sparesGitDir leaves a folder .git at the top as it is.
	sparesGitDir bool

	folders  map[string]bool  // that head needs
	vacated  map[string]bool  // folders with files that only the last head had
	searched []string         // folders that stay only if they hold cache paths
	found    tree.Records     // the files of head that are in place
	due      map[string]int64 // the times for those that are not
}

func (m *mover) move(ctx context.Context, blobs blob.Source) error {
	m.survey()
	if err := m.clean(ctx); err != nil {
		return err
	}
	latest, err := m.keepOrder(ctx)
	if err == nil {
		err = m.fill(ctx, blobs)
	}
	tree.AwaitFileClock(latest) // What the task writes must be newer still.
	return err
}

func (m *mover) survey() {
	m.folders = map[string]bool{}
	m.vacated = map[string]bool{}
	for path := range m.head.All() {
		tree.AddParents(m.folders, path)
	}
	if len(m.keep) == 0 {
		return // Only in a cache does it matter which files were the last head's.
	}
	for path := range m.last {
		if !m.head.Get(path).Exists() {
			tree.AddParents(m.vacated, path)
		}
	}
}

// record notes a file that is in place, with its object if the last head had the same.
func (m *mover) record(path string, f manifest.File, st tree.Stamp, last tree.Record) {
	r := tree.Record{File: f, Stamp: st}
	if last.File == f {
		r.Object = last.Object
	}
	m.found[path] = r
}

// perm returns the permissions that a file of head is to have.
func (m *mover) perm(path string, kind heddlev1.FileKind) uint32 {
	if m.private[path] {
		return checkoutPerms[kind] &^ tree.OthersPerm
	}
	return checkoutPerms[kind]
}

func (m *mover) hasPerm(path string, st tree.Stamp) bool {
	return st.Kind() == tree.Symlink || st.Perm() == m.perm(path, st.Kind())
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

func restorePerm(path string, st tree.Stamp) error {
	if st.Perm() == checkoutPerms[st.Kind()] {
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
	if !m.hasPerm(path, st) {
		return false
	}
	if m.stampsHold && last.VouchesFor(st) {
		if last.File != want {
			return false
		}
	} else {
		// Through a hard link, the next attempt would write two files at once.
		if st.Kind() != want.Kind || st.Size != want.Size || st.Links > 1 {
			return false
		}
		if have, err := tree.HashFile(m.root+"/"+path, st.Kind()); err != nil || have != want {
			return false
		}
	}
	m.record(path, want, st, last)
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
	stamps := make([]tree.Stamp, len(missing))
	err := tree.CreateEach(ctx, m.root, missing, blobs, func(i int, in tree.Folder, name string) (err error) {
		stamps[i], err = m.finish(missing[i].Path, in, name)
		return err
	})
	for i, e := range missing {
		m.record(e.Path, e.After, stamps[i], m.last[e.Path])
	}
	return err
}

// finish gives a new file its time and its permissions.
func (m *mover) finish(path string, in tree.Folder, name string) (tree.Stamp, error) {
	if at, isDated := m.due[path]; isDated {
		if err := in.SetTime(name, at); err != nil {
			return tree.Stamp{}, err
		}
	}
	st, err := in.Lstat(name)
	if err != nil || m.hasPerm(path, st) {
		return st, err
	}
	if err := unix.Chmod(m.root+"/"+path, m.perm(path, st.Kind())); err != nil {
		return st, err
	}
	return in.Lstat(name)
}

// searchable reports whether the names in a folder can still be reached by path.
func searchable(full, path string) bool {
	return reachable(full) && manifest.CheckPath(path) == nil
}

func reachable(full string) bool { return len(full) < unix.PathMax-maxNameBytes-1 }

const maxNameBytes = 255
