package cli

import (
	"context"
	"os"

	"github.com/heddle-run/heddle/internal/base/version"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/home"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// starting says whether a command may start a laptop's controller.
type starting bool

const (
	mayStart   starting = true
	neverStart starting = false
)

// connAction is the body of a command that uses a controller.
type connAction func(ctx context.Context, conn *caller.Conn, args []string) error

func (a *app) callerOptions(start starting) caller.Options {
	// If this fails, the program is looked up in PATH.
	executable, _ := os.Executable()
	return caller.Options{
		Executable: executable, Version: version.String(), NeverStart: start == neverStart, Notify: a.notify,
	}
}

// located gives run a Conn that is not connected yet.
func (a *app) located(start starting, run connAction) action {
	return func(ctx context.Context, args []string) error {
		conn, err := caller.Locate(a.callerOptions(start))
		if err != nil {
			return err
		}
		defer conn.Close()
		return run(ctx, conn, args)
	}
}

func (a *app) connected(start starting, run connAction) action {
	return a.located(start, func(ctx context.Context, conn *caller.Conn, args []string) error {
		if err := conn.Connect(ctx); err != nil {
			return err
		}
		return run(ctx, conn, args)
	})
}

// deployed is for a command that administers a fleet. It refuses a laptop's
// controller, so that the answer does not depend on whether that has left yet.
func (a *app) deployed(run connAction) action {
	return a.connected(neverStart, func(ctx context.Context, conn *caller.Conn, args []string) error {
		if conn.Laptop() {
			return noFleet(conn)
		}
		return run(ctx, conn, args)
	})
}

// withRun looks up the first argument as a run, and passes on the others.
func (a *app) withRun(use func(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, args []string) error) action {
	return a.connected(mayStart, func(ctx context.Context, conn *caller.Conn, args []string) error {
		run, err := runs.Get(ctx, conn, args[0])
		if err != nil {
			return err
		}
		return use(ctx, conn, run, args[1:])
	})
}

func (a *app) notify(notice caller.Notice) {
	if progress := a.progress.Load(); progress != nil {
		progress.Say("heddle: " + notice.Text)
	} else {
		a.err.Say("heddle: %s", notice.Text)
	}
}

func noFleet(conn *caller.Conn) error {
	return caller.Unreachable("no controller is deployed here, and nobody can join %s; "+
		"start one with `heddle controller` once no run is under way, "+
		"or point this client at one with `heddle login TOKEN`", conn)
}

// withHome gives run the home that the environment names.
func withHome(run func(ctx context.Context, homeDir home.Dir, args []string) error) action {
	return func(ctx context.Context, args []string) error {
		homeDir, err := home.Find("")
		if err == nil {
			err = homeDir.Make(string(homeDir))
		}
		if err != nil {
			return caller.Invalid("%w", err)
		}
		return run(ctx, homeDir, args)
	}
}
