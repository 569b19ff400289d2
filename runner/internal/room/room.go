// Package room lets an attempt wait out a disk that something else has filled, and so keep its work.
package room

import (
	"context"
	"io/fs"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/files/tree"
)

const (
	// Exhausted is the free space below which a disk counts as full.
	Exhausted = 1 << 20

	// A task that fills a disk soon fails, which makes room. Any other cause is better left to a retry elsewhere.
	longestWait  = 2 * time.Minute
	shortestWait = 10 * time.Second
	// pause is that between two looks, since nothing announces that space has returned.
	pause = 100 * time.Millisecond
)

// Waiter is the patience of one attempt. Its zero value has none. It is safe for concurrent use.
type Waiter struct {
	// stopped is closed when the attempt is to end.
	stopped <-chan struct{}
	began   time.Time

	mu      sync.Mutex
	folders []string
	// giveUp is zero unless it is waiting, or has given up.
	giveUp time.Time
}

// Patient has it wait from now on, until ctx ends. Call it before anything is written.
func (w *Waiter) Patient(ctx context.Context, began time.Time) {
	w.stopped = ctx.Done()
	w.began = began
}

// Watch adds files and folders in which the attempt writes.
func (w *Waiter) Watch(folders ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.folders = append(w.folders, folders...)
}

// Retry calls try until it does not fail for want of room, or the attempt's patience is over.
func (w *Waiter) Retry(try func() error) error {
	err := try()
	if !disk.IsFull(err) || w.began.IsZero() {
		return err
	}
	for disk.IsFull(err) && w.pause() {
		if w.check() == nil {
			err = try()
		}
	}
	if err == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.giveUp = time.Time{}
	}
	return err
}

// Await returns once its disks are not full, or its patience is over.
func (w *Waiter) Await() { _ = w.Retry(w.check) }

func (w *Waiter) check() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, dir := range w.folders {
		if err := disk.CheckFree(dir, Exhausted); disk.IsFull(err) {
			return err
		}
	}
	return nil
}

// pause reports whether to try again.
func (w *Waiter) pause() bool {
	w.mu.Lock()
	if w.giveUp.IsZero() {
		w.giveUp = time.Now().Add(patience(w.written()))
	}
	over := time.Now().After(w.giveUp)
	w.mu.Unlock()
	if over {
		return false
	}
	select {
	case <-w.stopped:
		return false
	case <-time.After(pause):
		return true
	}
}

// patience is how long an attempt waits that has written so much of a disk. Whoever has
// written most gives up first, which makes room for the others.
func patience(written, capacity int64) time.Duration {
	if written > capacity/4 {
		return 0
	}
	return max(shortestWait, longestWait/time.Duration(max(1, written>>20)))
}

// written returns the size of what is new in the attempt's folders, and that of the smallest disk with one.
func (w *Waiter) written() (size, capacity int64) {
	for _, dir := range w.folders {
		var stat unix.Statfs_t
		if unix.Statfs(dir, &stat) == nil {
			if total := int64(stat.Blocks * uint64(stat.Bsize)); capacity == 0 || total < capacity {
				capacity = total
			}
		}
		_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			if stamp, err := tree.Lstat(path); err == nil && stamp.Ctime >= w.began.UnixNano() {
				size += stamp.Size
			}
			return nil
		})
	}
	return size, capacity
}
