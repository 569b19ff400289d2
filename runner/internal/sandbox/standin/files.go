package standin

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/heddle-run/heddle/internal/files/tree"
)

type kind int

const (
	absent kind = iota
	folder
	file
	link
	other
)

func kindOf(path string) kind {
	switch info, err := os.Lstat(path); {
	case err != nil:
		return absent
	case info.IsDir():
		return folder
	case info.Mode().IsRegular():
		return file
	case info.Mode().Type() == fs.ModeSymlink:
		return link
	}
	return other
}

// isPlainFolder reports whether dir is a folder with no symlink on the way to it.
func isPlainFolder(dir string) bool {
	resolved, _ := filepath.EvalSymlinks(dir)
	return resolved == dir && kindOf(dir) == folder
}

// namesIn returns nothing for a folder that the launch could not have read either.
func namesIn(dir string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// size bounds what is worth the time to copy.
type size struct{ entries, bytes int64 }

var (
	smallFolder = size{entries: 200, bytes: 4 << 20}
	// An agent takes minutes, and a cold build half of one.
	largestCache = size{entries: 50_000, bytes: 1 << 30}
)

const largestSetting = 256 << 10

func fits(dir string, left size) bool {
	return filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		left.entries--
		if info, err := entry.Info(); err == nil {
			left.bytes -= info.Size()
		}
		if left.entries < 0 || left.bytes < 0 {
			return errNotCopied
		}
		return nil
	}) == nil
}

var errNotCopied = errors.New("it is not to be copied")

// copySetting copies a small file, unless it is a program, which may look for its parts beside itself.
func copySetting(from, to string) error {
	in, err := os.OpenFile(from, tree.OpenFlags, 0)
	if err != nil {
		return errNotCopied
	}
	defer in.Close()
	info, err := in.Stat()
	if err != nil || info.Size() > largestSetting || info.Mode()&0o111 != 0 {
		return errNotCopied
	}
	return copyOpen(in, to)
}

func copyOpen(in *os.File, to string) error {
	info, err := in.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return errNotCopied
	}
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(out, io.LimitReader(in, info.Size()))
	return errors.Join(err, out.Close(), os.Chtimes(to, info.ModTime(), info.ModTime()))
}

// copyFolder copies what it can read of a folder that tasks are changing meanwhile.
func copyFolder(from *os.Root, name, to string) error {
	dir, err := from.OpenFile(name, tree.OpenFlags|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	entries, _ := dir.ReadDir(0)
	dir.Close()
	if err := os.Mkdir(to, 0o755); err != nil {
		return err
	}
	for _, entry := range entries {
		err := copyEntry(from, filepath.Join(name, entry.Name()), entry.Type(), filepath.Join(to, entry.Name()))
		if err != nil && !errors.Is(err, errNotCopied) && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

func copyEntry(from *os.Root, name string, mode fs.FileMode, to string) error {
	switch mode {
	case fs.ModeDir:
		return copyFolder(from, name, to)
	case fs.ModeSymlink:
		if target, err := from.Readlink(name); err == nil {
			return os.Symlink(target, to)
		}
	case 0:
		if in, err := from.OpenFile(name, tree.OpenFlags, 0); err == nil {
			defer in.Close()
			return copyOpen(in, to)
		}
	}
	return errNotCopied
}
