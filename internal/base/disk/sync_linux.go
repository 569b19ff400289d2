package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// SyncData makes a file's content durable, but not its times. Where it has been
// written in place, that spares the file system's own journal a commit.
func SyncData(file *os.File) error {
	return os.NewSyscallError("fdatasync", unix.Fdatasync(int(file.Fd())))
}
