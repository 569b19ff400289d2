package workspace

import (
	"context"
	"path/filepath"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/checkout"
	"github.com/heddle-run/heddle/runner/internal/launch"
)

// plain is what the two modes without a head have in common: nothing is collected.
type plain struct{ dir string }

func (p *plain) Reenter(_ context.Context, dir string) (Folder, error) {
	p.dir = dir
	return p.folder(), nil
}

func (p *plain) folder() Folder { return Folder{Paths: launch.Paths{Dir: p.dir}} }

func (*plain) UnusableCheckpoint(context.Context) (string, error) { return "", nil }
func (*plain) Collect(context.Context) (Change, error)            { return Change{}, nil }
func (*plain) Disown(context.Context) error                       { return nil }
func (*plain) Before(string) manifest.File                        { return manifest.File{} }
func (*plain) Close(bool) error                                   { return nil }

// empty is a new folder for each attempt.
type empty struct {
	plain
	artifacts scope.Scope
	newDir    func() (string, error)
}

func (e *empty) Enter(context.Context) (_ Folder, err error) {
	e.dir, err = e.newDir()
	return e.folder(), err
}

func (e *empty) SetUp(_ context.Context, run func() error) error { return run() }

func (e *empty) Stage() (bool, error) {
	return false, checkout.RemoveArtifacts(e.dir, e.artifacts, new(manifest.Manifest))
}

// direct is the user's own folder, in which several attempts may work at once.
type direct struct {
	plain
	spec   *heddlev1.Workspace
	shared *sync.Map
}

func (d *direct) Enter(context.Context) (_ Folder, err error) {
	d.dir, err = filepath.EvalSymlinks(d.spec.GetPath())
	return d.folder(), err
}

// SetUp runs one setup at a time, since they would all write the same files.
func (d *direct) SetUp(ctx context.Context, run func() error) error {
	entry, _ := d.shared.LoadOrStore(d.dir, &sharedSetup{lock: semaphore.NewWeighted(1)})
	shared := entry.(*sharedSetup)
	if shared.lock.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer shared.lock.Release(1)
	return setUpUnlessCached(d.dir, d.spec, shared, run)
}

// Stage removes nothing, because these files are the user's only copy.
func (*direct) Stage() (bool, error) { return false, nil }

// sharedSetup is the setupRecord of a direct workspace.
type sharedSetup struct {
	lock  *semaphore.Weighted
	stamp string
}

func (s *sharedSetup) Setup() string { return s.stamp }

func (s *sharedSetup) SetSetup(stamp string) error {
	s.stamp = stamp
	return nil
}
