package supervise

import (
	"errors"
	"os"
	"syscall"
)

// Confiner has a supervisor start its commands in a confinement. It calls start on a
// thread that has entered the one for which entry stands, and may replace stdin.
type Confiner func(entry, stdin int, start func()) error

// start starts a command's first process. It closes the files that only that needs.
func (s *server) start(order *startOrder, files []int) (pid int, failure *startError) {
	needed := 3
	if s.confine != nil {
		needed++
	}
	if len(files) < needed {
		closeAll(files)
		return 0, &startError{"pass the command its streams", syscall.EMFILE}
	}
	defer closeAll(files[:needed])
	s.held = files[needed:]
	inherited := files[:3:3]
	if order.InBackground {
		order = underKeeper(order)
		inherited = append(inherited, s.held...)
	}
	if s.confine == nil {
		return forkExec(order, inherited)
	}
	if err := s.confine(files[3], files[0], func() { pid, failure = forkExec(order, inherited) }); err != nil {
		return 0, &startError{"enter the sandbox", errnoOf(err)}
	}
	return pid, failure
}

func forkExec(order *startOrder, inherited []int) (int, *startError) {
	attr := &syscall.ProcAttr{
		Dir: order.Dir,
		Env: order.Env,
		// Where there are no subreapers, only its session tells a keeper's processes from others.
		Sys: &syscall.SysProcAttr{Setpgid: !order.InBackground, Setsid: order.InBackground},
	}
	for _, fd := range inherited {
		attr.Files = append(attr.Files, uintptr(fd))
	}
	var pid int
	var err error
	withRlimit(order.Threads.Rlimit, func() int {
		pid, err = syscall.ForkExec(order.Path, order.Args, attr)
		return pid
	})
	if err == nil {
		return pid, nil
	}
	// exec's own error would blame the program for the folder.
	if _, err := os.Stat(order.Dir + "/."); err != nil {
		return 0, &startError{"enter the folder " + order.Dir, errnoOf(err)}
	}
	return 0, &startError{"start " + order.Path, errnoOf(err)}
}

func errnoOf(err error) syscall.Errno {
	errno := syscall.EINVAL
	errors.As(err, &errno)
	return errno
}
