package spaces

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/agent/supervise"
	"github.com/heddle-run/heddle/internal/base/fdconn"
	"github.com/heddle-run/heddle/runner/internal/sandbox/mounts"
)

// powers are what the supervisor needs for mounts and the network. A user who is not root
// would lose them in exec.
var powers = []uintptr{
	unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT, unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER,
	unix.CAP_NET_ADMIN, unix.CAP_NET_RAW, unix.CAP_NET_BIND_SERVICE,
}

// ErrGone says that the namespaces are lost, and that new ones are needed.
var ErrGone = errors.New("the sandbox's supervisor has ended")

// Spaces are the namespaces of one supervisor process.
type Spaces struct {
	// Supervisor runs commands there. Each needs the Namespace of a View as its Entry.
	Supervisor *supervise.Supervisor

	// mu lets one request be under way at a time.
	mu   sync.Mutex
	conn *fdconn.Conn
}

// Open starts a supervisor in new namespaces.
func Open(noticeDir string, place func(pid int) error) (*Spaces, error) {
	s := &Spaces{}
	s.Supervisor = &supervise.Supervisor{NoticeDir: noticeDir, Place: place, Kind: &supervise.Kind{Argument: argument, Start: s.start}}
	if err := s.Supervisor.Prepare(); err != nil {
		return nil, err
	}
	if _, err := s.receive(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Spaces) start(cmd *exec.Cmd) (err error) {
	if s.conn != nil { // Another process would have other namespaces than the views.
		return ErrGone
	}
	attr := cmd.SysProcAttr
	attr.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWNET
	attr.AmbientCaps = powers
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
	if canMapEveryone() {
		attr.UidMappings = everyone("/proc/self/uid_map")
		attr.GidMappings = everyone("/proc/self/gid_map")
		setgroups, _ := os.ReadFile("/proc/self/setgroups")
		attr.GidMappingsEnableSetgroups = strings.TrimSpace(string(setgroups)) == "allow"
	}
	conn, theirs, err := fdconn.Pair()
	if err != nil {
		return err
	}
	defer theirs.Close()
	cmd.ExtraFiles = append(cmd.ExtraFiles, theirs)
	if err := cmd.Start(); err != nil {
		conn.Close()
		return fmt.Errorf("make a user namespace: %w", errors.Unwrap(err))
	}
	s.conn = conn
	return nil
}

// canMapEveryone is true of root, whose builds give files to other users.
func canMapEveryone() bool {
	const needed = 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID
	var held [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &held[0])
	return err == nil && os.Geteuid() == 0 && held[0].Effective&needed == needed
}

// everyone maps each id that this process's own namespace has to itself.
func everyone(ownMap string) (ids []syscall.SysProcIDMap) {
	text, _ := os.ReadFile(ownMap)
	for line := range strings.Lines(string(text)) {
		var first, outside, count int
		if _, err := fmt.Sscan(line, &first, &outside, &count); err == nil {
			ids = append(ids, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: count})
		}
	}
	return ids
}

// Close ends the supervisor, which must be idle.
func (s *Spaces) Close() {
	s.conn.Close()
	s.Supervisor.Close()
}

func (s *Spaces) ask(r request) ([]int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn.Send(r) != nil {
		return nil, ErrGone
	}
	return s.receive()
}

func (s *Spaces) receive() ([]int, error) {
	var r reply
	if s.conn.Receive(&r) != nil {
		return nil, ErrGone
	}
	if r.Problem != "" {
		return nil, refusal(r)
	}
	return s.conn.TakeFiles(), nil
}

// refusal is an error of the supervisor's.
type refusal reply

func (r refusal) Error() string { return r.Problem }
func (r refusal) Unwrap() error { return r.Errno }

// Socket returns a new socket of the network namespace.
func (s *Spaces) Socket(domain, typ, protocol int) (fd int, _ error) {
	fds, err := s.ask(request{Socket: &socketOrder{domain, typ, protocol}})
	if err == nil && len(fds) == 0 {
		err = unix.EMFILE
	}
	if err != nil {
		return -1, err
	}
	return fds[0], nil
}

// View is a mount namespace. It lasts until Close, and while a process is in it.
type View struct {
	Namespace *os.File
	root      *os.File
	overlays  []*os.File
}

// Build makes a view.
func (s *Spaces) Build(layout mounts.Layout) (*View, error) {
	fds, err := s.ask(request{Layout: &layout})
	if err != nil {
		return nil, err
	}
	var files []*os.File
	for _, fd := range fds {
		files = append(files, os.NewFile(uintptr(fd), "view"))
	}
	if len(files) < 2 {
		closeAll(files)
		return nil, unix.EMFILE
	}
	return &View{Namespace: files[0], root: files[1], overlays: files[2:]}, nil
}

// Root opens the view's root, so that the runner can reach files as its processes do.
func (v *View) Root() (*os.Root, error) {
	return os.OpenRoot(fmt.Sprintf("/proc/self/fd/%d", v.root.Fd()))
}

// Refresh has the overlays forget what they have looked up, since they do not notice what the host changes.
func (v *View) Refresh() error {
	for _, overlay := range v.overlays {
		if err := unix.FsconfigReconfigure(int(overlay.Fd())); err != nil {
			return os.NewSyscallError("fsconfig", err)
		}
	}
	return nil
}

// Close gives the view up.
func (v *View) Close() {
	closeAll(v.overlays)
	v.root.Close()
	v.Namespace.Close()
}
