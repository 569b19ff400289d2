package login

import (
	"os"

	"golang.org/x/sys/unix"
)

func takeLease(file *os.File) error {
	if _, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK); err != nil {
		return err
	}
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETOWN, 0) // No SIGIO is wanted.
	return err
}

// hasLease is false as soon as another waits to open the file.
func hasLease(file *os.File) bool {
	kind, _ := unix.FcntlInt(file.Fd(), unix.F_GETLEASE, 0)
	return kind == unix.F_WRLCK
}

// dropLease does not leave that to Close, since a child that is being started shares the file.
func dropLease(file *os.File) { _, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK) }
