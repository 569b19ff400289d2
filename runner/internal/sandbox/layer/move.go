// Package layer handles what a launch has written to its own version of a folder, which is
// the upper layer of an overlay. A task made all that is in one, so no symlink is followed,
// and nothing here is called while a process of that task runs.
package layer

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/base/disk"
)

// isWhiteout reports whether an entry of a layer stands for a deletion.
func isWhiteout(mode fs.FileMode) bool { return mode&fs.ModeCharDevice != 0 }

// isOpaque reports whether a folder of a layer was removed and made again.
func isOpaque(dir string) bool {
	size, err := unix.Lgetxattr(dir, "user.overlay.opaque", nil)
	return err == nil && size > 0
}

// move does to the path to what a launch did at from, and takes from away.
func move(from, to string) error {
	source, err := os.Lstat(from)
	if err != nil {
		return err
	}
	if isWhiteout(source.Mode()) {
		return errors.Join(disk.RemoveAll(to), os.Remove(from))
	}
	target, err := os.Lstat(to)
	if source.IsDir() {
		// Go's modules, for one, are read-only, and even a rename writes to a folder.
		_ = os.Chmod(from, source.Mode().Perm()|0o700)
	}
	switch {
	case err != nil:
	case source.IsDir() && target.IsDir() && !isOpaque(from):
		return moveEntries(from, to, source.Mode())
	case source.IsDir() || target.IsDir():
		if err := disk.RemoveAll(to); err != nil {
			return err
		}
	}
	err = os.Rename(from, to)
	switch {
	case errors.Is(err, unix.EXDEV):
		return moveAcross(from, to, source)
	case err == nil && source.IsDir():
		return os.Chmod(to, source.Mode().Perm())
	}
	return err
}

func moveEntries(from, to string, mode fs.FileMode) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	_ = os.Chmod(to, mode.Perm()|0o700) // If that matters, the moves say so.
	for _, entry := range entries {
		if err := move(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())); err != nil {
			return err
		}
	}
	_ = os.Chmod(to, mode.Perm())
	return os.Remove(from)
}

// moveAcross is a rename from one filesystem to another.
func moveAcross(from, to string, source fs.FileInfo) (err error) {
	switch source.Mode().Type() {
	case fs.ModeDir:
		if err := os.Mkdir(to, 0o700); err != nil {
			return err
		}
		return moveEntries(from, to, source.Mode())
	case fs.ModeSymlink:
		var link string
		if link, err = os.Readlink(from); err == nil {
			err = renameio.Symlink(link, to)
		}
	case 0:
		err = copyFile(from, to, source)
	}
	if err != nil {
		return err
	}
	return os.Remove(from)
}

func copyFile(from, to string, source fs.FileInfo) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := renameio.NewPendingFile(to,
		renameio.WithTempDir(filepath.Dir(to)), renameio.WithStaticPermissions(source.Mode().Perm()))
	if err != nil {
		return err
	}
	defer func() { _ = out.Cleanup() }()
	if _, err := io.Copy(out, in); err != nil {
		return err
	}
	if err := out.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return os.Chtimes(to, source.ModTime(), source.ModTime())
}

// makeFolders makes base+path a folder, in place of whatever else is on the way there.
func makeFolders(base, path string) error {
	if path == "/" {
		return os.MkdirAll(base, 0o700)
	}
	if err := makeFolders(base, filepath.Dir(path)); err != nil {
		return err
	}
	dir := filepath.Join(base, path)
	if info, err := os.Lstat(dir); err == nil && info.IsDir() {
		return nil
	}
	return errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755))
}
