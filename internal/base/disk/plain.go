package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// ReadPlain's own refusals.
var (
	ErrNotPlain = errors.New("it is not a plain file")
	ErrTooLarge = errors.New("it is too large")
)

// Opener is os.OpenFile, or the method of that name of an os.Root.
type Opener func(name string, flags int, perm fs.FileMode) (*os.File, error)

// ReadPlain reads a file at a path where a task may have put anything. It does not wait
// for a named pipe, and reads no more than limit bytes.
func ReadPlain(open Opener, name string, limit int64) ([]byte, error) {
	file, err := open(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	switch info, err := file.Stat(); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("read %s: %w", name, ErrNotPlain)
	case info.Size() > limit:
		return nil, fmt.Errorf("read %s: %w: the limit is %d bytes", name, ErrTooLarge, limit)
	}
	return io.ReadAll(io.LimitReader(file, limit))
}
