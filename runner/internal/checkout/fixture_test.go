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

var everything = CollectOptions{Writes: scope.Scope{"."}}

// trip is a submitted workspace and one slot.
type trip struct {
	t          tester
	dir        string
	packed     *project.Packed
	store      *blob.Store
	base, head *manifest.Manifest
	slot       *Checkout
}

func submit(t tester, dir string) *trip {
	t.Helper()
	r := &trip{t: t, dir: dir}
	var err error
	r.packed, err = project.Pack(background, dir, project.PackOptions{})
	check(t, err)
	home := newDir(t, "")
	r.store, err = blob.Open(home + "/blobs")
	check(t, err)
	t.Cleanup(func() { _ = r.store.Close() })
	batch := r.store.NewBatch()
	for _, ref := range r.packed.Refs {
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
	r.head = r.base.Clone()
	r.slot, err = Open(home + "/slot")
	check(t, err)
	return r
}

func (r *trip) move(keep ...string) {
	r.t.Helper()
	check(r.t, r.slot.Move(background, r.packed.Snapshot, r.head, r.store, MoveOptions{Keep: keep}))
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
	check(r.t, r.head.Apply(changes))
	return changes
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
	return project.Branch(background, r.dir, name, r.packed.Snapshot, r.base, commits, r.store)
}
