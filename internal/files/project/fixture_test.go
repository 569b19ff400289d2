package project

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/dev/treetest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/tree"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestMain(m *testing.M) { treetest.Main(m) }

type tester = treetest.Tester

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
)

var background = context.Background()

// trip is a submitted workspace and the head of its run.
type trip struct {
	t          tester
	dir        string
	packed     *Packed
	store      *blob.Store
	base, head *manifest.Manifest
	// work is the folder of the last task.
	work string
}

func submit(t tester, dir string) *trip {
	t.Helper()
	r := &trip{t: t, dir: dir}
	var err error
	r.packed, err = Pack(background, dir, PackOptions{})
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
	return r
}

func (r *trip) paths() []string { return tree.Creation(r.base).Paths() }

func (r *trip) apply(net manifest.Changeset) ([]string, error) {
	applied, err := Apply(background, r.dir, net, nil, r.store)
	return applied.Paths, err
}

func (r *trip) branch(name string, changes ...manifest.Changeset) (string, error) {
	var commits []Commit
	for i, c := range changes {
		commits = append(commits, Commit{Message: fmt.Sprint("task ", i+1), Changes: c})
	}
	made, err := Branch(background, r.dir, name, r.packed.Snapshot, r.base, commits, r.store)
	return made.Tip, err
}

// task runs script on a copy of the head, and lands all that it changes.
func (r *trip) task(script string) manifest.Changeset {
	r.t.Helper()
	r.work = newDir(r.t, "")
	check(r.t, Export(r.work, r.head, nil, r.store))
	sh(r.t, r.work, script)
	kinds := map[byte]heddlev1.FileKind{'f': tree.Regular, 'x': tree.Executable, 'l': tree.Symlink}
	files, batch := readTree(r.t, r.work), r.store.NewBatch()
	var changes manifest.Changeset
	for path, content := range files {
		ref, err := batch.Add(strings.NewReader(content[1:]))
		check(r.t, err)
		after := manifest.File{Kind: kinds[content[0]], Digest: ref.Digest, Size: ref.Size}
		if before := r.head.Get(path); after != before {
			changes = append(changes, manifest.Entry{Path: path, Before: before, After: after})
		}
	}
	for path, before := range r.head.All() {
		if files[path] == "" {
			changes = append(changes, manifest.Entry{Path: path, Before: before})
		}
	}
	changes.Sort()
	check(r.t, batch.Commit())
	check(r.t, r.head.Apply(changes))
	return changes
}
