package mounts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Build gives the calling thread a new mount namespace with a layout. That thread must be
// locked, and fit for nothing else afterwards.
func Build(layout Layout) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	// What the host mounts later would arrive writable.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("part from the host's mounts: %w", err)
	}
	unix.Umask(0)
	s, err := openStage(layout)
	if err != nil {
		return err
	}
	defer s.close()

	// Every part is taken from the host before any of them covers it.
	parts := make([]int, len(layout.Mounts))
	for i, m := range layout.Mounts {
		if parts[i], err = s.prepare(m); err != nil && !m.isGone(err) {
			return fmt.Errorf("prepare %s: %w", m.Target, err)
		}
	}
	if err := setReadOnly(unix.AT_FDCWD, "/", unix.AT_RECURSIVE); err != nil {
		return fmt.Errorf("make the host read-only: %w", err)
	}
	for i, m := range layout.Mounts {
		if parts[i] < 0 {
			continue
		}
		err := attach(parts[i], m.Target)
		// What was to be hidden may have been deleted since, and then no mountpoint can be made.
		if err != nil && !m.isGone(err) && (!m.onlyHides() || !errors.Is(err, unix.EROFS)) {
			return fmt.Errorf("mount %s: %w", m.Target, err)
		}
	}
	// Only now, since mountpoints were made in these.
	for i, m := range layout.Mounts {
		if m.Kind == Memory && !m.Writable {
			err = errors.Join(err, setReadOnly(parts[i], "", unix.AT_EMPTY_PATH))
		}
	}
	return err
}

func (m Mount) isGone(err error) bool { return m.Bystander && errors.Is(err, unix.ENOENT) }

func setReadOnly(dirfd int, path string, flags uint) error {
	err := unix.MountSetattr(dirfd, path, flags, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	return os.NewSyscallError("mount_setattr", err)
}

// openPath follows no symlink, since a task may have put one on the way.
func openPath(path string) (int, error) {
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(unix.AT_FDCWD, path, how)
	if err != nil {
		return -1, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return fd, nil
}

// attach puts a part in its place.
func attach(part int, target string) error {
	var stat unix.Stat_t
	if err := unix.Fstat(part, &stat); err != nil {
		return err
	}
	point, err := openPoint(target, stat.Mode&unix.S_IFMT == unix.S_IFDIR)
	if err != nil {
		return err
	}
	defer unix.Close(point)
	if err := unix.MoveMount(part, "", point, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH); err != nil {
		return os.NewSyscallError("move_mount", err)
	}
	if target != "/" {
		return nil
	}
	// A mount on the root is not seen until it becomes the root. The old one then lies on top of it.
	return errors.Join(unix.Fchdir(part), unix.PivotRoot(".", "."), unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/"))
}

// openPoint opens a mountpoint, which it makes if need be.
func openPoint(path string, isDir bool) (int, error) {
	point, err := openPath(path)
	if !errors.Is(err, unix.ENOENT) {
		return point, err
	}
	parent, err := openPoint(filepath.Dir(path), true)
	if err != nil {
		return -1, err
	}
	defer unix.Close(parent)
	if isDir {
		err = unix.Mkdirat(parent, filepath.Base(path), 0o755)
	} else {
		err = unix.Mknodat(parent, filepath.Base(path), unix.S_IFREG|0o600, 0)
	}
	if err != nil {
		return -1, &fs.PathError{Op: "make", Path: path, Err: err}
	}
	return openPath(path)
}

// stage is a folder in memory, where the parts that the host lacks are made. It is the
// thread's working folder, so that no odd character of a path gets into a mount's options.
type stage struct {
	names int
	// kept is where the layout's Kept are mounted as one, or empty.
	kept string
	open []int
}

func openStage(layout Layout) (*stage, error) {
	if err := unix.Mount("heddle", layout.Stage, "tmpfs", unix.MS_NOSUID, "mode=700"); err != nil {
		return nil, fmt.Errorf("mount a folder in memory: %w", err)
	}
	s := &stage{}
	if err := unix.Chdir(layout.Stage); err != nil || len(layout.Kept) == 0 {
		return s, err
	}
	// These often lie inside the home, and no layer of an overlay may lie inside another.
	// An overlay of their own hides that, and wants at least two layers.
	empty, err := s.folder(nil)
	if err != nil {
		return s, err
	}
	layers, err := s.refer(layout.Kept...)
	if err == nil {
		s.kept, err = s.mount("overlay", "userxattr,lowerdir="+strings.Join(append(layers, empty), ":"))
	}
	if err != nil {
		s.close()
		return nil, fmt.Errorf("mount the caches: %w", err)
	}
	return s, nil
}

func (s *stage) close() {
	for _, fd := range s.open {
		_ = unix.Close(fd)
	}
}

func (s *stage) newName() string {
	s.names++
	return strconv.Itoa(s.names)
}

// refer returns a plain name for each of paths.
func (s *stage) refer(paths ...string) (names []string, _ error) {
	for _, path := range paths {
		fd, err := openPath(path)
		if err != nil {
			return nil, err
		}
		s.open = append(s.open, fd)
		names = append(names, "/proc/thread-self/fd/"+strconv.Itoa(fd))
	}
	return names, nil
}

func (s *stage) folder(entries []Entry) (string, error) {
	name := s.newName()
	if err := os.Mkdir(name, 0o755); err != nil {
		return "", err
	}
	return name, fill(name, entries)
}

func fill(dir string, entries []Entry) (err error) {
	for _, e := range entries {
		switch path := filepath.Join(dir, e.Path); e.Mode.Type() {
		case fs.ModeDir:
			err = os.Mkdir(path, e.Mode.Perm())
		case fs.ModeSymlink:
			err = os.Symlink(string(e.Content), path)
		case whiteout:
			err = os.NewSyscallError("mknod", unix.Mknod(path, unix.S_IFCHR, 0))
		default:
			err = os.WriteFile(path, e.Content, e.Mode.Perm())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) mount(filesystem, options string) (string, error) {
	name, err := s.folder(nil)
	if err != nil {
		return "", err
	}
	return name, os.NewSyscallError("mount "+filesystem, unix.Mount("heddle", name, filesystem, unix.MS_NOSUID, options))
}

// prepare returns a mount that is attached nowhere yet.
func (s *stage) prepare(m Mount) (int, error) {
	path, err := s.make(m)
	if err != nil {
		return -1, err
	}
	source, err := openPath(path)
	if err != nil {
		return -1, err
	}
	defer unix.Close(source)
	part, err := unix.OpenTree(source, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
	if err != nil {
		return -1, os.NewSyscallError("open_tree", err)
	}
	s.open = append(s.open, part)
	if m.Writable || m.Kind == Memory {
		return part, nil
	}
	return part, setReadOnly(part, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
}

// make returns the path of what m is to show.
func (s *stage) make(m Mount) (string, error) {
	switch {
	case m.Kind == Overlay:
		return s.overlay(m)
	case m.Kind == Terminals:
		return s.mount("devpts", "newinstance,ptmxmode=666,mode=620")
	case m.Kind == Memory && m.Writable:
		return s.mount("tmpfs", memoryOptions(m.Target))
	case m.Kind == Memory:
		return s.folder(m.Entries)
	case m.Kind == Barrier: // No device that is made in a user namespace works.
		name := s.newName()
		return name, fill(".", []Entry{{Path: name, Mode: whiteout}})
	case m.Kind == File:
		name := s.newName()
		return name, os.WriteFile(name, m.Content, 0o644)
	}
	return m.Source, nil
}

// memoryOptions bound a folder whose pages no process is charged with.
func memoryOptions(target string) string {
	if target == "/dev/shm" {
		return "mode=1777,size=25%"
	}
	return "mode=700,size=5%"
}

func (s *stage) overlay(m Mount) (string, error) {
	var lower []string
	if s.kept != "" {
		if kept, err := s.refer(s.kept + m.Target); err == nil && isDir(kept[0]) {
			lower = kept
		}
	}
	entries, err := s.folder(m.Entries)
	if err != nil {
		return "", err
	}
	lower = append(lower, entries)
	if m.Source != "" {
		host, err := s.refer(m.Source)
		if err != nil {
			return "", err
		}
		lower = append(lower, host...)
	}
	upper, err := s.refer(m.Upper, m.Work)
	if err != nil {
		return "", err
	}
	// Without volatile, unmounting would flush the whole disk.
	return s.mount("overlay", fmt.Sprintf("userxattr,volatile,xino=off,lowerdir=%s,upperdir=%s,workdir=%s",
		strings.Join(lower, ":"), upper[0], upper[1]))
}
