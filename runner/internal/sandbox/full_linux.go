package sandbox

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/heddle-run/heddle/internal/agent/supervise"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/sandbox/layer"
	"github.com/heddle-run/heddle/runner/internal/sandbox/network"
	"github.com/heddle-run/heddle/runner/internal/sandbox/spaces"
)

// full confines a slot's commands in namespaces.
type full struct {
	box *Box
	// These two are nil until they are needed, and again if the supervisor has ended.
	spaces  *spaces.Spaces
	gateway *network.Gateway

	// commands is the view of the attempt's own commands, if one is open, and home what they have written.
	commands *view
	home     *home
	// begun says that the attempt has launched something.
	begun bool

	spare spare
}

func (f *full) open() (err error) {
	if f.spaces != nil {
		return nil
	}
	if f.spaces, err = spaces.Open(f.box.noticeDir, f.box.place); err != nil {
		return err
	}
	if f.gateway, err = network.Open(f.spaces); err != nil {
		f.close()
	}
	return err
}

func (f *full) close() {
	f.spare.take().close()
	if f.gateway != nil {
		f.gateway.Close()
	}
	if f.spaces != nil {
		f.spaces.Close()
	}
	f.spaces = nil
	f.gateway = nil
}

func (f *full) try(a *Attempt) error {
	// A laptop's first task waits for this, and the first plan takes as long as the supervisor's start.
	opened := make(chan error)
	go func() { opened <- f.open() }()
	s := start{process: supervise.Command{Env: f.box.machine.config.Variables}}
	s.Paths = launch.Paths{Dir: f.box.folders.work(), Program: "/bin/sh"}
	v, err := f.plan(a, s, newHome(f.box.folders, s.Role))
	if err := cmp.Or(<-opened, err); err != nil {
		return err
	}
	f.begun = true
	if v, err = f.mount(v); err == nil {
		v.close()
	}
	return err
}

func (f *full) run(ctx context.Context, a *Attempt, s start) (supervise.Result, error) {
	a.giveTemp(&s, "/tmp")
	result, err := f.runOnce(ctx, a, s)
	if errors.Is(err, spaces.ErrGone) { // It died while it was idle.
		result, err = f.runOnce(ctx, a, s)
	}
	return result, err
}

func (f *full) runOnce(ctx context.Context, a *Attempt, s start) (result supervise.Result, err error) {
	defer func() {
		if errors.Is(err, spaces.ErrGone) || err == nil && (result.Ending == supervise.Abandoned || !result.Confirmed) {
			f.closeCommands(a)
			f.close()
		}
	}()
	v, err := f.enter(ctx, a, s)
	if err != nil {
		return result, setUpError(err, f.box.folders)
	}
	defer func() {
		passed := err == nil && result.Ending == supervise.Exited && result.Code == 0
		a.noteLaunch(s.Role, v.policy, f.gateway.Use(), passed)
		if !a.serving {
			f.gateway.Reset()
		}
		v.home.cutOff = v.home.cutOff || isCutOff(result)
		f.leave(a, s, v)
	}()
	if s.Furnish != nil {
		done, err := s.Furnish(ctx, v)
		if err != nil {
			return result, err
		}
		defer done()
	}
	s.process.Entry = v.Namespace
	return f.spaces.Supervisor.Run(ctx, s.process)
}

// setUpError keeps a sandbox that cannot be made from passing for a tool that does not start.
func setUpError(err error, in folders) error {
	if errors.Is(err, spaces.ErrGone) || disk.IsFull(err) {
		return disk.Explain(err, string(in))
	}
	return fault.New(fault.Host, "set up the sandbox: %v", err)
}

// enter returns the view for a launch, and opens its network.
func (f *full) enter(ctx context.Context, a *Attempt, s start) (*view, error) {
	if err := f.open(); err != nil {
		return nil, err
	}
	if err := f.gateway.Allow(ctx, networkRules(s)); err != nil {
		return nil, err
	}
	key := keyOf(a, s)
	if !f.begun {
		f.begun = true
		if spare := f.spare.take(); s.Role == launch.AsCommand && spare.fits(key) {
			f.commands = spare
			f.home = spare.home
		} else if err := f.discard(spare); err != nil {
			return nil, err
		}
	}
	isInUse := f.commands != nil && f.commands.hasServices
	if s.Role == launch.AsCommand && (isInUse || f.commands.fits(key)) {
		return f.commands, f.commands.Refresh()
	}
	if !isInUse {
		f.closeCommands(a)
	}
	if s.Role != launch.AsCommand {
		return f.build(a, s, newHome(f.box.folders, s.Role))
	}
	if f.home == nil {
		f.home = newHome(f.box.folders, s.Role)
	}
	var err error
	f.commands, err = f.build(a, s, f.home)
	return f.commands, err
}

// leave deals with what a launch has written to its home.
func (f *full) leave(a *Attempt, s start, v *view) {
	if s.Role != launch.AsSetup { // Its home lasts as long as the rest of what it makes.
		a.noteStrays(s.Role, v.policy, v.home.strays(v.policy))
	}
	if v == f.commands {
		v.hasServices = a.serving
		if !v.lasts() && !v.hasServices {
			f.closeCommands(a)
		}
		return
	}
	a.fail(v.closeAndReturn())
	a.stale = a.serving && f.commands != nil && slices.ContainsFunc(f.commands.files, (*layer.File).IsStale)
	if s.Role == launch.AsSetup {
		a.fail(a.dropSetupsCredentials(s, v.key.request, v.home.layers...))
		a.fail(v.home.keepCaches(v.policy, a.cache))
		a.fail(v.home.keepRest(a.setupHome(s.Paths)))
	}
	a.fail(v.home.remove())
}

func (f *full) listening(port uint32) bool { return f.gateway != nil && f.gateway.Listening(int(port)) }

func (f *full) rest(a *Attempt) {
	if f.gateway != nil {
		f.gateway.Reset()
	}
	f.closeCommands(a)
}

func (f *full) closeCommands(a *Attempt) {
	if f.commands != nil {
		a.fail(f.commands.closeAndReturn())
		f.commands = nil
	}
}

func (f *full) end(a *Attempt) (err error) {
	v, home, begun := f.commands, f.home, f.begun
	f.commands = nil
	f.home = nil
	f.begun = false
	if f.gateway != nil {
		f.gateway.Reset()
	}
	if !begun {
		return nil
	}
	if v != nil && v.isSpotless(f.box.folders.temp()) {
		f.spare.keep(v)
		return nil
	}
	v.close()
	if home != nil {
		err = home.keepCaches(home.policy, a.cache)
	}
	return errors.Join(err, f.discard(nil))
}

// discard closes a view, and removes all that launches have left in the slot.
func (f *full) discard(v *view) error {
	v.close()
	return errors.Join(f.box.folders.emptyTemp(), disk.RemoveAll(homesDir(f.box.folders)))
}
