package worktree

import (
	"errors"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/core/manifest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	regular    = heddlev1.FileKind_FILE_KIND_REGULAR
	executable = heddlev1.FileKind_FILE_KIND_EXECUTABLE
	symlink    = heddlev1.FileKind_FILE_KIND_SYMLINK
	directory  = heddlev1.FileKind_FILE_KIND_DIRECTORY
	// special is the kind of FIFOs, sockets and devices, and of nothing at all.
	special = heddlev1.FileKind_FILE_KIND_UNSPECIFIED
)

// stamp is what lstat says about a path. The zero stamp is a missing path.
type stamp struct {
	inode              uint64
	size, mtime, ctime int64
	mode, user, group  uint32
	links              uint32
}

func stampOf(st *unix.Stat_t) stamp {
	return stamp{
		inode: st.Ino, size: st.Size, mtime: st.Mtim.Nano(), ctime: st.Ctim.Nano(),
		mode: asUint32(st.Mode), user: st.Uid, group: st.Gid, links: asUint32(st.Nlink),
	}
}

// asUint32 hides that a field's width differs from one platform to the next.
func asUint32[T uint16 | uint32 | uint64](field T) uint32 { return uint32(field) }

func lstat(path string) (stamp, error) {
	var st unix.Stat_t
	err := unix.Lstat(path, &st)
	for errors.Is(err, unix.EINTR) {
		err = unix.Lstat(path, &st)
	}
	switch {
	case err == nil:
		return stampOf(&st), nil
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENOTDIR):
		return stamp{}, nil
	}
	return stamp{}, &fs.PathError{Op: "lstat", Path: manifest.Quote(path), Err: err}
}

func (s stamp) kind() heddlev1.FileKind {
	switch s.mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return directory
	case unix.S_IFLNK:
		return symlink
	case unix.S_IFREG:
		if s.mode&0o100 != 0 {
			return executable
		}
		return regular
	}
	return special
}

func (s stamp) exists() bool { return s != stamp{} }

// isFile reports whether a tree can hold the path as a file or symlink.
func (s stamp) isFile() bool { return s.kind() != directory && s.kind() != special }

func (s stamp) perm() uint32 { return s.mode & 0o7777 }

// settledAt reports whether any write from now on is sure to change the stamp.
// File times move in ticks, so a second write within the same tick would not.
func (s stamp) settledAt(now time.Time) bool {
	tick := 25 * time.Millisecond
	if s.ctime%int64(10*time.Millisecond) == 0 { // A file system with coarse times.
		tick = 2 * time.Second
	}
	return s.ctime < now.Add(-tick).UnixNano()
}

// folderCheck finds what stands in the way of a path, and remembers the
// folders that it has looked at.
type folderCheck struct {
	root   string
	stamps map[string]stamp
}

func newFolderCheck(root string) folderCheck { return folderCheck{root, map[string]stamp{}} }

// obstacle returns the first parent of path that is not a real folder, with its
// stamp, or "" if there is none.
func (f folderCheck) obstacle(path string) (string, stamp, error) {
	for parent := range manifest.Parents(path) {
		st, ok := f.stamps[parent]
		if !ok {
			var err error
			if st, err = lstat(f.root + "/" + parent); err != nil {
				return "", stamp{}, err
			}
			f.stamps[parent] = st
		}
		if st.kind() != directory {
			return parent, st, nil
		}
	}
	return "", stamp{}, nil
}

// lstat is for a path that counts only if real folders lead to it.
func (f folderCheck) lstat(path string) (stamp, error) {
	obstacle, _, err := f.obstacle(path)
	if err != nil || obstacle != "" {
		return stamp{}, err
	}
	return lstat(f.root + "/" + path)
}
