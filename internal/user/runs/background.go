package runs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/home"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file keeps a run's own runner on this machine alive.

const (
	// checkRunnerEvery is how often a follower looks whether a laptop's runner is alive.
	checkRunnerEvery = 250 * time.Millisecond
	// maxQuickDeaths is how many runners in a row may each be dead within
	// quickDeath of their start before a follower gives up.
	maxQuickDeaths = 5
	quickDeath     = 2 * time.Second
)

// hasOwnRunner reports whether a run has a background runner on this machine: on a
// laptop for all its tasks, and otherwise for those in place, if it was submitted here.
func hasOwnRunner(conn *caller.Conn, run *heddlev1.Run) bool {
	if conn.Laptop() {
		return true
	}
	if run.GetInPlace() != heddlev1.InPlaceMode_IN_PLACE_MODE_PRODUCER {
		return false
	}
	_, err := os.Stat(conn.Launcher().Home.RunDir(run.GetId()))
	return err == nil
}

// RunnerDead reports whether a run needs a background runner on this machine, and has none.
func RunnerDead(conn *caller.Conn, run *heddlev1.Run) bool {
	return Running(run) && hasOwnRunner(conn, run) && !conn.Launcher().Home.RunnerAlive(run.GetId())
}

// ReviveRunner starts a run's background runner again if it has died, for a caller that
// sets work going and does not stay to follow it.
func ReviveRunner(ctx context.Context, conn *caller.Conn, runID string) error {
	run, err := Get(ctx, conn, runID)
	if err == nil && Running(run) && hasOwnRunner(conn, run) {
		_, err = EnsureRunner(ctx, conn, run, nil, Choices{})
	}
	return err
}

// keepRunnerAlive keeps a laptop run's runner alive. It returns when ctx ends, or
// with the reason why it cannot.
func keepRunnerAlive(ctx context.Context, conn *caller.Conn, runID string, tell func(caller.Notice)) error {
	ticker := time.NewTicker(checkRunnerEvery)
	defer ticker.Stop()
	var lastStart time.Time
	var quickDeaths int
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		if conn.Launcher().Home.RunnerAlive(runID) {
			continue
		}
		run, err := Get(ctx, conn, runID)
		if err != nil {
			return err
		}
		if !Running(run) {
			continue
		}
		quickDeaths++
		if time.Since(lastStart) > quickDeath {
			quickDeaths = 0
		}
		if quickDeaths == maxQuickDeaths {
			return stuck(runID, errors.New(conn.Launcher().Home.RunnerFailure(runID)))
		}
		started, err := EnsureRunner(ctx, conn, run, nil, Choices{})
		if err != nil {
			return err
		}
		lastStart = time.Now()
		if started && quickDeaths == 0 {
			tell(caller.Notice{Text: "the run's background runner was not running; started it again"})
		}
	}
}

// Choices are what the submitter says of a run's background runner. Its first start saves
// them, and every later one goes by that. Zero values are the defaults.
type Choices struct {
	Slots   int
	Sandbox heddlev1.SandboxMode
}

// EnsureRunner starts a run's background runner unless it is alive. It fetches the
// run's plan if p is nil and it needs one.
func EnsureRunner(
	ctx context.Context, conn *caller.Conn, run *heddlev1.Run, p *heddlev1.Plan, choices Choices,
) (started bool, err error) {
	started, err = conn.Launcher().EnsureRunner(run.GetId(), func() (options home.RunnerOptions, err error) {
		if p == nil {
			p, err = Plan(ctx, conn, run)
		}
		tools := home.Tools(p)
		return home.RunnerOptions{
			Slots: choices.Slots, Sandbox: choices.Sandbox, Tools: tools, IdentityFile: conn.IdentityFile(),
			Repo: cmp.Or(p.GetWorkspace().GetRepo(), p.GetDeliver().GetRepo()), ACP: home.ACPCommandsOf(tools),
		}, err
	})
	if err != nil {
		return false, stuck(run.GetId(), err)
	}
	return started, nil
}

func stuck(runID string, cause error) error {
	return errcode.BackgroundRunnerFailed.Wrap(
		fmt.Errorf("the background runner of run %s cannot run: %w", runID, cause), runID)
}
