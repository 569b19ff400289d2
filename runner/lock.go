package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gofrs/flock"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// lockPatience outlasts a client that takes the lock for a moment, to learn
// whether the runner lives.
const lockPatience = time.Second

// lockFolder creates and locks a state folder, and returns its real path.
func lockFolder(ctx context.Context, dir string) (resolved string, unlock func(), err error) {
	if err = os.MkdirAll(dir, 0o700); err == nil {
		resolved, err = tree.RealPath(dir)
	}
	if err != nil {
		return "", nil, fmt.Errorf("make the runner's state folder: %w", disk.Explain(err, dir))
	}
	lock := flock.New(filepath.Join(resolved, "lock"))
	ctx, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
		holder := "another runner"
		written, _ := os.ReadFile(lock.Path())
		if pid, err := strconv.Atoi(string(written)); err == nil {
			holder += fmt.Sprintf(" (process %d)", pid)
		}
		return "", nil, fmt.Errorf(
			"%s holds the state folder %s; stop it, or give this one a folder of its own with HEDDLE_HOME", holder, dir)
	} else if err != nil {
		return "", nil, fmt.Errorf("lock the runner's state folder: %w", disk.Explain(err, dir))
	}
	_ = os.WriteFile(lock.Path(), []byte(strconv.Itoa(os.Getpid())), 0o600) // Only the refusal above reads it.
	return resolved, func() { _ = lock.Unlock() }, nil
}
