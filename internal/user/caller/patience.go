package caller

import (
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/wire/link"
)

// This file rides out a controller that is away.

const (
	// SubmitPatience is how long a submission, or an upload for one, is repeated.
	SubmitPatience = 30 * time.Second
	// shortPatience is how long a single question waits for a controller that is away.
	shortPatience    = 2 * time.Second
	failoverPatience = 6 * time.Second
	// timerSkew is how much earlier than here a deadline may pass on the controller.
	timerSkew = time.Second
	forever   = time.Duration(1<<63 - 1)

	retryPause = 20 * time.Millisecond
	readyWait  = 250 * time.Millisecond
)

// Notice is news about the way to a run, as opposed to the run itself.
type Notice struct {
	// Lost is set when the controller has gone away, and Back when it has returned.
	Lost error
	Back bool
	Text string
}

// Patient returns a view of c whose calls wait for the controller for as long
// as their context lasts.
func (c *Conn) Patient() *Conn { return c.PatientFor(forever) }

// Quiet returns a view of c that does not notify, for calls beside a Watch: one
// outage is news only once.
func (c *Conn) Quiet() *Conn { return &Conn{route: c.route, patience: c.patience} }

// PatientFor returns a view of c whose calls wait that long for the controller.
func (c *Conn) PatientFor(patience time.Duration) *Conn {
	return &Conn{route: c.route, patience: patience, notify: c.options.Notify}
}

// Repeat repeats call, which must be safe to repeat, while the controller is
// away and patience lasts. Its error holds no gRPC status.
func (c *Conn) Repeat(ctx context.Context, call func() error) error {
	toldOfQuorum := false
	since := time.Now()
	for {
		began := time.Now()
		err := call()
		if err != nil && endedBy(ctx, err) {
			return ctx.Err()
		}
		if status.Code(err) != codes.Unavailable {
			return FromStatus(err)
		}
		// A stream that broke after a long life has spent no patience yet. A node
		// that kept us waiting for a leader has spent it.
		if c.controller != nil && !link.IsNoLeader(err) && time.Since(began) > c.patience {
			since = time.Now()
		}
		if !link.IsNoLeader(err) {
			if err := c.reconnect(ctx, since, c.explainAbsence(err)); err != nil {
				return err
			}
			continue
		}
		// Another node may have a leader, and this one hangs up in a moment.
		if time.Since(since) > c.limit() {
			return FromStatus(err)
		}
		if !toldOfQuorum {
			toldOfQuorum = true
			c.Tell(Notice{Text: status.Convert(err).Message()})
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(readyWait):
		}
	}
}

// endedBy reports whether a call failed because ctx has ended. The controller is
// told the deadline too, and its timer may be the first to fire.
func endedBy(ctx context.Context, err error) bool {
	if deadline, set := ctx.Deadline(); set {
		if left := time.Until(deadline); left <= 0 || left < timerSkew && status.Code(err) == codes.DeadlineExceeded {
			<-ctx.Done()
		}
	}
	return ctx.Err() != nil
}

// limit is the patience, or in a cluster no less than a failover takes.
func (c *Conn) limit() time.Duration {
	if c.controller.GetCluster() {
		return max(c.patience, failoverPatience)
	}
	return c.patience
}

// reconnect returns nil once the connection is up again.
func (c *Conn) reconnect(ctx context.Context, since time.Time, lost error) error {
	c.Tell(Notice{Lost: lost, Text: fmt.Sprintf("lost %s; the run goes on, reconnecting", c)})
	for time.Since(since) < c.limit() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(retryPause):
		}
		if err := c.ensureController(ctx); err != nil {
			return err
		}
		if c.awaitReady(ctx) {
			c.Tell(Notice{Back: true, Text: "reconnected"})
			return nil
		}
	}
	return lost
}

func (c *Conn) awaitReady(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, readyWait)
	defer cancel()
	if c.onSocket {
		c.wire.ResetConnectBackoff()
	}
	for {
		c.wire.Connect()
		// After Close, it is for the repeated call to say so.
		state := c.wire.GetState()
		if state == connectivity.Ready || state == connectivity.Shutdown {
			return true
		}
		if !c.wire.WaitForStateChange(ctx, state) {
			return false
		}
	}
}

// Tell passes news on to the user, unless this view is quiet.
func (c *Conn) Tell(notice Notice) {
	if c.notify != nil {
		c.notify(notice)
	}
}

func (c *Conn) explainAbsence(err error) error {
	cause := status.Convert(err).Message()
	if _, detail, found := strings.Cut(cause, "Error while dialing: "); found {
		cause = strings.TrimSuffix(detail, `"`)
	}
	switch {
	case link.CodeOf(err) == errcode.BlobStoreAway:
		return FromStatus(err)
	case c.options.Token != "":
		return Unreachable("cannot reach %s, which HEDDLE_TOKEN names (%s); check that it runs", c, cause)
	case !c.onSocket:
		return errcode.LoginUnreachable.Wrap(Unreachable("cannot reach %s (%s)", c, cause))
	case c.controller == nil && !c.Exists():
		return errcode.NoController.Wrap(Unreachable("no controller runs in %s", c.launcher.Home))
	}
	return Unreachable("cannot reach %s (%s); check that it runs", c, cause)
}

// repeating repeats unary calls, since every one of them is safe to repeat.
// Whoever opens a stream knows where to resume it, and uses Repeat.
type repeating struct {
	*grpc.ClientConn
	conn *Conn
}

func (r repeating) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	return r.conn.Repeat(ctx, func() error {
		err := r.ClientConn.Invoke(ctx, method, request, reply, options...)
		if status.Code(err) == codes.Unimplemented {
			return r.conn.tooOld("cannot do this yet")
		}
		return err
	})
}
