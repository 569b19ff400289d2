package admit

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/feature"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// LoadLedger reads all that a ledger starts from. Finished runs stay on disk.
func LoadLedger(db *store.Store, blobs blob.Source) (stored ledger.Stored, err error) {
	err = db.View(func(r store.Reader) (err error) {
		stored.Revision = r.Revision()
		stored.LastRunNumber = r.LastRunNumber()
		for _, number := range r.LiveRunNumbers() {
			run, err := loadLiveRun(r, blobs, number)
			if err != nil {
				return fmt.Errorf("load unfinished run %s: %w", run.Record.GetStatus().GetId(), err)
			}
			stored.Runs = append(stored.Runs, run)
		}
		if stored.Spending, err = r.Spending(ledger.BooksSince(time.Now())); err != nil {
			return err
		}
		if !stored.Spending.Counted && stored.LastRunNumber > 0 {
			if stored.Uncounted, err = loadUncounted(r); err != nil {
				return fmt.Errorf("count what the stored runs have spent: %w", err)
			}
		}
		stored.Fleet, err = r.Fleet()
		return err
	})
	return stored, err
}

// loadUncounted goes through every attempt, which is needed only once.
func loadUncounted(r store.Reader) (_ ledger.Uncounted, err error) {
	uncounted := ledger.Uncounted{}
	walk := r.EachRunFrom(store.NewestRun, func(run *record.Run) bool {
		if run.GetStatus().GetUsage() != nil {
			err = r.EachAttempt(run.GetNumber(), func(a *record.Attempt) { uncounted.Add(run, a.GetStatus()) })
		}
		return err == nil
	})
	return uncounted, errors.Join(walk, err)
}

func loadLiveRun(r store.Reader, blobs blob.Source, number uint64) (run ledger.StoredRun, err error) {
	if run.Record, err = r.Run(number); err != nil {
		return run, err
	}
	if run.Tasks, err = r.Tasks(number); err != nil {
		return run, err
	}
	if run.Landings, err = r.Landings(number, 0, store.All); err != nil {
		return run, err
	}
	if err := fillSuccesses(r, run.Record, run.Tasks, run.Landings); err != nil {
		return run, err
	}
	var segments []*heddlev1.Segment
	p, err := content.LoadPlan(blobs, run.Record.GetStatus().GetPlanSha256())
	if err == nil {
		// A newer controller may have admitted it.
		if unknown := feature.CheckKnown(p); unknown != nil {
			run.Damage = fmt.Sprintf("%v; upgrade the controller again, and then `heddle retry` continues the run",
				unknown)
		}
		segments, err = content.LoadSegments(blobs, run.Record.GetStatus())
	}
	if err == nil {
		run.Work, err = ledger.Rebuild(p, segments, run.Record.GetStatus(), ledger.Records(run.Tasks))
	}
	if sum := run.Record.GetInheritanceSha256(); err == nil && sum != "" {
		run.Inheritance = &record.Inheritance{}
		err = content.LoadMessage(blobs, sum, blob.MaxBytes, run.Inheritance)
	}
	// One damaged blob must cost its own run, and not keep the controller from starting.
	if content.IsLost(err) {
		run.Damage = strings.ToValidUTF8(fmt.Sprintf("the controller has lost the run's plan, so submit it again: %v",
			err), "\uFFFD")
		run.Inheritance = nil
		run.Work, err = ledger.StandIn(int(run.Record.GetStatus().GetCounts().GetTotal()), run.Tasks)
	}
	return run, err
}

// fillSuccesses works out from their attempts what the tasks of a format 1 record saw.
func fillSuccesses(r store.Reader, run *record.Run, tasks map[int]*record.Task, landings []*heddlev1.Landing) error {
	if run.GetStatus().GetSnapshot() == nil {
		return nil
	}
	var lastLanding map[string]uint32
	for i, task := range tasks {
		switch {
		case !succeeded(task) || task.GetSuccess() != nil:
		case task.GetStatus().GetKind() == heddlev1.TaskKind_TASK_KIND_GROUP || task.GetStatus().GetSuperseded(): // It saw no files.
		case task.GetKept() == nil:
			attempt, err := r.Attempt(run.GetNumber(), i, task.GetAttempts())
			if err != nil {
				return err
			}
			task.Success = ledger.SuccessOf(attempt.GetStatus())
		default:
			// Its attempt counts the heads of another run. It saw at most what landed before it.
			if lastLanding == nil {
				lastLanding = map[string]uint32{}
				for _, landing := range landings {
					lastLanding[landing.GetTask()] = landing.GetNumber()
				}
			}
			task.Success = &record.Success{Head: uint32(len(landings)), Elsewhere: true}
			if own := lastLanding[task.GetStatus().GetId()]; own != 0 {
				task.Success.Head = own - 1
				task.Success.Landing = own
			}
		}
	}
	return nil
}
