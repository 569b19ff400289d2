package home

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const (
	// ready is what a controller tells its starter once it listens. Anything
	// else is why it could not.
	ready = "ready"
	// startTimeout leaves room to load a large database from a slow disk.
	startTimeout = time.Minute
	lockRetry    = 5 * time.Millisecond
)

// ControllerListens reports whether a controller has the home's socket open.
// It may be about to leave.
func (d Dir) ControllerListens() bool {
	socket, err := d.Socket()
	if err != nil {
		return false
	}
	conn, err := net.DialTimeout("unix", socket, time.Second)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// Lock waits for a lock that belongs to file, and returns what releases it.
func (d Dir) Lock(ctx context.Context, file string) (unlock func(), err error) {
	if err := d.Make(filepath.Dir(file)); err != nil {
		return nil, err
	}
	lock := flock.New(file + ".lock")
	if _, err := lock.TryLockContext(ctx, lockRetry); err != nil {
		return nil, fmt.Errorf("wait for another command to release %s: %w", lock.Path(), err)
	}
	return func() { lock.Close() }, nil
}

// EnsureController starts a controller unless one listens, and returns once it does.
func (l Launcher) EnsureController(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	unlock, err := l.Home.Lock(ctx, filepath.Join(l.Home.ControllerDir(), "start"))
	if err != nil {
		return err
	}
	defer unlock()
	if l.Home.ControllerListens() {
		return nil
	}
	// A deployed controller may have won the folder in the meantime.
	if err := l.startController(ctx); err != nil && !l.Home.ControllerListens() {
		return fmt.Errorf("cannot start a controller on this machine: %w", err)
	}
	return nil
}

func (l Launcher) startController(ctx context.Context) error {
	answers, handed, err := os.Pipe()
	if err != nil {
		return err
	}
	defer answers.Close()
	err = l.start(handed, ControllerCommand)
	handed.Close()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { answers.Close() })()
	answer, err := io.ReadAll(answers)
	switch log := l.Home.logFile(ControllerCommand); {
	case string(answer) == ready:
		return nil
	case err != nil:
		return fmt.Errorf("it did not get ready (%w); see %s", context.Cause(ctx), log)
	case len(answer) == 0:
		return fmt.Errorf("it ended without saying why; see %s", log)
	}
	return errors.New(string(answer))
}

// BecomeController is the first step of ControllerCommand. The result tells the
// starter that the controller listens, or why not, and must be called once.
func BecomeController() (report func(error)) {
	starter := adopt()
	return func(err error) {
		defer starter.Close()
		answer := ready
		if err != nil {
			answer = err.Error()
		}
		// A starter that has been interrupted no longer listens.
		_, _ = starter.WriteString(answer)
	}
}
