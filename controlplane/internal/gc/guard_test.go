package gc

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/heddle-run/heddle/internal/base/digest"
)

func TestSweepWaitsForWhoeverEnteredBeforeItEvenAfterOneGaveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGuard()
		leave := g.Enter()
		for range 2 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			if _, err := g.Begin(ctx); err == nil {
				t.Fatal("a sweep began while a handler had yet to store its record")
			}
			cancel()
		}
		leave()
		if _, err := g.Begin(t.Context()); err != nil {
			t.Fatal(err)
		}
	})
}

func TestSweepSparesWhatWasPromisedOrTouched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, of := NewGuard(), func(name string) digest.Digest { return digest.Of([]byte(name)) }
		for _, name := range []string{"open", "settled before", "settled meanwhile"} {
			g.Promise(name, time.Hour, of(name))
		}
		g.Promise("expired", time.Minute, of("expired"))
		g.Settle("settled before")
		time.Sleep(2 * time.Minute)
		sweep, _ := g.Begin(t.Context())
		g.Settle("settled meanwhile")
		g.Touch(of("touched"))
		sweep.Spare(Set{of("named"): {}})
		g.Promise("late", time.Hour, of("late"))
		for name, spared := range map[string]bool{
			"open":              true,
			"settled meanwhile": true,
			"touched":           true,
			"named":             true,
			"late":              true,
			"settled before":    false,
			"expired":           false,
		} {
			if sweep.Wanted(of(name)) != spared ||
				sweep.Drop([]digest.Digest{of("garbage"), of(name)}, func() {}) == spared {
				t.Errorf("sparing %q is not %v", name, spared)
			}
		}
		if !g.TouchRun("retried") || sweep.MarkForRemoval("retried") || !sweep.MarkForRemoval("due") ||
			g.TouchRun("due") {
			t.Error("a run can be both built on and removed")
		}
	})
}
