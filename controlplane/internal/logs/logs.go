// Package logs owns the logs of running attempts, in a folder or a bucket. In a
// folder they are not flushed: a runner keeps its own copy until its result, which
// holds the whole log, is accepted. Those of a lost attempt stay here.
package logs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/heddle-run/heddle/internal/base/disk"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// MaxBytes is above the runner's own cap, so only a broken runner meets it.
const MaxBytes = 128 << 20

// ErrTooLong means that a log has reached its limit.
var ErrTooLong = fmt.Errorf("a live log may have at most %d MiB", MaxBytes>>20)

// Dir is the folder of live logs. Attempt ids are the controller's own, and so
// are safe as file names.
type Dir struct {
	root string

	mu      sync.Mutex
	writers map[string]*writers // by attempt
	// folders has the attempts that have one. Most end too soon for that, and
	// removing their logs then costs no system call.
	folders map[string]bool
}

// writers are the calls that may be about to append to one attempt's logs.
type writers struct {
	count   int
	removed bool
}

// NewDir returns the live logs under root.
func NewDir(root string) *Dir {
	d := &Dir{root: root, writers: map[string]*writers{}, folders: map[string]bool{}}
	existing, _ := os.ReadDir(root) // What is missed here is left to garbage collection.
	for _, folder := range existing {
		d.folders[folder.Name()] = true
	}
	return d
}

func (d *Dir) makeFolder(attempt string) error {
	err := os.MkdirAll(filepath.Join(d.root, attempt), 0o700)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.folders[attempt] = true
	return err
}

func (d *Dir) hasFolder(attempt string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.folders[attempt]
}

// Announce must come before a writer checks that the attempt still runs, and
// done after its Append. A Remove between the two is then repeated by done, so
// the late Append leaves nothing behind.
func (d *Dir) Announce(attempt string) (done func() error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	w := cmp.Or(d.writers[attempt], &writers{})
	d.writers[attempt] = w
	w.count++
	return func() error {
		d.mu.Lock()
		w.count--
		last, removed := w.count == 0, w.removed
		if last {
			delete(d.writers, attempt)
		}
		d.mu.Unlock()
		if last && removed {
			return d.Remove(attempt)
		}
		return nil
	}
}

func (d *Dir) path(attempt string, kind heddlev1.OutputKind) string {
	return filepath.Join(d.root, attempt, kind.String())
}

// Append writes data at offset, and returns the log's size. Repeating it
// changes nothing, and data beyond the end is not taken.
func (d *Dir) Append(
	_ context.Context, attempt string, kind heddlev1.OutputKind, offset int64, data []byte,
) (size int64, err error) {
	defer func() { err = disk.Explain(err, d.root) }()
	if offset > MaxBytes-int64(len(data)) {
		return 0, ErrTooLong
	}
	if err := d.makeFolder(attempt); err != nil {
		return 0, err
	}
	file, err := os.OpenFile(d.path(attempt, kind), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	if offset > info.Size() {
		return info.Size(), nil
	}
	_, err = file.WriteAt(data, offset)
	return max(info.Size(), offset+int64(len(data))), err
}

// Pause returns how long to hold back the answer to an append, which on a disk is cheap.
func (d *Dir) Pause(int) time.Duration { return 0 }

// Open returns a log, or nil if nothing has been appended to it.
func (d *Dir) Open(_ context.Context, attempt string, kind heddlev1.OutputKind) (*os.File, error) {
	file, err := os.Open(d.path(attempt, kind))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return file, err
}

// Remove deletes an attempt's logs.
func (d *Dir) Remove(attempt string) error {
	d.mu.Lock()
	if w := d.writers[attempt]; w != nil {
		w.removed = true
	}
	exists := d.folders[attempt]
	delete(d.folders, attempt)
	d.mu.Unlock()
	if !exists {
		return nil
	}
	return os.RemoveAll(filepath.Join(d.root, attempt))
}

// Erase is Remove for garbage collection, which goes by what is on the disk.
func (d *Dir) Erase(_ context.Context, attempt string) error {
	return errors.Join(d.Remove(attempt), os.RemoveAll(filepath.Join(d.root, attempt)))
}

// List returns the size of each attempt's logs.
func (d *Dir) List(context.Context) (map[string]int64, error) {
	folders, err := os.ReadDir(d.root)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	sizes := map[string]int64{}
	for _, folder := range folders {
		var size int64
		files, _ := os.ReadDir(filepath.Join(d.root, folder.Name())) // Its attempt may have ended meanwhile.
		for _, file := range files {
			if info, err := file.Info(); err == nil {
				size += info.Size()
			}
		}
		sizes[folder.Name()] = size
	}
	return sizes, err
}

// Live keeps the logs of attempts that have no result. Dir says what each call does.
type Live interface {
	Announce(attempt string) (done func() error)
	Append(ctx context.Context, attempt string, kind heddlev1.OutputKind, offset int64, data []byte) (size int64, err error)
	Pause(size int) time.Duration
	Open(ctx context.Context, attempt string, kind heddlev1.OutputKind) (*os.File, error)
	// Remove is called on the loop's goroutine, and must not wait for the network.
	Remove(attempt string) error
	List(context.Context) (map[string]int64, error)
	Erase(ctx context.Context, attempt string) error
}

// Kinds are those of the outputs that are appended while the attempt runs.
var Kinds = []heddlev1.OutputKind{
	heddlev1.OutputKind_OUTPUT_KIND_STDOUT, heddlev1.OutputKind_OUTPUT_KIND_STDERR,
	heddlev1.OutputKind_OUTPUT_KIND_SETUP, heddlev1.OutputKind_OUTPUT_KIND_VERIFY,
	heddlev1.OutputKind_OUTPUT_KIND_SERVICES, heddlev1.OutputKind_OUTPUT_KIND_ORDER,
}

// IsLog reports whether a kind is one of Kinds.
func IsLog(kind heddlev1.OutputKind) bool { return slices.Contains(Kinds, kind) }
