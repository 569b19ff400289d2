// Package inplace owns a runner's part of a task that a harness does in place: all
// that comes before the harness's work, and all that comes after. The workspace's
// setup and the task's verify get this process's environment, and are supervised,
// so the program must have called runner.Init.
//
// It is for the heddle command alone, and is no part of the API. It stands here
// because it is made of the runner's internal packages.
package inplace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"

	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/internal/agent/inventory"
	"github.com/heddle-run/heddle/internal/agent/keys"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/base/mask"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/agent"
	"github.com/heddle-run/heddle/runner/internal/attempt"
	"github.com/heddle-run/heddle/runner/internal/pool"
	"github.com/heddle-run/heddle/runner/internal/producers"
	"github.com/heddle-run/heddle/runner/internal/spool"
)

// Link is what the user's side lends to an attempt.
type Link struct {
	Controller grpc.ClientConnInterface
	// Keys are the user's saved model keys, which must not leave this host.
	Keys keys.Dir
}

// Brief is what a harness starts from.
type Brief = attempt.Brief

// Prepare checks the workspace of a lease from TakeTask out, and sets it up. folder
// is for this lease alone, and the caller removes it afterwards.
func Prepare(ctx context.Context, via Link, lease *heddlev1.Lease, folder string) (b Brief, err error) {
	err = withHost(via, folder, func(h *attempt.Host) (err error) {
		b, err = h.Prepare(ctx, lease)
		if b.Failed != nil {
			b.Failed, err = h.Uploader().Upload(ctx, b.Failed)
		}
		return err
	})
	return b, err
}

// Work is what a harness says of the task that it has done.
type Work struct {
	// Dir is the folder that Prepare gave it.
	Dir    string
	Answer string
	// Verdict is a gate's. On any other task, a failing one gives up.
	Verdict heddlev1.Verdict
	// Model is the one that really ran, if the harness knows.
	Model string
}

// Deliver collects the change, runs verify, uploads the outputs, and returns the
// result for FinishTask. An error, such as an edit outside the scope or a failing
// verify, leaves the folder to be put right and delivered again.
func Deliver(
	ctx context.Context, via Link, lease *heddlev1.Lease, folder string, work Work,
) (result *heddlev1.AttemptResult, err error) {
	err = withHost(via, folder, func(h *attempt.Host) (err error) {
		report := agent.Report{Answer: work.Answer, Verdict: work.Verdict, Model: work.Model}
		if result, err = h.Deliver(ctx, lease, work.Dir, report); err == nil {
			result, err = h.Uploader().Upload(ctx, result)
		}
		return err
	})
	return result, err
}

// savedKeys passes over what it cannot read, as a harness of the same user must.
func savedKeys(dir keys.Dir) (secrets []mask.Secret) {
	entries, _ := os.ReadDir(string(dir))
	for _, entry := range entries {
		if key, err := dir.Lookup(entry.Name()); err == nil {
			secrets = append(secrets, mask.Secret{Name: entry.Name(), Value: key})
		}
	}
	return secrets
}

func withHost(via Link, dir string, use func(*attempt.Host) error) error {
	env, err := environ.Policy{Inherit: true}.Apply(os.Environ())
	if err != nil {
		return err
	}
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return err
	}
	unlock, err := lockLease(dir)
	if err != nil {
		return err
	}
	defer unlock()
	h := attempt.NewHost(dir, env, inventory.New(inventory.Search{Getenv: os.Getenv}), hclog.NewNullLogger())
	h.Name = host.Name()
	h.Controller = via.Controller
	h.Roster = producers.New("", env.Secrets.Named(savedKeys(via.Keys)...))
	if h.Spool, err = spool.Open(dir); err != nil {
		return err
	}
	defer h.Spool.Close()
	if h.Blobs, err = pool.OpenBlobs(dir, dir, nil); err != nil {
		return err
	}
	defer h.Blobs.Close()
	return use(h)
}

// lockLease keeps two commands from working on one lease's folder at once.
func lockLease(dir string) (unlock func(), err error) {
	lock := flock.New(filepath.Join(dir, "busy"))
	if locked, err := lock.TryLock(); err != nil {
		return nil, fmt.Errorf("lock the lease's folder: %w", disk.Explain(err, dir))
	} else if !locked {
		return nil, errors.New("another command is finishing it now; wait for that one")
	}
	return func() { _ = lock.Unlock() }, nil
}
