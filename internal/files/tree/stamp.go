package tree

import (
	"errors"
	"io/fs"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/core/manifest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	Regular    = heddlev1.FileKind_FILE_KIND_REGULAR
	Executable = heddlev1.FileKind_FILE_KIND_EXECUTABLE
	Symlink    = heddlev1.FileKind_FILE_KIND_SYMLINK
	Directory  = heddlev1.FileKind_FILE_KIND_DIRECTORY
	// Special is the kind of FIFOs, sockets and devices, and of nothing at all.
	Special = heddlev1.FileKind_FILE_KIND_UNSPECIFIED
)

// Stamp is what lstat says about a path. The zero stamp is a missing path.
type Stamp struct {
	Inode              uint64
	Size, Mtime, Ctime int64
	Mode, User, Group  uint32
	Links              uint32
}

func stampOf(st *unix.Stat_t) Stamp {
	return Stamp{
		Inode: st.Ino, Size: st.Size, Mtime: st.Mtim.Nano(), Ctime: st.Ctim.Nano(),
		Mode: asUint32(st.Mode), User: st.Uid, Group: st.Gid, Links: asUint32(st.Nlink),
	}
}

// asUint32 hides that a field's width differs from one platform to the next.
func asUint32[T uint16 | uint32 | uint64](field T) uint32 { return uint32(field) }

// Lstat returns the stamp of a path, which need not exist.
func Lstat(path string) (Stamp, error) {
	var st unix.Stat_t
	err := unix.Lstat(path, &st)
	for errors.Is(err, unix.EINTR) {
		err = unix.Lstat(path, &st)
	}
	switch {
	case err == nil:
		return stampOf(&st), nil
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENOTDIR):
		return Stamp{}, nil
	}
	return Stamp{}, &fs.PathError{Op: "lstat", Path: manifest.Quote(path), Err: err}
}

// Kind says what is at the path.
func (s Stamp) Kind() heddlev1.FileKind {
	switch s.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return Directory
	case unix.S_IFLNK:
		return Symlink
	case unix.S_IFREG:
		if s.Mode&0o100 != 0 {
			return Executable
		}
		return Regular
	}
	return Special
}

// Exists reports whether anything is.
func (s Stamp) Exists() bool { return s != Stamp{} }

// IsFile reports whether a tree can hold the path as a file or symlink.
func (s Stamp) IsFile() bool { return s.Kind() != Directory && s.Kind() != Special }

// Perm returns the mode without the type.
func (s Stamp) Perm() uint32 { return s.Mode & 0o7777 }

// OthersPerm is all that a private file's mode lacks.
const OthersPerm = 0o077

// IsPrivate reports whether the path is a file that only its owner may use.
func (s Stamp) IsPrivate() bool { return s.IsFile() && s.Kind() != Symlink && s.Perm()&OthersPerm == 0 }

// SettledAt reports whether any write from now on is sure to change the stamp.
// File times move in ticks, so a second write within the same tick would not.
func (s Stamp) SettledAt(now time.Time) bool {
	tick := 25 * time.Millisecond
	if s.Ctime%int64(10*time.Millisecond) == 0 { // A file system with coarse times.
		tick = 2 * time.Second
	}
	return s.Ctime < now.Add(-tick).UnixNano()
}

// FolderCheck finds what stands in the way of a path, and remembers the
// folders that it has looked at.
type FolderCheck struct {
	Root   string
	stamps map[string]Stamp
}

// NewFolderCheck is for the paths below root.
func NewFolderCheck(root string) FolderCheck { return FolderCheck{root, map[string]Stamp{}} }

// Obstacle returns the first parent of path that is not a real folder, with its
// stamp, or "" if there is none.
func (f FolderCheck) Obstacle(path string) (string, Stamp, error) {
	// A folder is looked at only after all above it.
	if end := strings.LastIndexByte(path, '/'); end > 0 && f.stamps[path[:end]].Kind() == Directory {
		return "", Stamp{}, nil
	}
	for parent := range manifest.Parents(path) {
		st, ok := f.stamps[parent]
		if !ok {
			var err error
			if st, err = Lstat(f.Root + "/" + parent); err != nil {
				return "", Stamp{}, err
			}
			f.stamps[parent] = st
		}
		if st.Kind() != Directory {
			return parent, st, nil
		}
	}
	return "", Stamp{}, nil
}

// Lstat is for a path that counts only if real folders lead to it.
func (f FolderCheck) Lstat(path string) (Stamp, error) {
	obstacle, _, err := f.Obstacle(path)
	if err != nil || obstacle != "" {
		return Stamp{}, err
	}
	return Lstat(f.Root + "/" + path)
}
