// Package client checks plans and submits them to a Heddle controller, follows
// and cancels runs, decides their approvals, does their in-place tasks, and
// fetches what they made. It finds its controller as the heddle command does.
// Start with [Open].
//
// Wherever a method takes a run, that is an id, a unique prefix, or "last".
// Watch, Wait and WaitForEnd ride out a controller's absence for as long as their context
// lasts. Submit and Retry keep trying for half a minute, and other calls for a
// few seconds.
//
// Fields may be added to the structs here, so name the ones that you set.
package client

import (
	"context"
	"errors"
	"iter"

	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Options say where to find the controller. The zero value follows the environment.
type Options struct {
	// Home holds the client's state. The default is HEDDLE_HOME, or else the
	// user's state folder.
	Home string
	// Token is a join token, by default HEDDLE_TOKEN. It is spent once for each
	// Home, and does not replace a saved login.
	Token string
	// Executable is the heddle program, which is needed only to run on this
	// machine without a deployed controller. The default is to search PATH.
	Executable string
	// OnReconnect, if set, is called with the cause when a waiting call loses the
	// controller, and with nil when it has it back. Concurrent calls each report.
	OnReconnect func(lost error)
}

// Client is a connection to one controller. It is safe for concurrent use.
type Client struct{ conn *caller.Conn }

// Open connects to the controller of the token, else to that of the saved
// login, else to the one in Home, which it starts if none runs. One that was
// started so leaves after the last run has ended and the last Client is closed.
func Open(ctx context.Context, options Options) (*Client, error) {
	conn, err := caller.Locate(caller.Options{
		Home: options.Home, Token: options.Token, Executable: options.Executable,
		Notify: func(notice caller.Notice) {
			if options.OnReconnect != nil && (notice.Lost != nil || notice.Back) {
				options.OnReconnect(notice.Lost)
			}
		},
	})
	if err != nil {
		return nil, err
	}
	if err := conn.Connect(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	return &Client{conn}, nil
}

// Close ends the connection. Runs go on.
func (c *Client) Close() error { return c.conn.Close() }

// Watch yields a run's events after the one numbered afterSeq, zero for all,
// until the run has ended. No event is skipped or repeated, across restarts of
// the controller too. An error is the last thing that it yields.
//
// An event whose Waiting is WAIT_KIND_HARNESS calls for [Client.TakeTask]. Watch
// goes on past it, so that the loop's body, or anybody else, can do the task.
func (c *Client) Watch(ctx context.Context, run string, afterSeq uint64) iter.Seq2[*heddlev1.Event, error] {
	return func(yield func(*heddlev1.Event, error) bool) {
		found, err := runs.Get(ctx, c.conn.Patient(), run)
		if err != nil {
			yield(nil, err)
			return
		}
		runs.Watch(ctx, c.conn, found, afterSeq)(yield)
	}
}

// Wait returns a run with all its tasks once it has ended, however it ended.
//
// It never waits for the caller. As soon as the run has an in-place task that the
// caller could take, or has taken and not finished, Wait returns the run as it
// stands and an error that matches ErrNeedsYou. Do the task, and wait again. It does
// the same once the run can go on only with the answer to a task's Question; see [Client.Tell].
func (c *Client) Wait(ctx context.Context, run string) (*heddlev1.Run, error) {
	return c.wait(ctx, run, runs.Wait)
}

// WaitForEnd is Wait for a caller whose in-place tasks are done elsewhere, such as
// on another goroutine or by `heddle task take`. It waits through them, and through questions.
func (c *Client) WaitForEnd(ctx context.Context, run string) (*heddlev1.Run, error) {
	return c.wait(ctx, run, runs.WaitForEnd)
}

type waitFunc func(context.Context, *caller.Conn, *heddlev1.Run) (*heddlev1.Run, error)

func (c *Client) wait(ctx context.Context, run string, until waitFunc) (*heddlev1.Run, error) {
	patient := c.conn.Patient()
	found, err := runs.Get(ctx, patient, run)
	if err != nil {
		return nil, err
	}
	_, stopped := until(ctx, patient, found)
	if stopped != nil && !errors.Is(stopped, ErrNeedsYou) {
		return nil, stopped
	}
	found, err = runs.Status(ctx, patient, found.GetId())
	if err != nil || !runs.Running(found) {
		return found, err
	}
	return found, stopped
}

// Status returns a run as it stands, with all its tasks.
func (c *Client) Status(ctx context.Context, run string) (*heddlev1.Run, error) {
	return runs.Status(ctx, c.conn, run)
}

// RunFilter chooses runs. A field that is left zero matches all.
type RunFilter struct {
	// Name is the plan's.
	Name string
	// State is the run's.
	State heddlev1.RunState
	// Limit is the most runs to list.
	Limit int
	// Owner is the submitter's name.
	Owner string
}

// Runs lists runs without their tasks, newest first.
func (c *Client) Runs(ctx context.Context, filter RunFilter) ([]*heddlev1.Run, error) {
	return runs.List(ctx, c.conn, runs.Filter{Name: filter.Name, Owner: filter.Owner, State: filter.State}, filter.Limit)
}

// Cancel stops a run. It returns once nothing more of it can land; Wait returns
// once its processes are gone.
func (c *Client) Cancel(ctx context.Context, run string) error { return c.cancel(ctx, run, "") }

// CancelTask stops one task, or all those of a for_each, as Cancel does a run. What
// needs them is blocked.
func (c *Client) CancelTask(ctx context.Context, run, task string) error {
	if task == "" {
		return caller.Invalid("CancelTask needs a task's id; Cancel stops a whole run")
	}
	return c.cancel(ctx, run, task)
}

func (c *Client) cancel(ctx context.Context, run, task string) error {
	found, err := runs.Get(ctx, c.conn, run)
	if err != nil {
		return err
	}
	return runs.Cancel(ctx, c.conn, found, task)
}
