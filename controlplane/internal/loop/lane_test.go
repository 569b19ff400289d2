package loop

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
)

func TestALanesCommandsGoTogetherAndAreAnsweredAfterTheCommit(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	loop := New()
	var steps []string
	enqueue := func(lane *Lane, name string) {
		lane.Enqueue(func(*ledger.Ledger, time.Time) { steps = append(steps, name) }, func() {
			steps = append(steps, name+"-answered")
		})
	}
	a, b := loop.NewLane(), loop.NewLane()
	enqueue(a, "a1")
	enqueue(b, "b1")
	enqueue(a, "a2")
	loop.Enqueue(func(*ledger.Ledger, time.Time) {}, stop)

	err := loop.Run(ctx, ledger.New(ledger.Config{}, ledger.Stored{}, time.Now()), func(*record.Change) error {
		steps = append(steps, "commit")
		return nil
	}, func(ledger.Output) {})
	const want = "a1 a2 b1 commit a1-answered a2-answered b1-answered"
	if got := strings.Join(steps, " "); err != nil || !strings.HasPrefix(got, want) {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}
