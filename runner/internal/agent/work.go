package agent

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/logs"
)

// This file runs a tool with what its conversation needs before and after.

// importPatience is far more than an import takes. No idle_timeout watches over it.
const importPatience = 3 * time.Minute

// work runs the command of a session.
func (a *Agent) work(ctx context.Context, c launch.Command, session *adapter.Session) (*launch.Ending, error) {
	if session.Import != nil {
		if err := a.importConversation(ctx, c, session); err != nil {
			return nil, err
		}
	}
	// Before and after, since the tool may refresh its tokens.
	a.Thread.noteLogins(session.Access)
	defer a.Thread.noteLogins(session.Access)

	// unhoused is kept apart, since the launcher would take it for a tool that does not start.
	var unhoused error
	switch {
	case session.InHome == nil:
	case a.confined():
		furnish := c.Furnish
		c.Furnish = func(ctx context.Context, home launch.Home) (func(), error) {
			var after func()
			if after, unhoused = session.InHome(home); unhoused != nil {
				return nil, unhoused
			}
			done, err := furnish(ctx, home)
			if err != nil {
				after()
				return nil, err
			}
			return func() { done(); after() }, nil
		}
	default:
		after, err := session.InHome(hostsHome{})
		if err != nil {
			return nil, asFault(err)
		}
		defer after()
	}
	a.Launching()
	ending, err := a.Launcher.Work(ctx, c)
	return ending, cmp.Or(asFault(unhoused), err)
}

// importConversation runs the tool of c with the session's other arguments.
func (a *Agent) importConversation(ctx context.Context, c launch.Command, session *adapter.Session) error {
	ctx, cancel := context.WithTimeoutCause(ctx, importPatience, errImportHangs)
	defer cancel()
	output := logs.NewTail(a.Launcher.Logs.Secrets())
	c.Args = slices.Concat(c.Args[:len(c.Args)-len(session.Args)], session.Import)
	c.Stdin = nil
	c.Stdout = io.Discard
	c.Stderr = output
	c.Furnish = nil // It calls no model.
	ending, err := a.Launcher.Run(ctx, c)
	switch {
	case err != nil || ending.Succeeded():
		return err
	case ending.Cause != nil && !errors.Is(ending.Cause, errImportHangs):
		return ending.Cause
	}
	return fault.WithExcerpt(fault.Agent, a.Tool.title()+" import failed: "+ending.String(), output.End())
}

var errImportHangs = fault.New(fault.Agent, "no end after %s", importPatience)

func (t *Thread) noteLogins(access adapter.Access) {
	if t == nil {
		return
	}
	for _, file := range access.Files {
		t.Logins = append(t.Logins, file.Secrets()...)
	}
	t.Logins = slices.Compact(slices.Sorted(slices.Values(t.Logins)))
}

// hostsHome is that of a tool which is not confined.
type hostsHome struct{}

func (hostsHome) Open(dir string) (*os.Root, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return os.OpenRoot(dir)
}
