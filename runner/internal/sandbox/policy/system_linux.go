package policy

import (
	"errors"

	"golang.org/x/sys/unix"
)

// hasNoSymlink asks the kernel once, where following a path would ask for each of its names.
func hasNoSymlink(path string) bool {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err == nil {
		_ = unix.Close(fd)
	}
	return err == nil || errors.Is(err, unix.ENOENT)
}
