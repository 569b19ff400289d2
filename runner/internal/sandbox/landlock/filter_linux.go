package landlock

import (
	"math"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// This file has the seccomp filter, which hands the supervisor the calls that an older Landlock does not judge.

// Where the filter finds the parts of a call. Of an argument it reads the lower half.
const (
	numberAt = 0
	archAt   = 4
	argsAt   = 16
)

// step is the part of a filter that deals with one call. It ends in a verdict.
type step struct {
	number uint32
	body   []bpf.Instruction
}

func always(number, verdict uint32) step {
	return step{number, []bpf.Instruction{bpf.RetConstant{Val: verdict}}}
}

// when gives a verdict if the masked bits of an argument have one of some values, and allows the call otherwise.
func when(number, arg, mask, verdict uint32, values ...uint32) step {
	body := []bpf.Instruction{bpf.LoadAbsolute{Off: argsAt + 8*arg, Size: 4}, bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: mask}}
	var cases []step
	for _, value := range values {
		cases = append(cases, always(value, verdict))
	}
	return step{number, append(body, dispatch(cases)...)}
}

func fail(errno unix.Errno) uint32 { return unix.SECCOMP_RET_ERRNO | uint32(errno) }

func (abi ABI) steps() []step {
	steps := []step{
		always(unix.SYS_CONNECT, unix.SECCOMP_RET_USER_NOTIF),
		// A ring connects with no call. Programs do without one, since Docker refuses it too.
		always(unix.SYS_IO_URING_SETUP, fail(unix.ENOSYS)),
		// This only seems to succeed, or the supervisor could not read the process's addresses.
		when(unix.SYS_PRCTL, 0, math.MaxUint32, fail(0), unix.PR_SET_DUMPABLE),
	}
	if abi >= LimitsLength {
		return steps
	}
	steps = append(steps, always(unix.SYS_TRUNCATE, unix.SECCOMP_RET_USER_NOTIF), always(unix.SYS_OPENAT2, fail(unix.ENOSYS)))
	for number, flagsArg := range openCalls {
		// These two modes empty a file, and need no right to write it.
		steps = append(steps, when(number, flagsArg, unix.O_ACCMODE|unix.O_TRUNC, fail(unix.EACCES),
			unix.O_RDONLY|unix.O_TRUNC, unix.O_ACCMODE|unix.O_TRUNC))
	}
	return steps
}

// dispatch takes the step whose number is in the register, and allows the call if there is none.
func dispatch(steps []step) (program []bpf.Instruction) {
	for _, s := range steps {
		program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: s.number, SkipFalse: uint8(len(s.body))})
		program = append(program, s.body...)
	}
	return append(program, bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW})
}

func (abi ABI) filter() []bpf.Instruction {
	var refused []step
	for _, number := range foreignCalls {
		refused = append(refused, always(number, fail(unix.EACCES)))
	}
	foreign := append([]bpf.Instruction{bpf.LoadAbsolute{Off: numberAt, Size: 4}}, dispatch(refused)...)
	program := []bpf.Instruction{
		bpf.LoadAbsolute{Off: archAt, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: nativeArch, SkipTrue: uint8(len(foreign))},
	}
	program = append(program, foreign...)
	program = append(program,
		bpf.LoadAbsolute{Off: numberAt, Size: 4},
		// From here on are the calls of x32, which has the same name as amd64.
		bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: 1 << 30, SkipFalse: 1},
		bpf.RetConstant{Val: fail(unix.ENOSYS)})
	return append(program, dispatch(abi.steps())...)
}

// installFilter puts it on the calling thread, and returns the file on which the calls arrive.
func (abi ABI) installFilter() (listener int, _ error) {
	raw, err := bpf.Assemble(abi.filter())
	if err != nil {
		return -1, err
	}
	program := unix.SockFprog{Len: uint16(len(raw)), Filter: (*unix.SockFilter)(unsafe.Pointer(&raw[0]))}
	// A call that a signal restarted would be carried out twice.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return -1, errno
	}
	return int(fd), nil
}
