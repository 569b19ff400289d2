package loop

import (
	"context"
	"slices"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
)

const (
	// maxGroup bounds the requests that share a commit.
	maxGroup = 512
	// busyQueue is the backlog from which it pays to decide during a commit.
	busyQueue = 32
)

// group is the requests that share a commit.
type group struct {
	requests []request
	// ran counts those whose commands have run.
	ran int
	// output is nil until the group is closed to more.
	output *ledger.Output
}

// Run owns l until ctx ends or a commit fails. After a failed commit l is
// ahead of the disk, and must not be used again. publish is given each
// committed Output, and must not block.
func (p *Loop) Run(ctx context.Context, l *ledger.Ledger, commit Commit, publish func(ledger.Output)) error {
	defer close(p.stopped)
	// The first Flush takes up what a restart left undone.
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	var next group
	for ctx.Err() == nil {
		if len(next.requests) == 0 {
			select {
			case <-ctx.Done():
				return nil
			case first := <-p.requests:
				next.requests = append(next.requests, first)
			case <-alarm.C:
			}
		}
		current := next
		if current.output == nil {
			// Whatever queued during the last commit shares the next one.
			now := time.Now()
			p.fill(&current, l, now, func(request) bool { return true })
			current.output = new(l.Flush(now))
		}
		var err error
		if next, err = p.commitAndGoOn(current, l, commit); err != nil {
			return err
		}
		publish(*current.output)
		for _, r := range current.requests {
			if r.committed != nil {
				r.committed()
			}
		}

		if current.output.More {
			alarm.Reset(0)
		} else if deadline, ok := l.NextDeadline(); ok {
			alarm.Reset(time.Until(deadline))
		}
	}
	return nil
}

// fill runs g's commands, and adds to them from the queue. It stops at one that
// may not run yet, and reports whether g is full.
func (p *Loop) fill(g *group, l *ledger.Ledger, now time.Time, mayRun func(request) bool) (full bool) {
	for queued := len(p.requests); ; queued-- {
		for ; g.ran < len(g.requests); g.ran++ {
			if !mayRun(g.requests[g.ran]) {
				return false
			}
			g.requests[g.ran].command(l, now)
		}
		if full = len(g.requests) >= maxGroup || l.Full(); full || queued == 0 {
			return full
		}
		g.requests = append(g.requests, <-p.requests)
	}
}

// commitAndGoOn commits current. If many runners wait, it begins the next group
// meanwhile. Any other request sees a store that has all earlier groups, and
// after its own commit a ledger that has nothing later.
func (p *Loop) commitAndGoOn(current group, l *ledger.Ledger, commit Commit) (next group, err error) {
	if len(p.requests) < busyQueue || slices.ContainsFunc(current.requests, func(r request) bool { return !r.fromLane }) {
		return next, commit(current.output.Change)
	}
	committed := make(chan error)
	go func() { committed <- commit(current.output.Change) }()
	// A group with room stays open, so that a slow disk gets few and large commits.
	if now := time.Now(); p.fill(&next, l, now, func(r request) bool { return r.fromLane }) {
		next.output = new(l.Flush(now))
	}
	return next, <-committed
}
