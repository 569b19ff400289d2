// Package sweep owns the collection of garbage, on request and by the retention.
// Package gc says what may go, and this one removes it.
package sweep

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/controlplane/internal/gc"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/logs"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// One commit removes runs until it has this many, or this many journal
	// entries. A run is never split, so no reader finds half of one.
	runsPerCommit   = 256
	eventsPerCommit = 10_000
	// minMemberMemory is how long after its certificate's end a member is still told so.
	minMemberMemory = 30 * 24 * time.Hour
)

// Sweeper runs beside the loop, and enters it to commit what it removes.
type Sweeper struct {
	Loop   *loop.Loop
	Store  *store.Store
	Blobs  content.Store
	Guard  *gc.Guard
	Logs   logs.Live
	Logger hclog.Logger
	// Retention is how long finished runs are kept, or zero for ever.
	Retention           time.Duration
	CertificateLifetime time.Duration
	Laptop              bool
}

// collection is one sweep in progress.
type collection struct {
	*Sweeper
	sweep  *gc.Sweep
	caller ledger.Caller
	dryRun bool
	// removed has the numbers of the runs that went, or in a dry run would.
	removed map[uint64]bool
	result  *heddlev1.CollectGarbageResponse
}

// Collect removes the runs that are due, and then all that no record names.
func (s *Sweeper) Collect(
	ctx context.Context, caller ledger.Caller, policy gc.Policy, dryRun bool,
) (*heddlev1.CollectGarbageResponse, error) {
	sweep, err := s.Guard.Begin(ctx)
	if err != nil {
		return nil, err
	}
	defer sweep.End()
	c := &collection{
		Sweeper: s,
		sweep:   sweep,
		caller:  caller,
		dryRun:  dryRun,
		removed: map[uint64]bool{},
		result:  &heddlev1.CollectGarbageResponse{},
	}
	// Before the records are read, so that one that ends meanwhile is found there.
	if err := c.notePromisesFromBefore(); err != nil {
		return nil, err
	}
	if err := c.removeRuns(ctx, policy); err != nil {
		return nil, err
	}
	if err := c.forgetMembers(); err != nil {
		return nil, err
	}
	if err := c.removeUnnamed(ctx); err != nil {
		return nil, err
	}
	if r := c.result; !dryRun && r.GetRuns()+r.GetMembers()+r.GetLiveLogs()+r.GetBlobs() > 0 {
		s.Logger.Info("garbage collected", "runs", r.GetRuns(), "members", r.GetMembers(), "blobs", r.GetBlobs(),
			"bytes", r.GetFreedBytes(), "by", caller.Name)
	}
	return c.result, nil
}

func (c *collection) notePromisesFromBefore() error {
	return c.Loop.Do(func(l *ledger.Ledger, now time.Time) {
		switch uploads, leases := l.Retention.InheritedPromises(now); {
		case leases > 0:
			c.result.BlobsPostponed = words.Count(leases, "attempt") +
				" from before the controller last started may still need any of them; try again afterwards"
		case uploads > 0:
			c.result.BlobsPostponed = words.Count(uploads, "upload") +
				" from before the controller last started may still need any of them; try again in about an hour"
		}
	})
}

func (c *collection) removeRuns(ctx context.Context, policy gc.Policy) error {
	chooser := gc.Chooser{Policy: policy, Needed: map[string]bool{}, MarkForRemoval: c.sweep.MarkForRemoval}
	if c.dryRun {
		chooser.MarkForRemoval = func(string) bool { return true }
	}
	err := c.Loop.Inspect(func(l *ledger.Ledger) {
		for _, claim := range l.Claims() {
			chooser.Needed[claim.GetRun()] = true
		}
		for _, run := range l.Pulls.NeededRuns() {
			chooser.Needed[run] = true
		}
	})
	if err != nil {
		return err
	}
	var batch []*record.Run
	var events uint64
	err = gc.EachRun(ctx, c.Store, func(run *record.Run) error {
		if !chooser.Removes(run) {
			return nil
		}
		c.removed[run.GetNumber()] = true
		batch = append(batch, run)
		events += run.GetStatus().GetLastSeq()
		if len(batch) < runsPerCommit && events < eventsPerCommit {
			return nil
		}
		full := batch
		batch, events = nil, 0
		return c.remove(full)
	})
	if err != nil {
		return err
	}
	c.result.Runs = uint32(len(c.removed))
	c.result.NeededRuns = uint32(chooser.Spared)
	return c.remove(batch)
}

func (c *collection) remove(runs []*record.Run) error {
	if c.dryRun || len(runs) == 0 {
		return nil
	}
	_, err := loop.Decide(c.Loop, func(l *ledger.Ledger, now time.Time) (struct{}, error) {
		return struct{}{}, c.Store.View(func(r store.Reader) error {
			var ids []string
			for _, run := range runs {
				l.Retention.RemoveRun(run, r.LatestKeys(run))
				ids = append(ids, run.GetStatus().GetId())
			}
			l.History.Record(now, c.caller, heddlev1.ActKind_ACT_KIND_RUNS_REMOVED,
				fmt.Sprintf("%s: %s", words.Count(len(ids), "run"), strings.Join(ids, " ")))
			return nil
		})
	})
	return err
}

func (c *collection) forgetMembers() error {
	// After a restore, a certificate may outlast its record by a whole lifetime.
	memory := max(c.CertificateLifetime, minMemberMemory)
	return c.Loop.Do(func(l *ledger.Ledger, now time.Time) {
		c.result.Members = uint32(len(l.ForgetMembers(now, c.caller, now.Add(-memory), c.dryRun)))
	})
}

func (c *collection) removeUnnamed(ctx context.Context) error {
	// An attempt is on record before it has a log, so the logs are listed first.
	logs, err := c.Logs.List(ctx)
	if err != nil {
		return err
	}
	// A leader that has been deposed would not find the latest attempts on record.
	if err := c.Loop.Sync(); err != nil {
		return err
	}
	named, err := gc.Mark(ctx, c.Store, c.Blobs, c.removed)
	if err != nil {
		return err
	}
	for attempt, size := range logs {
		if named.LiveLogs[attempt] {
			continue
		}
		if !c.dryRun {
			if err := c.Logs.Erase(ctx, attempt); err != nil {
				return err
			}
		}
		c.result.LiveLogs++
		c.result.FreedBytes += size
	}
	if c.result.GetBlobsPostponed() != "" {
		return nil
	}
	c.sweep.Spare(named.Blobs)
	pruned, err := c.Blobs.Prune(ctx, c.sweep, c.dryRun)
	c.result.Blobs = uint32(pruned.Blobs)
	c.result.FreedBytes += pruned.Bytes
	return err
}
