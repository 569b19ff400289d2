package tree

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
)

// Folder spares the system from looking up the folder's own path for each file.
type Folder struct {
	file *os.File
	fd   int
	// prefix is its path and a slash.
	prefix string
}

// anywhere takes whole paths.
var anywhere = Folder{fd: unix.AT_FDCWD}

// OpenFolder opens dir, which the caller closes.
func OpenFolder(dir string) (Folder, error) {
	// Without O_NONBLOCK, the os package spends four system calls on setting and clearing it.
	file, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NONBLOCK, 0)
	return Folder{file, int(file.Fd()), strings.TrimSuffix(dir, "/") + "/"}, err
}

// Close is harmless for a folder that is not open.
func (f Folder) Close() { _ = f.file.Close() }

// InFolders is InParallel for paths below root, of which those in one folder should be neighbours.
// do gets the folder of each, and its name there.
func InFolders(
	ctx context.Context, root string, count int, pathOf func(i int) string, do func(i int, in Folder, name string) error,
) error {
	return inStrides(ctx, count, func(from, to int) (err error) {
		var folder Folder
		var current string
		defer func() { folder.Close() }()
		for i := from; i < to; i++ {
			dir, name := path.Split(pathOf(i))
			if i == from || dir != current {
				folder.Close()
				current = dir
				if folder, err = OpenFolder(root + "/" + dir); err != nil {
					return err
				}
			}
			if err := do(i, folder, name); err != nil {
				return err
			}
		}
		return nil
	})
}

// call makes a system call about name, again if a signal interrupts it.
func (f Folder) call(op, name string, do func() error) error {
	err := do()
	for errors.Is(err, unix.EINTR) {
		err = do()
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: manifest.Quote(f.prefix + name), Err: err}
	}
	return nil
}

// Lstat returns the stamp of a path below the folder.
func (f Folder) Lstat(name string) (Stamp, error) {
	var st unix.Stat_t
	if unix.Fstatat(f.fd, name, &st, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return Lstat(f.prefix + name)
	}
	return stampOf(&st), nil
}

// SetTime sets the time of a file or of a symlink itself, in nanoseconds.
func (f Folder) SetTime(name string, at int64) error {
	return f.call("set the time of", name, func() error {
		times := []unix.Timespec{unix.NsecToTimespec(at), unix.NsecToTimespec(at)}
		return unix.UtimesNanoAt(f.fd, name, times, unix.AT_SYMLINK_NOFOLLOW)
	})
}

// create is CreateFile for a name in the folder.
func (f Folder) create(name string, version manifest.File, blobs blob.Source, finish func(*os.File) error) error {
	if version.Kind == Symlink {
		var target strings.Builder
		if err := CopyBlob(&target, version, blobs); err != nil {
			return err
		}
		return f.call("symlink", name, func() error { return unix.Symlinkat(target.String(), f.fd, name) })
	}
	var fd int
	err := f.call("open", name, func() (err error) {
		const flags = unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL | unix.O_CLOEXEC
		fd, err = unix.Openat(f.fd, name, flags, uint32(CreateMode(version.Kind)))
		return err
	})
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), f.prefix+name)
	err = CopyBlob(file, version, blobs)
	if err == nil && finish != nil {
		err = finish(file)
	}
	return errors.Join(err, file.Close())
}
