package api

import (
	"context"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/gc"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/store"
)

// laptopKeeps lets whoever comes back after months find their last runs.
const laptopKeeps = 50

// byRetention is who the history says has removed what was due.
var byRetention = ledger.Caller{ID: "retention", Name: "retention"}

func (a *API) retentionPolicy() (policy gc.Policy) {
	if a.Retention > 0 {
		policy.Before = time.Now().Add(-a.Retention)
	}
	if a.Laptop {
		policy.Keep = laptopKeeps
	}
	return policy
}

// sweepInterval makes no run stay much longer than its retention.
func (a *API) sweepInterval() time.Duration {
	return min(max(a.Retention/10, time.Second), 24*time.Hour)
}

// RetentionIsDue reports whether ApplyRetention should be called. It reads two records.
func (a *API) RetentionIsDue() bool {
	due, err := read(a, func(r store.Reader) (bool, error) {
		last, err := r.Sweep()
		if err != nil || a.Retention == 0 || time.Since(last.GetRetentionAppliedAt().AsTime()).Abs() < a.sweepInterval() {
			return false, err
		}
		if !a.Laptop {
			return true, nil
		}
		// A laptop's controller should not stay for a sweep that can find no run.
		oldest, err := r.OldestRun()
		policy := a.retentionPolicy()
		return r.LastRunNumber()-oldest.GetNumber() >= laptopKeeps && oldest.GetStatus().GetSubmittedAt().AsTime().Before(policy.Before), err
	})
	return due && err == nil
}

// ApplyRetention sweeps once. What a failure leaves is for the next sweep.
func (a *API) ApplyRetention(ctx context.Context) {
	if _, err := a.collect(ctx, byRetention, a.retentionPolicy(), false); ctx.Err() != nil {
		return
	} else if err != nil {
		a.Logger.Error("cannot apply the retention", "error", err)
	}
	_ = a.Loop.Do(func(l *ledger.Ledger, now time.Time) { l.Retention.NoteApplied(now) }) // A loop that has stopped says why itself.
}

// Retain applies the retention whenever it is due, until ctx ends.
func (a *API) Retain(ctx context.Context) {
	// The first look waits too, so that a start or a failover has the disk to itself.
	ticker := time.NewTicker(min(a.sweepInterval(), 10*time.Minute))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if a.RetentionIsDue() {
				a.ApplyRetention(ctx)
			}
		}
	}
}
