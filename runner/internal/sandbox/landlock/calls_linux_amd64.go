package landlock

import "golang.org/x/sys/unix"

const nativeArch = unix.AUDIT_ARCH_X86_64

var (
	// openCalls has which argument holds the flags.
	openCalls = map[uint32]uint32{unix.SYS_OPEN: 1, unix.SYS_OPENAT: 2}
	// foreignCalls are socketcall, connect and io_uring_setup of a 32-bit program.
	foreignCalls = []uint32{102, 362, 425}
)
