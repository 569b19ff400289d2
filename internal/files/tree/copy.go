package tree

import (
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// CopyPath copies a file or a symlink that has the stamp st, to a path where nothing is. For a
// folder, which must be there, it copies only the attributes. The copy shares no inode with
// its source, but on Linux it shares the blocks if the file system has reflinks.
func CopyPath(from, to string, st Stamp) error {
	switch st.Kind() {
	case Symlink:
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return os.Symlink(target, to)
	case Directory:
		return copyAttributes(from, to)
	case Regular, Executable:
		return copyRegular(from, to, st)
	}
	return errors.New("it is no file, folder or symlink")
}

func copyRegular(from, to string, st Stamp) error {
	source, err := FileContent(os.OpenFile(from, OpenFlags, 0))
	if err != nil {
		return err
	}
	defer source.Close()
	file, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL|unix.O_NONBLOCK, 0o600)
	if err != nil {
		return err
	}
	size, err := io.Copy(file, source) // Between two files this is copy_file_range(2), which clones if it can.
	if err == nil && size != st.Size {
		err = ErrChanged
	}
	return errors.Join(err, copyAttributes(from, to), unix.Fchmod(int(file.Fd()), st.Perm()), file.Close())
}

// copyAttributes copies the user's extended attributes, by which an overlay marks the folders that hide others.
func copyAttributes(from, to string) error {
	size, err := unix.Llistxattr(from, nil)
	if err != nil || size == 0 {
		return nil //nolint:nilerr // The file system has none.
	}
	const longestValue = 64 << 10
	names, value := make([]byte, size), make([]byte, longestValue)
	if size, err = unix.Llistxattr(from, names); err != nil {
		return err
	}
	for _, name := range SplitNUL(string(names[:size])) {
		if !strings.HasPrefix(name, "user.") {
			continue
		}
		if size, err = unix.Lgetxattr(from, name, value); err == nil {
			err = unix.Lsetxattr(to, name, value[:size], 0)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
