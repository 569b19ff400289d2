package landlock

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/runner/internal/sandbox/thread"
)

// This file has the deputy keep a task from the host's sockets, as ABI 9 does.

const (
	// familyBytes come first in every address.
	familyBytes     = 2
	maxAddressBytes = 128
)

func (d deputy) connect(c call) error {
	size := int(int32(c.args[2]))
	if size < familyBytes || size > maxAddressBytes {
		return unix.EINVAL
	}
	address, err := d.read(c, c.args[1], size)
	if err != nil {
		return err
	}
	if len(address) < size {
		return unix.EFAULT
	}
	socket := -1
	if d.borrows {
		if socket, err = d.borrow(c); err != nil {
			return err
		}
		defer unix.Close(socket)
	}

	switch name := address[familyBytes:]; {
	case binary.NativeEndian.Uint16(address) != unix.AF_UNIX || len(name) == 0:
	case name[0] == 0:
		err = checkAbstract(name)
	default:
		name, _, _ = bytes.Cut(name, []byte{0})
		var file *os.File
		if file, err = c.locate(string(name)); err == nil {
			defer file.Close()
			address = append(address[:familyBytes], nameOf(file)...)
			err = d.checkFile(file)
		}
	}
	if err == nil && !d.borrows {
		err = errGoOn
	}
	if err == nil {
		err = thread.DropPowersBut(rootsPowers)
	}
	if err != nil {
		return err
	}
	return connectTo(socket, address)
}

func connectTo(socket int, address []byte) error {
	for {
		_, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(socket), uintptr(unsafe.Pointer(&address[0])), uintptr(len(address)))
		if errno == 0 {
			return nil
		} else if errno != unix.EINTR {
			return errno
		}
	}
}

// borrow returns the caller's own socket.
func (d deputy) borrow(c call) (int, error) {
	process, err := unix.PidfdOpen(statusOf(int(c.thread), "Tgid"), 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(process)
	if err := d.stillWaits(c); err != nil {
		return -1, err
	}
	return unix.PidfdGetfd(process, int(int32(c.args[0])), 0)
}

// mayBorrow asks for a file of no process, which fails otherwise where the call itself is refused.
func mayBorrow() bool {
	_, err := unix.PidfdGetfd(-1, 0, 0)
	return err == unix.EBADF
}

// checkFile confines the thread, and asks Landlock whether the task may read the socket's file. That
// goes with the right to connect. No socket can be opened, but Landlock's refusal comes first.
func (d deputy) checkFile(file *os.File) error {
	if info, err := file.Stat(); err != nil || info.Mode().Type() != os.ModeSocket {
		return unix.ECONNREFUSED
	}
	if err := restrict(d.ruleset); err != nil {
		return err
	}
	if _, err := os.ReadFile(nameOf(file)); !errors.Is(err, unix.ENXIO) {
		return unix.EACCES
	}
	return nil
}

// checkAbstract allows a socket with no file only if one of the task's own processes has it.
func checkAbstract(name []byte) error {
	table, err := os.ReadFile("/proc/self/net/unix")
	if err != nil {
		return unix.EPERM
	}
	var bound []string
	ending := " " + strings.ReplaceAll(string(name), "\x00", "@") + "\n"
	for line := range strings.Lines(string(table)) {
		rest, found := strings.CutSuffix(line, ending)
		// An accepted connection has its listener's name too.
		const state, inode, connected = 5, 6, "03"
		if fields := strings.Fields(rest); found && len(fields) == inode+1 && fields[state] != connected {
			bound = append(bound, "socket:["+fields[inode]+"]")
		}
	}
	if bound == nil {
		return unix.ECONNREFUSED
	}
	own := filesOfDescendants()
	if slices.ContainsFunc(bound, func(socket string) bool { return !own[socket] }) {
		return unix.EPERM
	}
	return nil
}

func filesOfDescendants() map[string]bool {
	files := map[string]bool{}
	processes, _ := os.ReadDir("/proc")
	for _, process := range processes {
		pid, _ := strconv.Atoi(process.Name())
		if !isDescendant(pid) {
			continue
		}
		links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
		for _, link := range links {
			target, _ := os.Readlink(link)
			files[target] = true
		}
	}
	return files
}

func isDescendant(pid int) bool {
	for pid > 1 {
		if pid = statusOf(pid, "PPid"); pid == os.Getpid() {
			return true
		}
	}
	return false
}
