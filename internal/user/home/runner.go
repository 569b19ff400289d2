package home

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/text/errcode"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// The files that this package adds to a background runner's folder.
const (
	// aliveFile is locked by the starter, and the runner inherits the lock. So
	// there is no moment in which a runner that is starting looks dead.
	aliveFile   = "alive"
	optionsFile = "options.json"
	failureFile = "failure"
)

// retirePatience covers ending a process tree that ignores TERM.
const retirePatience = 30 * time.Second

// RunnerOptions are what a run's background runner is started with, each time.
// The environment is not among them, since it holds secrets.
type RunnerOptions struct {
	// Slots is zero for the default.
	Slots   int                  `json:"slots"`
	Tools   []string             `json:"tools"`
	Sandbox heddlev1.SandboxMode `json:"sandbox"`
	// ACP has the commands of the tools that speak the Agent Client Protocol.
	ACP map[string]string `json:"acp"`
	// Repo is the repository that the run fetches or delivers to, if any.
	Repo string `json:"repo"`
	// IdentityFile is the login to a deployed controller, or empty for the home's socket.
	IdentityFile string `json:"identity_file"`
}

// tryLock returns the locked file, or nil if the run's runner holds it.
func (d Dir) tryLock(run string, flag int) (*os.File, error) {
	alive, err := os.OpenFile(filepath.Join(d.RunDir(run), aliveFile), os.O_RDWR|flag, 0o600)
	if err != nil {
		return nil, err
	}
	if err = unix.Flock(int(alive.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil {
		return alive, nil
	}
	alive.Close()
	if errors.Is(err, unix.EWOULDBLOCK) {
		return nil, nil
	}
	return nil, fmt.Errorf("lock %s: %w", alive.Name(), err)
}

// RunnerAlive reports whether the run's background runner has been started and
// has not ended.
func (d Dir) RunnerAlive(run string) bool {
	alive, err := d.tryLock(run, 0)
	if alive != nil {
		alive.Close()
	}
	return alive == nil && err == nil
}

// AnyRunnerAlive reports whether a background runner of the home's own controller is alive.
func (d Dir) AnyRunnerAlive() bool {
	runs, _ := os.ReadDir(d.runsDir()) // There is no folder before the first run.
	return slices.ContainsFunc(runs, func(run fs.DirEntry) bool {
		options, err := d.runnerOptions(run.Name())
		return err == nil && options.IdentityFile == "" && d.RunnerAlive(run.Name())
	})
}

// EnsureRunner starts the run's background runner unless it is alive. It asks
// for options only if none were saved by an earlier start.
func (l Launcher) EnsureRunner(run string, options func() (RunnerOptions, error)) (started bool, err error) {
	dir := l.Home.RunDir(run)
	if err := l.Home.Make(dir); err != nil {
		return false, err
	}
	alive, err := l.Home.tryLock(run, os.O_CREATE)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil // Its runner has just finished, and removed the folder.
	}
	if alive == nil {
		return false, err
	}
	defer alive.Close()
	if _, err := l.Home.runnerOptions(run); err != nil {
		chosen, err := options()
		if err != nil {
			return false, err
		}
		data, err := json.Marshal(chosen)
		if err != nil {
			return false, err
		}
		// Not flushed: options that a crash has spoilt are worked out again.
		if err := os.WriteFile(filepath.Join(dir, optionsFile), data, 0o600); err != nil {
			return false, disk.Explain(err, dir)
		}
	}
	return true, l.start(alive, RunnerCommand, run)
}

func (d Dir) runnerOptions(run string) (options RunnerOptions, err error) {
	data, err := os.ReadFile(filepath.Join(d.RunDir(run), optionsFile))
	if err == nil {
		err = json.Unmarshal(data, &options)
	}
	return options, err
}

// BecomeRunner is the whole of RunnerCommand. It calls serve with the saved
// options, and keeps its error for RunnerFailure.
func (d Dir) BecomeRunner(run string, serve func(RunnerOptions) error) error {
	defer adopt().Close()
	options, err := d.runnerOptions(run)
	if err == nil {
		err = serve(options)
	}
	if err != nil {
		// If this fails too, the log still has it.
		_ = os.WriteFile(filepath.Join(d.RunDir(run), failureFile), []byte(errcode.Explain(err)), 0o600)
	}
	return err
}

// RunnerFailure says why the run's background runner ended, or where to look.
func (d Dir) RunnerFailure(run string) string {
	if failure, _ := os.ReadFile(filepath.Join(d.RunDir(run), failureFile)); len(failure) > 0 {
		return string(failure)
	}
	return "see " + d.logFile(RunnerCommand)
}

// RetireRunner deals with the dead runner of a finished run. It is started once
// more, because only it can end what its attempts left and confirm that they
// are gone, which frees their claims. One that is alive leaves by itself.
func (l Launcher) RetireRunner(ctx context.Context, run string) {
	alive, _ := l.Home.tryLock(run, 0)
	if alive == nil {
		return
	}
	err := l.start(alive, RunnerCommand, run)
	alive.Close()
	ctx, cancel := context.WithTimeout(ctx, retirePatience)
	defer cancel()
	for err == nil && l.Home.RunnerAlive(run) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(lockRetry):
		}
	}
	// A runner that got through has removed its folder. What stays costs only space.
	_ = disk.RemoveAll(l.Home.RunDir(run))
}
