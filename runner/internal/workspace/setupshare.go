package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/runner/internal/checkout"
	"github.com/heddle-run/heddle/runner/internal/pool"
)

// This file has setup run in one checkout of a runner, and the others take a copy. A copy is as
// good as a run where setup could have been skipped, and every process finds its checkout at
// the same path: what setup makes may hold that path, even as a hash.

const (
	// longestWait is how long an attempt waits for another's setup, which may hang.
	longestWait = 15 * time.Minute
	// maxSetupCopies bounds how many are kept. Each may be of no use after the next landing.
	maxSetupCopies = 4
)

// What lies among the files of a stock.
const (
	copyDir = "copy"
	// aloneFile says that the last setup left no copy, so that nobody should wait for the next.
	aloneFile = "alone"
)

// stock is a runner's place for what setup makes of some inputs.
type stock struct{ *pool.Cache }

func (k stock) copyDir() string { return filepath.Join(k.Files(), copyDir) }

func (k stock) isWorthWaiting() bool {
	_, err := os.Lstat(filepath.Join(k.Files(), aloneFile))
	return err != nil
}

// awaitTurn waits for the attempt that runs this setup, if there is one. Others then wait until done.
func (k stock) awaitTurn(ctx context.Context) (done func()) {
	patience := longestWait
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)/2) // The rest is for its own.
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if _, done, err := k.Exclude(ctx); err == nil {
		return done
	}
	return func() {}
}

func (k stock) leaveNoCopy() error {
	return k.Change(func(files string) error { return os.WriteFile(filepath.Join(files, aloneFile), nil, 0o600) })
}

// shareSetup gets what setup makes of inputs from the stock, or else runs it and stocks that.
func (s *snapshot) shareSetup(ctx context.Context, view checkout.View, setup Setup, inputs string) error {
	spec := s.spec()
	cache, err := s.setups.Borrow(fmt.Sprintf("%s %q %q %s", s.key, spec.GetSecrets().GetNames(), spec.GetSandbox(), inputs))
	if err != nil {
		return err
	}
	k := stock{cache}
	defer k.Release()

	done := sync.OnceFunc(k.awaitTurn(ctx))
	defer done()
	version := k.Version()
	saved, found := checkout.ReadSetupCopy(k.copyDir())
	if found || !k.isWorthWaiting() {
		done()
	}
	if found {
		// What it made outside the caches depends on every file.
		if all := s.setupInputs(saved.Made, nil); all != saved.Made.Inputs && all != inputs {
			return s.shareSetup(ctx, view, setup, all)
		}
		err := s.checkout.CopySetup(ctx, view, saved, k.copyDir())
		if err == nil && k.Version() == version && s.checkout.Made().Inputs == s.setupInputs(saved.Made, nil) {
			setup.Note("setup has already run on this runner with the same inputs, so this is a copy of what it made")
			return nil
		}
		s.logger.Debug("running setup in place of copying it", "error", err)
	}

	failure := s.runFirstSetup(ctx, view, setup)
	if ctx.Err() != nil && failure != nil {
		return failure // That says nothing of the script, so the next in turn takes over.
	}
	if made := s.checkout.Made(); failure != nil || made.Special || made.Git.Lost || !setup.IsSound() {
		err = k.leaveNoCopy()
	} else if err = s.stockSetup(ctx, k, found); err != nil {
		err = errors.Join(err, k.leaveNoCopy())
	}
	if err != nil {
		s.logger.Warn("could not keep a copy of what setup made, so it runs in each checkout", "error", err)
	}
	return failure
}

// stockSetup keeps a copy that is there already, unless replace says that it has failed.
func (s *snapshot) stockSetup(ctx context.Context, k stock, replace bool) error {
	if _, found := checkout.ReadSetupCopy(k.copyDir()); found && !replace {
		return nil
	}
	defer s.setups.KeepLatest(maxSetupCopies)
	return k.Change(func(string) error {
		err := cmp.Or(disk.RemoveAll(k.copyDir()), os.Mkdir(k.copyDir(), 0o700))
		if err == nil {
			err = s.checkout.SaveSetup(ctx, k.copyDir())
		}
		if err != nil { // It may have filled the disk.
			return errors.Join(err, disk.RemoveAll(k.copyDir()))
		}
		return nil
	})
}
