// Package client submits plans to a Heddle controller, follows and cancels
// runs, decides their approvals, and fetches what they made. It finds its
// controller as the heddle command does. Start with [Open].
//
// Wherever a method takes a run, that is an id, a unique prefix, or "last".
// Watch and Wait ride out a controller's absence for as long as their context
// lasts. Submit and Retry keep trying for half a minute, and other calls for a
// few seconds.
//
// Fields may be added to the structs here, so name the ones that you set.
package client

import (
	"context"
	"iter"

	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// The kinds of error, for errors.Is. The heddle command's exit statuses 2, 3
// and 4 stand for them. A run that fails is no error; read its state.
var (
	// ErrInvalid is a broken plan, an unknown run or task, or a request that
	// does not fit the run's state.
	ErrInvalid = caller.ErrInvalid
	// ErrUnreachable is a controller that does not answer or cannot be started.
	ErrUnreachable = caller.ErrUnreachable
	// ErrDenied is a wrong, used or expired token, or a call that its kind may not make.
	ErrDenied = caller.ErrDenied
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
func (c *Client) Wait(ctx context.Context, run string) (*heddlev1.Run, error) {
	patient := c.conn.Patient()
	found, err := runs.Get(ctx, patient, run)
	if err != nil {
		return nil, err
	}
	if found, err = runs.Wait(ctx, patient, found); err != nil {
		return nil, err
	}
	return runs.Status(ctx, patient, found.GetId())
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
}

// Runs lists runs without their tasks, newest first.
func (c *Client) Runs(ctx context.Context, filter RunFilter) ([]*heddlev1.Run, error) {
	return runs.List(ctx, c.conn, filter.Name, filter.State, filter.Limit)
}

// Cancel stops a run. It returns once nothing more of it can land; Wait returns
// once its processes are gone.
func (c *Client) Cancel(ctx context.Context, run string) error { return c.cancel(ctx, run, "") }

// CancelTask stops one task, as Cancel does a run. What needs it is blocked.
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
	return runs.Cancel(ctx, c.conn, found.GetId(), task)
}
