package project

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// replacedDir has a numbered folder for each Apply that replaced ignored files.
const replacedDir = PrivateDir + "/replaced"

// keepCopies saves the files at paths in a new folder, which it returns. git has
// no copy of them, so no later Apply may overwrite these.
func keepCopies(root string, paths []string) (kept string, err error) {
	if len(paths) == 0 {
		return "", nil
	}
	if _, err := MakePrivateDir(root); err != nil {
		return "", err
	}
	if err := os.MkdirAll(root+"/"+replacedDir, 0o777); err != nil {
		return "", err
	}
	err = fs.ErrExist
	for number := 1; errors.Is(err, fs.ErrExist); number++ {
		kept = replacedDir + "/" + strconv.Itoa(number)
		err = os.Mkdir(root+"/"+kept, 0o700)
	}
	if err != nil {
		return "", err
	}
	for _, path := range paths {
		from, to := root+"/"+path, root+"/"+kept+"/"+path
		if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
			return "", err
		}
		// The file stays in place until its successor comes. os.Link follows a symlink on macOS.
		if unix.Linkat(unix.AT_FDCWD, from, unix.AT_FDCWD, to, 0) == nil {
			continue
		}
		if err := copyFile(from, to); err != nil {
			return "", err
		}
	}
	return kept, nil
}

// placeFile puts a staged file in its place in one step, even if that is on
// another file system, as a volume that is mounted inside the workspace is.
func placeFile(staged, to string) error {
	if err := os.Rename(staged, to); !errors.Is(err, unix.EXDEV) {
		return err
	}
	return copyFile(staged, to)
}

// copyFile makes a file or symlink appear whole.
func copyFile(from, to string) error {
	st, err := tree.Lstat(from)
	if err != nil {
		return err
	}
	// With a fixed name, what a killed apply has left is found by the next.
	temp := filepath.Join(filepath.Dir(to), stagingDir)
	if err := os.RemoveAll(temp); err != nil {
		return err
	}
	defer os.Remove(temp)
	version := manifest.File{Kind: st.Kind(), Size: st.Size}
	err = tree.CreateFile(temp, version, fileSource{from, st}, func(file *os.File) error {
		_ = file.Chmod(fs.FileMode(st.Perm()).Perm()) // A volume may have no modes.
		return file.Sync()
	})
	if err != nil {
		return err
	}
	return os.Rename(temp, to)
}

// fileSource is a blob.Source that has one file, whatever it is asked for.
type fileSource struct {
	path  string
	stamp tree.Stamp
}

func (f fileSource) Open(digest.Digest) (io.ReadCloser, error) {
	return tree.OpenContent(f.path, f.stamp.Kind())
}
