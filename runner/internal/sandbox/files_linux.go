package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/internal/agent/supervise"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/sandbox/landlock"
	"github.com/heddle-run/heddle/runner/internal/sandbox/layer"
	"github.com/heddle-run/heddle/runner/internal/sandbox/network"
	"github.com/heddle-run/heddle/runner/internal/sandbox/policy"
	"github.com/heddle-run/heddle/runner/internal/sandbox/seen"
	"github.com/heddle-run/heddle/runner/internal/sandbox/standin"
)

// files confines a slot's commands with Landlock.
type files struct {
	box        *Box
	supervisor *supervise.Supervisor
	temp       shortNames

	// commands is the fence of the attempt's own commands, or that of an earlier attempt which left no trace in it.
	commands *fence
	// begun says that the attempt has launched something, and cutOff that a command did not end by itself.
	begun, cutOff bool
	// serving says that services run inside the fence of the commands.
	serving bool
}

func newFiles(b *Box) *files {
	abi, _ := landlock.Find() // try reports that there is none.
	f := &files{box: b, supervisor: abi.Supervisor(b.noticeDir)}
	f.supervisor.Place = b.place
	return f
}

func (f *files) close() {
	f.commands.close()
	f.temp.remove()
	f.supervisor.Close()
}

func (f *files) try(*Attempt) error {
	abi, err := landlock.Find()
	if err != nil {
		return err
	}
	ruleset, err := abi.Ruleset(policy.Rules{{Path: "/", Access: policy.Read}}, &seen.Files{})
	if err != nil {
		return err
	}
	defer ruleset.Close()
	if err := landlock.Try(ruleset.Fd()); err != nil {
		return fmt.Errorf("enter Landlock: %w", err)
	}
	return f.supervisor.Prepare()
}

func (f *files) run(ctx context.Context, a *Attempt, s start) (result supervise.Result, err error) {
	s.process.Env = a.towardCheckout(s)
	fence, err := f.enter(a, s)
	if err != nil {
		return result, setUpError(err, f.box.folders)
	}
	defer func() {
		a.noteLaunch(s.Role, fence.policy, network.Use{}, false)
		a.latest.Landlock = fence.explanation()
		f.leave(a, s, fence, isCutOff(result))
	}()
	if a.isDirect() && !s.ReadOnly {
		defer a.box.machine.steering.watch(fence.policy, &a.findings)()
	}
	s.process.Env = environ.Merge(s.process.Env, fence.variables)
	f.giveTemp(a, &s, fence)
	if s.Furnish != nil {
		done, err := s.Furnish(ctx, fence.home)
		if err != nil {
			return result, err
		}
		defer done()
	}
	s.process.Entry = fence.ruleset
	return f.supervisor.Run(ctx, s.process)
}

// enter returns the fence for a launch.
func (f *files) enter(a *Attempt, s start) (*fence, error) {
	key := keyOf(a, s)
	if !f.begun && (s.Role != launch.AsCommand || !f.commands.fits(key) || !f.commands.isCurrent()) {
		if err := f.discard(); err != nil {
			return nil, err
		}
	}
	f.begun = true
	if s.Role != launch.AsCommand {
		return buildFence(a, s, key, nil)
	}
	if f.commands.fits(key) || f.serving {
		return f.commands, nil
	}
	var home *standin.Home
	if f.commands != nil {
		home = f.commands.home
	}
	fence, err := buildFence(a, s, key, home)
	if err == nil {
		f.commands.close()
		f.commands = fence
	}
	return fence, err
}

// leave deals with what a launch has written to its home.
func (f *files) leave(a *Attempt, s start, fence *fence, cutOff bool) {
	home := fence.home
	if s.Role != launch.AsSetup {
		a.noteStrays(s.Role, fence.policy, home.Strays())
	}
	if s.Role == launch.AsCommand {
		f.cutOff = f.cutOff || cutOff
		f.serving = a.serving
		if !fence.lasts() && !f.serving {
			a.fail(fence.closeAndReturn())
		}
		return
	}
	a.fail(fence.closeAndReturn())
	a.stale = f.serving && slices.ContainsFunc(f.commands.files, (*layer.File).IsStale)
	if s.Role == launch.AsAgent {
		a.fail(disk.RemoveAll(home.Dir))
		return
	}
	if !cutOff {
		a.fail(keepNewCaches(a, home))
	}
	a.fail(home.DropCopies())
	a.fail(a.dropSetupsCredentials(s, fence.key.request, layer.Layer{Root: "/", Dir: home.Dir}))
}

func (f *files) rest(a *Attempt) {
	if f.serving && !f.commands.lasts() {
		a.fail(f.commands.closeAndReturn())
	}
	f.serving = false
}

func keepNewCaches(a *Attempt, home *standin.Home) error {
	caches := home.NewCaches()
	if len(caches) == 0 {
		return nil
	}
	if err := a.cache.Change(func(string) error { return home.Keep(caches) }); err != nil {
		return fmt.Errorf("keep the build caches: %w", err)
	}
	return nil
}

func (f *files) end(a *Attempt) (err error) {
	begun, cutOff := f.begun, f.cutOff
	f.begun = false
	f.cutOff = false
	if !begun {
		return nil
	}
	if temp := f.box.folders.temp(); f.commands != nil && isPristine(temp, tempMode) && f.commands.home.IsSpotless() {
		return nil
	}
	if f.commands != nil && !cutOff {
		_ = os.Chmod(f.commands.home.Dir, 0o700)
		err = keepNewCaches(a, f.commands.home)
	}
	return errors.Join(err, f.discard())
}

// discard removes all that launches have left in the slot.
func (f *files) discard() error {
	f.commands.close()
	f.commands = nil
	f.temp.remove()
	return errors.Join(f.box.folders.emptyTemp(), disk.RemoveAll(homesDir(f.box.folders)))
}
