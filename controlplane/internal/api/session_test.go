package api

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/controlplane/internal/streams"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestOneRunnerCannotFillTheLoopsQueue(t *testing.T) {
	for size, want := range map[int]int{1: 128, 1_000_000: 8, 20_000_000: 2} {
		synctest.Test(t, func(t *testing.T) {
			// The loop is not running, as if a commit were slow.
			a := &runnerService{loop: loop.New(), streams: &streams.Registry{}}
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			s, queued := a.newSession(ctx, a.streams.Open(ctx), "loud"), 0
			for s.handle(&heddlev1.AttachRequest{
				Message: &heddlev1.AttachRequest_PathsResolved{
					PathsResolved: &heddlev1.PathsResolved{Run: strings.Repeat("x", size)},
				},
			}) == nil {
				queued++
			}
			if queued != want {
				t.Errorf("%d messages of %d bytes were queued, want %d", queued, size, want)
			}
			a.loop.Enqueue(func(*ledger.Ledger, time.Time) {}, nil) // Another's command finds room.
		})
	}
}

func TestARunnersNewsIsPaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, began := &runnerService{loop: loop.New(), streams: &streams.Registry{}}, time.Now()
		go func() {
			_ = a.loop.Run(t.Context(), ledger.New(ledger.Config{}, ledger.Stored{}, began), func(*record.Change) error {
				return nil
			}, func(ledger.Output) {})
		}()
		s := a.newSession(t.Context(), a.streams.Open(t.Context()), "loud")
		for range unaskedBurst + 10*unaskedPerSecond {
			if err := s.handle(&heddlev1.AttachRequest{
				Message: &heddlev1.AttachRequest_Health{Health: &heddlev1.Health{}},
			}); err != nil {
				t.Fatal(err)
			}
		}
		if took := time.Since(began).Round(time.Second); took != 10*time.Second {
			t.Errorf("it took %v on the test's clock", took)
		}
	})
}

func TestAMembersCallsWaitOnlyForItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls callLimit
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		call := func() error {
			_, err := calls.intercept(ctx, nil, nil, func(context.Context, any) (any, error) { return nil, nil })
			return err
		}
		occupy := func(member string) {
			calls.of(member).TryAcquire(maxCallsAtOnce)
		}
		occupy("another")
		for range 2 * maxCallsAtOnce {
			if err := call(); err != nil {
				t.Fatal(err)
			}
		}
		occupy("")
		if err := call(); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a call past the member's limit: %v", err)
		}
	})
}
