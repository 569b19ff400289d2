package caller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/heddle-run/heddle/internal/user/home"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file keeps a run's own runner on this machine alive.

const (
	// tendEvery is how often a follower looks whether a laptop's runner is alive.
	tendEvery = 250 * time.Millisecond
	// maxQuickDeaths is how many runners in a row may each be dead within
	// quickDeath of their start before a follower gives up.
	maxQuickDeaths = 5
	quickDeath     = 2 * time.Second
)

// hasOwnRunner reports whether a run has a background runner on this machine: on a
// laptop for all its tasks, and otherwise for those in place, if it was submitted here.
func (c *Conn) hasOwnRunner(run *heddlev1.Run) bool {
	if c.Laptop() || run.GetInPlace() != byProducer {
		return c.Laptop()
	}
	_, err := os.Stat(c.launcher.Home.RunDir(run.GetId()))
	return err == nil
}

// Tend starts a run's background runner again if it has died, for a caller that
// sets work going and does not stay to follow it.
func (c *Conn) Tend(ctx context.Context, runID string) error {
	run, err := c.Run(ctx, runID)
	if err == nil && Running(run) && c.hasOwnRunner(run) {
		_, err = c.ensureRunner(ctx, run, nil, 0)
	}
	return err
}

// tendRunner keeps a laptop run's runner alive. It returns when ctx ends, or
// with the reason why it cannot.
func (c *Conn) tendRunner(ctx context.Context, runID string, tell func(Notice)) error {
	ticker := time.NewTicker(tendEvery)
	defer ticker.Stop()
	var lastStart time.Time
	for quickDeaths := 0; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		if c.launcher.Home.RunnerAlive(runID) {
			continue
		}
		run, err := c.Run(ctx, runID)
		if err != nil {
			return err
		}
		if !Running(run) {
			continue
		}
		if quickDeaths++; time.Since(lastStart) > quickDeath {
			quickDeaths = 0
		}
		if quickDeaths == maxQuickDeaths {
			return stuck(runID, errors.New(c.launcher.Home.RunnerFailure(runID)))
		}
		started, err := c.ensureRunner(ctx, run, nil, 0)
		if err != nil {
			return err
		}
		if lastStart = time.Now(); started && quickDeaths == 0 {
			tell(Notice{Text: "the run's background runner was not running; started it again"})
		}
	}
}

// ensureRunner fetches the run's plan if p is nil and it needs one.
func (c *Conn) ensureRunner(ctx context.Context, run *heddlev1.Run, p *heddlev1.Plan, slots int) (started bool, err error) {
	started, err = c.launcher.EnsureRunner(run.GetId(), func() (options home.RunnerOptions, err error) {
		if p == nil {
			p, err = c.Plan(ctx, run)
		}
		tools := map[string]bool{} // true if a launch command names another program for it
		for _, task := range p.GetTasks() {
			tools[task.GetTool()] = tools[task.GetTool()] || programOf(task) != task.GetTool()
		}
		// A retry may name a tool that is gone, for tasks that it keeps.
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(tools)), func(tool string) bool { return tool == "" || !tools[tool] && !onPath(tool) })
		return home.RunnerOptions{Slots: slots, Tools: names, IdentityFile: c.identityFile()}, err
	})
	if err != nil {
		return false, stuck(run.GetId(), err)
	}
	return started, nil
}

func stuck(runID string, cause error) error {
	return fmt.Errorf("the background runner of run %[1]s cannot run: %[2]w; mend that and go on with `heddle attach %[1]s`, or give up with `heddle cancel %[1]s`", runID, cause)
}
