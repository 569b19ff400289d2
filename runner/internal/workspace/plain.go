package workspace

import (
	"context"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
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
func (*plain) Before(string) manifest.File                        { return manifest.File{} }
func (*plain) Readlink() scope.Readlink                           { return nil }
func (*plain) Close(Ending) error                                 { return nil }

func (*plain) Check(_ context.Context, _ Setup, run func() error) (Checked, error) {
	return Checked{}, run()
}

// empty is a new folder for each attempt.
type empty struct {
	plain
	source source
	newDir func() (string, error)
	inputs manifest.Changeset
}

func (e *empty) Enter(ctx context.Context) (_ Folder, err error) {
	if e.dir, err = e.newDir(); err == nil {
		e.inputs, err = fetchInputs(ctx, e.source)
	}
	return e.folder(), err
}

func (e *empty) SetUp(_ context.Context, setup Setup) error {
	if e.source.lease.GetWorkspace().GetSetup() == "" {
		return nil
	}
	return setup.Run()
}

func (e *empty) Stage(ctx context.Context) (bool, error) {
	if err := checkout.RemoveArtifacts(e.dir, e.source.lease.GetTask().GetArtifacts(), new(manifest.Manifest)); err != nil {
		return false, err
	}
	return false, checkout.PlaceInputs(ctx, e.dir, e.inputs, e.source.blobs)
}
