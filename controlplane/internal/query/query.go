// Package query owns the reading of runs, tasks and leases. It runs on its
// callers' goroutines, and reads the store.
package query

import (
	"errors"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/text/errcode"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// A page of a listing is closed at this many entries, or this many bytes.
const (
	PageSize  = 500
	PageBytes = 1 << 20
)

// Runs reads what is known of runs, finished or not.
type Runs struct {
	loop  *loop.Loop
	store *store.Store
	live  *Live
	blobs content.Blobs
	// finishedWork has the plans of finished runs that were read lately: by digest, or
	// by run if that has gained tasks.
	finishedWork *lru.Cache[string, *ledger.Work]
	// inputs has those of the attempts that asked lately, by attempt id.
	inputs *lru.Cache[string, []*heddlev1.ArtifactReceipt]
}

// NewRuns returns a reader of the runs in db.
func NewRuns(itsLoop *loop.Loop, db *store.Store, live *Live, blobs content.Blobs) *Runs {
	finishedWork, _ := lru.New[string, *ledger.Work](4) // It fails only for a size below one.
	inputs, _ := lru.New[string, []*heddlev1.ArtifactReceipt](32)
	return &Runs{loop: itsLoop, store: db, live: live, blobs: blobs, finishedWork: finishedWork, inputs: inputs}
}

// Run returns the run with this whole id.
func (q *Runs) Run(id string) (*record.Run, error) {
	run, err := store.Read(q.store, func(r store.Reader) (*record.Run, error) { return r.RunByID(id) })
	if errors.Is(err, store.ErrNotFound) {
		return nil, NoRun(id)
	}
	return run, err
}

// NoRun refuses an id that names no run.
func NoRun(id string) error {
	return errcode.RunNotFound.Wrap(
		refusal.New(refusal.ErrNotFound,
			"there is no run %.40q: it is unknown, or was removed by gc or the retention", id))
}

// Attempts returns the attempts of a task that have ended.
func (q *Runs) Attempts(runID, taskID string) ([]*record.Attempt, error) {
	run, task, err := q.Task(runID, taskID)
	if err != nil {
		return nil, err
	}
	return store.Read(q.store, func(r store.Reader) ([]*record.Attempt, error) {
		return r.Attempts(run.GetNumber(), task)
	})
}
