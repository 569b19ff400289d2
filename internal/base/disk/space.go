package disk

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"
)

// IsFull reports whether err comes from a full disk or a used-up quota.
func IsFull(err error) bool {
	return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT)
}

type fullError struct {
	path, mount string
	cause       error
}

func (e *fullError) Error() string {
	return fmt.Sprintf("the disk that holds %s (mounted at %s) is full; free some space there: %v",
		e.path, e.mount, e.cause)
}

func (e *fullError) Unwrap() error { return e.cause }

// Explain names the disk that holds path if err says that it is full. Any
// other error, or one that is already explained, is returned as it is.
func Explain(err error, path string) error {
	if _, explained := errors.AsType[*fullError](err); explained || !IsFull(err) {
		return err
	}
	return &fullError{path: path, mount: mountPoint(path), cause: err}
}

// CheckFree returns an error that satisfies IsFull if fewer than need bytes
// are free on the disk that holds dir, or will hold it.
func CheckFree(dir string, need uint64) error {
	var stat unix.Statfs_t
	err := unix.Statfs(dir, &stat)
	if err != nil {
		err = unix.Statfs(nearestExisting(dir), &stat)
	}
	if err != nil {
		return fmt.Errorf("measure the free space in %s: %w", dir, err)
	}
	free := stat.Bavail * uint64(stat.Bsize)
	if free >= need {
		return nil
	}
	return Explain(fmt.Errorf("%s free, %s needed: %w", humanize.IBytes(free), humanize.IBytes(need), unix.ENOSPC), dir)
}

func nearestExisting(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			return resolved
		}
	}
	return path
}

func mountPoint(path string) string {
	for path = nearestExisting(path); path != filepath.Dir(path); path = filepath.Dir(path) {
		var here, above unix.Stat_t
		if unix.Stat(path, &here) != nil || unix.Stat(filepath.Dir(path), &above) != nil || here.Dev != above.Dev {
			break
		}
	}
	return path
}
