package loop

import (
	"context"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
)

// maxGroup bounds the requests that share a commit.
const maxGroup = 512

// Run owns l until ctx ends or a commit fails. After a failed commit l is
// ahead of the disk, and must not be used again. publish is given each
// committed Output, and must not block.
func (p *Loop) Run(ctx context.Context, l *ledger.Ledger, commit Commit, publish func(ledger.Output)) error {
	defer close(p.stopped)
	// The first Flush takes up what a restart left undone.
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	for ctx.Err() == nil {
		var group []request
		select {
		case <-ctx.Done():
			return nil
		case first := <-p.requests:
			group = append(group, first)
		case <-alarm.C:
		}
		now := time.Now()
		group = p.decide(group, l, now)
		output := l.Flush(now)
		if err := commit(output.Change); err != nil {
			return err
		}
		publish(output)
		for _, r := range group {
			if r.committed != nil {
				r.committed()
			}
		}

		if output.More {
			alarm.Reset(0)
		} else if deadline, ok := l.NextDeadline(); ok {
			alarm.Reset(time.Until(deadline))
		}
	}
	return nil
}

// decide runs the commands of group, and then as many as fit of those that queued
// during the last commit. It returns all that it ran.
func (p *Loop) decide(group []request, l *ledger.Ledger, now time.Time) []request {
	queued := len(p.requests)
	for _, r := range group {
		r.command(l, now)
	}
	for ; queued > 0 && len(group) < maxGroup && !l.Full(); queued-- {
		r := <-p.requests
		r.command(l, now)
		group = append(group, r)
	}
	return group
}
