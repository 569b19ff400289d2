// Package pool owns a runner's caches, which several runners may share: its blobs, its warm
// checkouts, its build caches, its mirrors and its copies of what setup made. A checkout is
// taken under a file lock, and belongs to one workspace at a time.
package pool

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/heddle-run/heddle/internal/base/disk"
)

// What each numbered folder holds.
const (
	lockFile      = "lock"
	workspaceFile = "workspace"
	goodFile      = "caches-are-good"
	checkoutDir   = "checkout"
)

// Pool is a folder of checkouts.
type Pool struct {
	Dir string
	// Capacity is how many are made before one passes to another workspace. More
	// are made only while all are taken.
	Capacity int
}

// Place is the folder of one checkout, held until Release.
type Place struct {
	dir string
	// Lock keeps others out for as long as any process has it open.
	Lock *os.File
}

// Take returns a place that is empty or was last used for the same workspace.
func (p Pool) Take(workspace string) (*Place, error) {
	b, err := p.find(workspace)
	if err == nil {
		if err = b.assign(workspace); err != nil {
			b.Release()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("take a checkout: %w", disk.Explain(err, p.Dir))
	}
	return b, nil
}

// Regular takes the place that it had last time, if it can. The zero value has had none.
type Regular struct{ last string }

// Take is that of a Pool.
func (r *Regular) Take(p Pool, workspace string) (*Place, error) {
	if r.last != "" && readText(r.last, workspaceFile) == workspace {
		if b, _ := tryFolder(r.last); b != nil && readText(r.last, workspaceFile) == workspace {
			return b, nil
		} else if b != nil {
			b.Release()
		}
	}
	b, err := p.Take(workspace)
	if err == nil {
		r.last = b.dir
	}
	return b, err
}

func (p Pool) find(workspace string) (*Place, error) {
	type candidate struct {
		number int
		used   time.Time
	}
	var others []candidate
	var empty []int
	count := 0
	for ; ; count++ {
		info, err := os.Stat(filepath.Join(p.folder(count), lockFile))
		if err != nil {
			break
		}
		if owner := readText(p.folder(count), workspaceFile); owner == "" {
			empty = append(empty, count)
		} else if owner != workspace {
			others = append(others, candidate{count, info.ModTime()})
		} else if b, err := p.try(count); b != nil || err != nil {
			return b, err
		}
	}
	for _, number := range empty {
		if b, err := p.try(number); b != nil || err != nil {
			return b, err
		}
	}
	if count >= p.Capacity {
		slices.SortFunc(others, func(a, b candidate) int { return a.used.Compare(b.used) })
		for _, other := range others {
			if b, err := p.try(other.number); b != nil || err != nil {
				return b, err
			}
		}
	}
	for ; ; count++ {
		if b, err := p.try(count); b != nil || err != nil {
			return b, err
		}
	}
}

func (p Pool) folder(number int) string { return filepath.Join(p.Dir, strconv.Itoa(number)) }

// try returns nil if somebody has the place.
func (p Pool) try(number int) (*Place, error) { return tryFolder(p.folder(number)) }

// Single returns the place of a folder that is part of no pool.
func Single(dir string) (*Place, error) {
	b, err := tryFolder(dir)
	if err == nil && b == nil {
		err = fmt.Errorf("a command of an earlier try is still running in %s; wait for it to end", dir)
	}
	return b, err
}

func tryFolder(dir string) (*Place, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		lock.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, nil
		}
		return nil, fmt.Errorf("lock %s: %w", lock.Name(), err)
	}
	touch(lock.Name())
	return &Place{dir: dir, Lock: lock}, nil
}

func (b *Place) assign(workspace string) error {
	if readText(b.dir, workspaceFile) == workspace {
		return nil
	}
	if err := b.Empty(); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(b.dir, workspaceFile), []byte(workspace), 0o600)
}

// Dir returns the folder for the checkout.
func (b *Place) Dir() string { return filepath.Join(b.dir, checkoutDir) }

// Empty removes the checkout with its caches.
func (b *Place) Empty() error {
	_, err := b.BorrowCaches()
	return errors.Join(err, os.RemoveAll(filepath.Join(b.dir, workspaceFile)), disk.RemoveAll(b.Dir()))
}

// BorrowCaches reports whether the checkout's caches are as a successful attempt left
// them. From now until ReturnCaches they are not, so a crash needs no record.
func (b *Place) BorrowCaches() (good bool, _ error) {
	err := os.Remove(filepath.Join(b.dir, goodFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// ReturnCaches notes that the attempt has succeeded.
func (b *Place) ReturnCaches() error {
	return disk.Explain(os.WriteFile(filepath.Join(b.dir, goodFile), nil, 0o600), b.dir)
}

// Release gives the place back.
func (b *Place) Release() { release(b.Lock) }

// release notes the time of a use, and ends it.
func release(lock *os.File) {
	touch(lock.Name())
	// Closing alone would wait for every copy, such as one in a child about to exec.
	_ = syscall.Flock(int(lock.Fd()), syscall.LOCK_UN)
	lock.Close()
}

func readText(dir, name string) string {
	data, _ := os.ReadFile(filepath.Join(dir, name))
	return string(data)
}
