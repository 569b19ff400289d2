package worktree

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/digest"
	"github.com/heddle-run/heddle/internal/manifest"
	"github.com/heddle-run/heddle/internal/scope"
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

// ErrChanged means that a file is no longer what it was when it was listed.
var ErrChanged = errors.New("changed while it was being read")

// stamp is what lstat says about a path. The zero stamp is a missing path.
type stamp struct {
	inode              uint64
	size, mtime, ctime int64
	mode               uint32
}

func stampOf(st *unix.Stat_t) stamp {
	return stamp{inode: st.Ino, size: st.Size, mtime: st.Mtim.Nano(), ctime: st.Ctim.Nano(), mode: widen(st.Mode)}
}

// widen hides that a mode has 16 bits on macOS and 32 on Linux.
func widen[T uint16 | uint32](mode T) uint32 { return uint32(mode) }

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

// openFlags keep a path that has just become a symlink or a FIFO from being
// followed or from blocking.
const openFlags = os.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK

// openContent reads a file's bytes, or a symlink's target.
func openContent(path string, kind heddlev1.FileKind) (io.ReadCloser, error) {
	if kind == symlink {
		return linkContent(os.Readlink(path))
	}
	return fileContent(os.OpenFile(path, openFlags, 0))
}

func linkContent(target string, err error) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(target)), err
}

func fileContent(file *os.File, err error) (io.ReadCloser, error) {
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, fmt.Errorf("%s %w", manifest.Quote(file.Name()), ErrChanged)
	}
	return file, nil
}

var copyBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// copyPooled is io.Copy without a new buffer for each of many small files.
func copyPooled(w io.Writer, r io.Reader) (int64, error) {
	buffer := copyBuffers.Get().(*[64 << 10]byte)
	defer copyBuffers.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{r}, buffer[:])
}

func hashFile(path string, kind heddlev1.FileKind) (manifest.File, error) {
	content, err := openContent(path, kind)
	if err != nil {
		return manifest.File{}, err
	}
	defer content.Close()
	hash := sha256.New()
	size, err := copyPooled(hash, content)
	return manifest.File{Kind: kind, Digest: digest.Digest(hash.Sum(nil)), Size: size}, err
}

// walk visits all below root, each folder before its content and only if
// visit asks for that. It follows no symlink, and visit may remove what it sees.
func walk(ctx context.Context, root string, visit func(path string, st stamp) (descend bool, err error)) error {
	for pending := []string{""}; len(pending) > 0; {
		prefix := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if err := ctx.Err(); err != nil {
			return err
		}
		names, stamps, err := readFolder(root + "/" + prefix)
		if err != nil {
			return err
		}
		for i, name := range names {
			if !stamps[i].exists() {
				continue
			}
			descend, err := visit(prefix+name, stamps[i])
			if err != nil {
				return err
			}
			if descend && stamps[i].kind() == directory {
				pending = append(pending, prefix+name+"/")
			}
		}
	}
	return nil
}

func readFolder(dir string) ([]string, []stamp, error) {
	folder, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, nil, err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(-1)
	if err != nil {
		return nil, nil, err
	}
	slices.Sort(names)
	stamps := make([]stamp, len(names))
	fd := int(folder.Fd())
	var st unix.Stat_t
	for i, name := range names {
		if unix.Fstatat(fd, name, &st, unix.AT_SYMLINK_NOFOLLOW) == nil {
			stamps[i] = stampOf(&st)
		} else if stamps[i], err = lstat(dir + name); err != nil {
			return nil, nil, err
		}
	}
	return names, stamps, nil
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

// inParallel calls do for each index below count, until one fails.
func inParallel(ctx context.Context, count int, do func(i int) error) error {
	const stride = 32 // Neighbours share a folder, whose lock they would fight over.
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(runtime.GOMAXPROCS(0), 8, (count+stride-1)/stride) {
		group.Go(func() error {
			for ctx.Err() == nil {
				end := int(next.Add(stride))
				if end-stride >= count {
					return nil
				}
				for i := end - stride; i < min(end, count); i++ {
					if err := do(i); err != nil {
						return err
					}
				}
			}
			return ctx.Err()
		})
	}
	return group.Wait()
}

// Readlink looks up the symlinks below root.
func Readlink(root string) scope.Readlink {
	return func(path string) (string, bool) {
		target, err := os.Readlink(filepath.Join(root, path))
		return target, err == nil
	}
}
