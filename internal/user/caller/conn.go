// Package caller owns a user's connection to a controller: finding it, starting it
// on a laptop, riding out its restarts, and the kinds of error that come back. The
// packages beside it each do one job over such a connection.
package caller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/internal/agent/keys"
	"github.com/heddle-run/heddle/internal/core/feature"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/user/home"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// greetingTimeout bounds the first call, since a frozen controller accepts
// connections and never answers.
const greetingTimeout = 5 * time.Second

// ErrEmptyToken is why Locate refuses a HEDDLE_TOKEN that names no controller.
var ErrEmptyToken = errors.New("HEDDLE_TOKEN is set but empty, as when a CI secret is missing")

// Options say where to find a controller.
type Options struct {
	// Home and Token default to HEDDLE_HOME and HEDDLE_TOKEN.
	Home, Token string
	// Executable is the heddle program, for background processes.
	Executable string
	// Version, if set, is the only release of an on-demand controller that
	// Submit accepts.
	Version string
	// NeverStart forbids starting a controller.
	NeverStart bool
	// Notify, if set, hears what a patient Conn does about a process that went away.
	Notify func(Notice)
}

// Conn is the way to one controller. Once Connect has returned, it is safe for
// concurrent use.
type Conn struct {
	*route
	patience time.Duration
	notify   func(Notice)
}

// route is what all views of a Conn share.
type route struct {
	options  Options
	launcher home.Launcher
	// onSocket says that there is neither a token nor a login.
	onSocket bool
	// forPage says that it is the team's page, which acts for others.
	forPage bool
	// stopRenewing is set once a certificate is being kept fresh.
	stopRenewing func()
	identity     *link.Identity
	wire         *grpc.ClientConn
	controller   *heddlev1.GetControllerResponse
}

// Locate chooses the controller: that of the token, else that of the login,
// else the home's own. It starts nothing and calls nobody.
func Locate(options Options) (*Conn, error) {
	homeDir, err := home.Find(options.Home)
	if err != nil {
		return nil, Invalid("%w", err)
	}
	options.Token = strings.TrimSpace(cmp.Or(options.Token, os.Getenv("HEDDLE_TOKEN")))
	// Going on without it would run the plan on a CI machine, with no word that it did.
	if _, set := os.LookupEnv("HEDDLE_TOKEN"); set && options.Token == "" {
		return nil, Invalid("%w; give it a token, or unset it", ErrEmptyToken)
	}
	r := &route{options: options, launcher: home.Launcher{Home: homeDir, Executable: options.Executable}}
	if options.Token == "" {
		r.identity, err = link.Load(homeDir.LoginFile())
		r.onSocket = errors.Is(err, fs.ErrNotExist)
		if err != nil && !r.onSocket {
			return nil, Invalid("cannot read the login: %w", err)
		}
	}
	return &Conn{route: r, patience: shortPatience}, nil
}

// ForPage returns the way of the team's page to the controller that serves it. A call has the
// rights of the session that [link.WithSession] has put in its context, or else a viewer's.
func ForPage(homeDir home.Dir) *Conn {
	r := &route{options: Options{NeverStart: true}, launcher: home.Launcher{Home: homeDir}, onSocket: true, forPage: true}
	return &Conn{route: r, patience: shortPatience}
}

// ForOthers reports whether this machine is not that of the person who calls.
func (c *Conn) ForOthers() bool { return c.forPage }

// Exists reports whether there is a controller to ask without starting one.
func (c *Conn) Exists() bool { return !c.onSocket || c.launcher.Home.ControllerListens() }

// HasState reports whether there is a controller, running or not, that may know anything.
func (c *Conn) HasState() bool {
	_, err := os.Stat(c.launcher.Home.ControllerDir())
	return !c.onSocket || err == nil
}

// OnLaptop reports whether a run would bring its own runner. It starts no
// controller that was not there a moment ago.
func (c *Conn) OnLaptop(ctx context.Context) (bool, error) {
	if !c.onSocket || !c.Exists() {
		return c.onSocket, nil
	}
	err := c.Connect(ctx)
	return c.controller.GetLaptop(), err
}

// Connect reaches the controller, and starts it if that is allowed and needed.
func (c *Conn) Connect(ctx context.Context) (err error) {
	if c.controller != nil {
		return nil
	}
	if c.wire == nil {
		if c.wire, err = c.dial(ctx); err != nil {
			return err
		}
	}
	// Patience is for a controller that has been seen.
	first := &Conn{route: c.route, patience: shortPatience}
	return first.Repeat(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
		defer cancel()
		c.controller, err = heddlev1.NewFleetServiceClient(c.wire).GetController(ctx, &heddlev1.GetControllerRequest{})
		if status.Code(err) == codes.DeadlineExceeded {
			return status.Errorf(codes.Unavailable, "no answer within %v", greetingTimeout)
		}
		if err == nil && c.identity != nil {
			due, _ := c.identity.Refresh(ctx, c.wire, c.controller) // The next command tries again.
			c.renewAfter(due)
		}
		return err
	})
}

// renewAfter keeps the certificate fresh for a command that outlasts it, as one in CI may.
func (c *Conn) renewAfter(due time.Duration) {
	ctx, cancel := context.WithCancel(context.Background())
	timer := time.AfterFunc(max(due, time.Second), func() { c.identity.KeepFresh(ctx, c.wire, func(error) {}) })
	c.stopRenewing = func() {
		timer.Stop()
		cancel()
	}
}

func (c *Conn) dial(ctx context.Context) (_ *grpc.ClientConn, err error) {
	homeDir := c.launcher.Home
	if token := c.options.Token; token != "" {
		if c.identity, err = join(ctx, homeDir, token, homeDir.TokenFile(token)); err != nil {
			return nil, fmt.Errorf("HEDDLE_TOKEN: %w", err)
		}
	}
	if !c.onSocket {
		return c.identity.Dial()
	}
	if err := c.ensureController(ctx); err != nil {
		return nil, err
	}
	socket, err := homeDir.Socket()
	if err != nil {
		return nil, Invalid("%w", err)
	}
	if c.forPage {
		return link.DialSocket(socket, link.AsPage())
	}
	return link.DialSocket(socket)
}

// IdentityFile is empty on the admin socket.
func (c *Conn) IdentityFile() string {
	switch homeDir := c.launcher.Home; {
	case c.onSocket:
		return ""
	case c.options.Token != "":
		return homeDir.TokenFile(c.options.Token)
	default:
		return homeDir.LoginFile()
	}
}

// ensureController starts the home's controller, unless the one that went away was
// deployed: a stand-in would keep it from coming back.
func (c *Conn) ensureController(ctx context.Context) error {
	if !c.onSocket || c.options.NeverStart || c.controller != nil && !c.controller.GetLaptop() {
		return nil
	}
	if err := c.launcher.EnsureController(ctx); err != nil {
		return cmp.Or(ctx.Err(), Unreachable("%w", err))
	}
	return nil
}

// Close ends the connection, which lets an idle on-demand controller leave.
func (c *Conn) Close() error {
	if c.wire == nil {
		return nil
	}
	if c.stopRenewing != nil {
		c.stopRenewing()
	}
	return c.wire.Close()
}

// Laptop reports whether the connected controller was started on demand.
func (c *Conn) Laptop() bool { return c.controller.GetLaptop() }

// String names the controller.
func (c *Conn) String() string {
	switch {
	case c.identity != nil:
		return "the controller at " + strings.Join(c.identity.Addresses, ", ")
	case c.forPage:
		return "the controller"
	case c.Laptop():
		return "this machine's own controller"
	}
	return "the controller of " + string(c.launcher.Home)
}

// RunService repeats its unary calls, as Wire does.
func (c *Conn) RunService() heddlev1.RunServiceClient {
	return heddlev1.NewRunServiceClient(c.Wire())
}

// FleetService repeats its unary calls, as Wire does.
func (c *Conn) FleetService() heddlev1.FleetServiceClient {
	return heddlev1.NewFleetServiceClient(c.Wire())
}

// Controller returns what the connected controller said of itself and its caller.
func (c *Conn) Controller() *heddlev1.GetControllerResponse { return c.controller }

// AllPages collects a list that comes in pages.
func AllPages[T any](page func(token string) (items []T, next string, err error)) ([]T, error) {
	var all []T
	var token string
	for {
		items, next, err := page(token)
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
		if next == "" {
			return all, nil
		}
		token = next
	}
}

// Wire repeats unary calls while the controller is away. Whoever opens a stream on
// it resumes that with Repeat.
func (c *Conn) Wire() grpc.ClientConnInterface { return repeating{c.wire, c} }

// TaskService takes, finishes and releases in-place tasks.
func (c *Conn) TaskService() heddlev1.TaskServiceClient {
	return heddlev1.NewTaskServiceClient(c.Wire())
}

// Keys are the model keys of this host.
func (c *Conn) Keys() keys.Dir { return keys.Dir(c.launcher.Home.KeyDir()) }

// CheckVersion refuses to submit to a laptop's controller that another release started,
// and to any that is too old to make a success true.
func (c *Conn) CheckVersion() error {
	if ours, theirs := c.options.Version, c.controller.GetVersion(); c.Laptop() && ours != "" && ours != theirs {
		return errcode.OtherRelease.Wrap(
			Unreachable("this is heddle %s, but %s was started by heddle %s", ours, c, theirs))
	}
	if feature.Missing([]string{feature.Baseline, feature.Sandbox}, c.controller.GetFeatures()) == nil {
		return nil
	}
	return c.tooOld("would ignore newer plan keys and make no final check")
}

// tooOld is the error for a controller of an earlier release. lack goes on from "which".
func (c *Conn) tooOld(lack string) error {
	err := Unreachable("%s runs heddle %s, which %s", c, c.controller.GetVersion(), lack)
	if c.Laptop() {
		return errcode.OtherRelease.Wrap(err)
	}
	return fmt.Errorf("%w; upgrade the controller", err)
}

// Text makes what a user typed fit for a proto's string.
func Text(typed string) string { return strings.ToValidUTF8(typed, "\uFFFD") }

// BareWire repeats nothing, and its errors keep their gRPC status.
func (c *Conn) BareWire() grpc.ClientConnInterface { return c.wire }

// Launcher starts the background processes of the user's home.
func (c *Conn) Launcher() home.Launcher { return c.launcher }
