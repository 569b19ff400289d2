package checkout

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/dev/treetest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/project"
)

func TestMain(m *testing.M) { treetest.Main(m) }

type (
	tester   = treetest.Tester
	contents = treetest.Contents
)

const (
	sample        = treetest.Sample
	withSubmodule = treetest.WithSubmodule
)

var (
	check      = treetest.Check
	wantError  = treetest.WantError
	wantPaths  = treetest.WantPaths
	newDir     = treetest.NewDir
	sh         = treetest.Sh
	wantOutput = treetest.WantOutput
	readTree   = treetest.ReadTree
	wantTree   = treetest.WantTree
	writeTree  = treetest.WriteTree
)

var background = context.Background()

var everything = CollectOptions{Writes: scope.Scope{"."}, Authored: scope.Scope{"."}}

// trip is a submitted workspace and one slot.
type trip struct {
	t          tester
	dir        string
	packed     *project.Packed
	store      *blob.Store
	base, head *manifest.Manifest
	origin     *Origin
	landings   []manifest.Changeset
	slot       *Checkout
}

func submit(t tester, dir string) *trip {
	t.Helper()
	return submitWith(t, dir, project.PackOptions{History: new(project.HistoryOptions)})
}

func submitWith(t tester, dir string, opts project.PackOptions) *trip {
	t.Helper()
	r := &trip{t: t, dir: dir}
	home := newDir(t, "")
	var err error
	r.store, err = blob.Open(home + "/blobs")
	check(t, err)
	t.Cleanup(func() { _ = r.store.Close() })
	r.slot, err = Open(home + "/slot")
	check(t, err)
	r.resubmit(opts)
	return r
}

// resubmit starts a new run on the same store and slot, and returns the bytes that it sent.
func (r *trip) resubmit(opts project.PackOptions) (sent int64) {
	t := r.t
	t.Helper()
	var err error
	r.packed, err = project.Pack(background, r.dir, opts)
	check(t, err)
	t.Cleanup(r.packed.Close)
	batch := r.store.NewBatch()
	for _, ref := range r.packed.Refs {
		if r.store.Has(ref.Digest) {
			continue
		}
		sent += ref.Size
		content, err := r.packed.Open(ref.Digest)
		check(t, err)
		_, err = batch.Add(content)
		check(t, errors.Join(err, content.Close()))
	}
	check(t, batch.Commit())
	root, err := digest.Parse(r.packed.Snapshot.GetTreeSha256())
	check(t, err)
	r.base, err = manifest.Load(root, blob.ReadEach(r.store, manifest.MaxTreeBytes))
	check(t, err)
	r.startOver()
	r.packed.Sent()
	r.origin, err = LoadOrigin(background, r.packed.Snapshot, r.base, r.store)
	check(t, err)
	return sent
}

func (r *trip) move(keep ...string) {
	r.t.Helper()
	options := MoveOptions{Keep: keep, Origin: r.origin, Landings: r.landings}
	check(r.t, r.slot.Move(background, r.packed.Snapshot, r.head, r.store, options))
	check(r.t, r.slot.Begin())
}

func (r *trip) restart() {
	r.t.Helper()
	var err error
	r.slot, err = Open(r.slot.dir)
	check(r.t, err)
}

func (r *trip) run(script string) string {
	r.t.Helper()
	return sh(r.t, r.slot.Dir(), script)
}

func (r *trip) collect(opts CollectOptions) Collected {
	r.t.Helper()
	batch := r.store.NewBatch()
	collected, err := r.slot.Collect(background, r.store, batch, opts)
	check(r.t, err)
	check(r.t, batch.Commit())
	return collected
}

// task runs script at the head and lands its change.
func (r *trip) task(script string) manifest.Changeset {
	r.t.Helper()
	r.move()
	r.run(script)
	changes := r.collect(everything).Inside
	check(r.t, r.head.Check(changes, everything.Writes))
	r.land(changes)
	return changes
}

// startOver takes back all that has landed.
func (r *trip) startOver() {
	r.head = r.base.Clone()
	r.landings = nil
}

func (r *trip) land(changes manifest.Changeset) {
	r.t.Helper()
	check(r.t, r.head.Apply(changes))
	r.landings = append(r.landings, changes)
}

func (r *trip) apply(net manifest.Changeset) ([]string, error) {
	applied, err := project.Apply(background, r.dir, net, nil, r.store)
	return applied.Paths, err
}

func (r *trip) branch(name string, changes ...manifest.Changeset) (string, error) {
	var commits []project.Commit
	for i, c := range changes {
		commits = append(commits, project.Commit{Message: fmt.Sprint("task ", i+1), Changes: c})
	}
	made, err := project.Branch(background, r.dir, name, r.packed.Snapshot, r.base, commits, r.store)
	return made.Tip, err
}
