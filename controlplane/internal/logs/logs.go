// Package logs owns the logs of running attempts on the controller's disk.
// They are not flushed: a runner keeps its own copy until its result, which
// holds the whole log, is accepted. Those of a lost attempt stay here.
package logs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/heddle-run/heddle/internal/disk"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxBytes is above the runner's own cap, so only a broken runner meets it.
const maxBytes = 128 << 20

// ErrTooLong means that a log has reached its limit.
var ErrTooLong = fmt.Errorf("a live log may have at most %d MiB", maxBytes>>20)

// Dir is the folder of live logs. Attempt ids are the controller's own, and so
// are safe as file names.
type Dir string

func (d Dir) path(attempt string, kind heddlev1.OutputKind) string {
	return filepath.Join(string(d), attempt, kind.String())
}

// Append writes data at offset, and returns the log's size. Repeating it
// changes nothing, and data beyond the end is not taken.
func (d Dir) Append(attempt string, kind heddlev1.OutputKind, offset int64, data []byte) (size int64, err error) {
	defer func() { err = disk.Explain(err, string(d)) }()
	if offset > maxBytes-int64(len(data)) {
		return 0, ErrTooLong
	}
	path := d.path(attempt, kind)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return 0, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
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

// Open returns a log, or nil if nothing has been appended to it.
func (d Dir) Open(attempt string, kind heddlev1.OutputKind) (*os.File, error) {
	file, err := os.Open(d.path(attempt, kind))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return file, err
}

// Remove deletes an attempt's logs.
func (d Dir) Remove(attempt string) error { return os.RemoveAll(filepath.Join(string(d), attempt)) }
