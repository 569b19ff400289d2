// Package takeback owns the undoing of a command's change before rework runs the command
// again. It reads and makes the blobs outside the loop, and the ledger lands the result.
package takeback

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// retryPause is for a blob store that is away or full.
const retryPause = 5 * time.Second

// Worker answers a ledger's requests.
type Worker struct {
	Loop   *loop.Loop
	Store  *store.Store
	Blobs  content.Blobs
	Logger hclog.Logger
}

// Answer returns once the ledger has its answer, or the term is over. The next ledger then asks again.
func (w *Worker) Answer(ctx context.Context, request ledger.TakeBack) {
	for {
		err := w.try(request)
		if err == nil || errors.Is(err, loop.ErrStopped) {
			return
		}
		w.Logger.Warn("cannot take a command's change back yet", "run", request.Run, "error", err)
		select {
		case <-ctx.Done():
			return
		case <-time.After(retryPause):
		}
	}
}

func (w *Worker) try(request ledger.TakeBack) error {
	defer w.Blobs.Guard.Enter()()
	undoings, err := w.undo(request)
	if errors.Is(err, blob.ErrUnavailable) || errors.Is(err, context.Canceled) || disk.IsFull(err) {
		return err
	}
	return w.Loop.Do(func(l *ledger.Ledger, now time.Time) { l.Runs.TookBack(now, request, undoings, err) })
}

func (w *Worker) undo(request ledger.TakeBack) ([]ledger.Undoing, error) {
	landings, err := store.Read(w.Store, func(r store.Reader) ([]*heddlev1.Landing, error) {
		return r.Landings(request.RunNumber, 0, store.All)
	})
	if err != nil {
		return nil, err
	}
	u := &undoer{stored: w.Blobs, made: blob.Memory{}}
	if u.head, _, err = content.LoadSnapshot(w.Blobs, request.Snapshot); err != nil {
		return nil, err
	}
	for _, landing := range landings {
		changes, err := content.LoadChangeset(w.Blobs, landing.GetChangesetSha256())
		if err != nil {
			return nil, err
		}
		if err := u.head.Apply(changes); err != nil {
			return nil, err
		}
		u.landings = append(u.landings, landed{task: landing.GetTask(), changes: changes})
	}
	undoings, err := u.undoAll(request.Tasks)
	if err != nil {
		return nil, err
	}
	for _, made := range u.made {
		if _, err := w.Blobs.Put(made); err != nil {
			return nil, err
		}
	}
	return undoings, nil
}
