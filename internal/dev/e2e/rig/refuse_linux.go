package rig

import (
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Apply holds for the calling process from now on, and for all that it starts.
func (r Refusal) Apply() error {
	const (
		callOffset, firstArgumentOffset = 0, 16
		newNamespaces                   = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
			unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
		load, equals = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
	)
	fail := func(errno unix.Errno) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(errno)}
	}
	// A filter cannot read the flags of clone3, so programs are made to fall back on clone.
	refused := map[uint32]unix.Errno{
		unix.SYS_UNSHARE: unix.EPERM, unix.SYS_SETNS: unix.EPERM, unix.SYS_MOUNT: unix.EPERM, unix.SYS_CLONE3: unix.ENOSYS,
	}
	if r == Sandboxes {
		refused[unix.SYS_LANDLOCK_CREATE_RULESET] = unix.ENOSYS
	} else if r != Namespaces {
		return fmt.Errorf("%q is nothing to refuse", r)
	}
	filter := []unix.SockFilter{{Code: load, K: callOffset}}
	for call, errno := range refused {
		filter = append(filter, unix.SockFilter{Code: equals, K: call, Jf: 1}, fail(errno))
	}
	filter = append(filter,
		unix.SockFilter{Code: equals, K: unix.SYS_CLONE, Jf: 3},
		unix.SockFilter{Code: load, K: firstArgumentOffset},
		unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: newNamespaces, Jf: 1},
		fail(unix.EPERM),
		unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	)

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC,
		uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return os.NewSyscallError("seccomp", errno)
	}
	return nil
}
