package sweep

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

// RetentionPolicy says which runs are due by now.
func (s *Sweeper) RetentionPolicy() (policy gc.Policy) {
	if s.Retention > 0 {
		policy.Before = time.Now().Add(-s.Retention)
	}
	if s.Laptop {
		policy.Keep = laptopKeeps
	}
	return policy
}

// sweepInterval makes no run stay much longer than its retention.
func (s *Sweeper) sweepInterval() time.Duration {
	return min(max(s.Retention/10, time.Second), 24*time.Hour)
}

// RetentionIsDue reports whether ApplyRetention should be called. It reads two records.
func (s *Sweeper) RetentionIsDue() bool {
	due, err := store.Read(s.Store, func(r store.Reader) (bool, error) {
		last, err := r.Sweep()
		if err != nil || s.Retention == 0 || time.Since(last.GetRetentionAppliedAt().AsTime()).Abs() < s.sweepInterval() {
			return false, err
		}
		if !s.Laptop {
			return true, nil
		}
		// A laptop's controller should not stay for a sweep that can find no run.
		oldest, err := r.OldestRun()
		policy := s.RetentionPolicy()
		return r.LastRunNumber()-oldest.GetNumber() >= laptopKeeps &&
			oldest.GetStatus().GetSubmittedAt().AsTime().Before(policy.Before), err
	})
	return due && err == nil
}

// ApplyRetention sweeps once. What a failure leaves is for the next sweep.
func (s *Sweeper) ApplyRetention(ctx context.Context) {
	if _, err := s.Collect(ctx, byRetention, s.RetentionPolicy(), false); ctx.Err() != nil {
		return
	} else if err != nil {
		s.Logger.Error("cannot apply the retention", "error", err)
	}
	// A loop that has stopped says why itself.
	_ = s.Loop.Do(func(l *ledger.Ledger, now time.Time) { l.Retention.NoteApplied(now) })
}

// Retain applies the retention whenever it is due, until ctx ends.
func (s *Sweeper) Retain(ctx context.Context) {
	// The first look waits too, so that a start or a failover has the disk to itself.
	ticker := time.NewTicker(min(s.sweepInterval(), 10*time.Minute))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if s.RetentionIsDue() {
				s.ApplyRetention(ctx)
			}
		}
	}
}
