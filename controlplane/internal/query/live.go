package query

import (
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
)

// Live finds what only the ledger has of unfinished runs.
type Live struct{ loop *loop.Loop }

// NewLive returns a Live for the ledger of this loop.
func NewLive(itsLoop *loop.Loop) *Live { return &Live{loop: itsLoop} }

// Lease returns a running attempt.
func (v *Live) Lease(attempt string) (ledger.LiveLease, error) {
	return loop.Decide(v.loop, func(l *ledger.Ledger, _ time.Time) (ledger.LiveLease, error) {
		lease, live := l.Leases.Find(attempt)
		if !live {
			return lease, refusal.New(refusal.ErrState, "attempt %.40q holds no lease", attempt)
		}
		return lease, nil
	})
}

// OwnLease returns a running attempt if this member holds it.
func (v *Live) OwnLease(member, attempt string) (ledger.LiveLease, error) {
	lease, err := v.Lease(attempt)
	if err == nil && lease.Member != member {
		return lease, refusal.New(refusal.ErrDenied, "attempt %s is leased to another runner", attempt)
	}
	return lease, err
}
