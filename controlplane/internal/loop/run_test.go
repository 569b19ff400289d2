package loop

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
)

// play queues a full group "a" and one command "b", and tells what the loop did in order.
func play(t *testing.T, commitErr error) (string, error) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	loop := New()
	var steps []string
	tell := func(step string) { steps = append(steps, step) }
	for range maxGroup {
		loop.Enqueue(func(*ledger.Ledger, time.Time) { tell("a") }, func() { tell("answer a") })
	}
	loop.Enqueue(func(*ledger.Ledger, time.Time) { tell("b") }, stop)
	commit := func(*record.Change) error {
		tell("commit")
		return commitErr
	}
	err := loop.Run(ctx, ledger.New(ledger.Config{}, ledger.Stored{}, time.Now()), commit, func(ledger.Output) {
		tell("publish")
	})
	return strings.Join(slices.Compact(steps), ", "), err
}

// A command may read the store, and an inspection the ledger, so the two must be level.
func TestAGroupIsCommittedPublishedAndAnsweredBeforeTheNextIsDecided(t *testing.T) {
	const want = "a, commit, publish, answer a, b, commit, publish"
	if got, err := play(t, nil); err != nil || got != want {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestAFailedCommitAnswersNobody(t *testing.T) {
	full := errors.New("the disk is full")
	if got, err := play(t, full); !errors.Is(err, full) || got != "a, commit" {
		t.Errorf("got %q and %v", got, err)
	}
}
