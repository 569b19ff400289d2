package network

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"
)

// The tests run on a pretend host: a network namespace with no link to the machine, whose loopback device has
// the addresses of "remote" servers. The test binary runs again to make it, and once more as each supervisor.
const (
	stageVariable = "HEDDLE_NETWORK_TEST"
	self          = "/proc/self/exe"
	nobody        = 65534
	patience      = 10 * time.Second

	web4, web6 = "198.51.100.1", "2001:db8::1"
	other4     = "198.51.100.2"
	filed4     = "198.51.100.3"
)

var zone = map[string][]string{
	"web.test":        {web4, web6},
	"a.cdn.test":      {web4},
	"other.test":      {other4},
	"wiki.corp.test":  {other4},
	"model.home.test": {"127.0.0.1"},
}

func TestMain(m *testing.M) {
	switch os.Getenv(stageVariable) {
	case "setup":
		must(becomeHost())
	case "supervisor":
		must(supervise())
	default:
		os.Exit(m.Run())
	}
}

func must(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// onHost reports whether this is the pretend host. If not, it runs the test there, as this user and as nobody.
func onHost(t *testing.T) bool {
	if os.Getenv(stageVariable) == "host" {
		return true
	}
	t.Parallel()
	users := []int{os.Getuid()}
	if os.Getuid() == 0 {
		users = append(users, nobody)
	}
	for _, uid := range users {
		if out := runOnHost(t, uid, "-test.v", "-test.run=^"+t.Name()+"$"); strings.Contains(out, "--- SKIP") {
			t.Skip(out)
		}
	}
	return false
}

func runOnHost(t testing.TB, uid int, args ...string) string {
	gid := os.Getgid()
	if uid != os.Getuid() {
		gid = uid
	}
	cmd := exec.Command(self, append(args, "-test.timeout=2m")...)
	cmd.Dir = "/"
	cmd.Env = []string{stageVariable + "=setup", "PATH=/usr/bin:/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET | unix.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}},
		Credential:  &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid), NoSetGroups: true},
		AmbientCaps: []uintptr{unix.CAP_NET_ADMIN, unix.CAP_SYS_ADMIN},
	}
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil || cmd.ProcessState.ExitCode() == noNamespaces {
		t.Skipf("this machine allows no namespaces: %v %s", err, out)
	}
	if err != nil {
		t.Fatalf("as user %d: %v\n%s", uid, err, out)
	}
	return string(out)
}

const noNamespaces = 77

// becomeHost sets up the pretend host, and runs the tests without capabilities unless it is root.
func becomeHost() error {
	if unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") != nil {
		os.Exit(noNamespaces)
	}
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	must(err)
	must(netlink(fd).bringUp(loopbackIndex))
	for _, addr := range []string{web4, web6, other4, filed4} {
		must(netlink(fd).addAddress(loopbackIndex, netip.MustParseAddr(addr)))
	}
	must(os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0))
	must(unix.Mount("tmpfs", "/tmp", "tmpfs", 0, ""))
	_ = unix.Mount("tmpfs", "/var/run/nscd", "tmpfs", 0, "") // Most machines have none.
	must(replaceFiles(map[string][]byte{
		resolvConf:           []byte("nameserver 127.0.0.53\nsearch corp.test\noptions ndots:1\n"),
		hostsFile:            []byte("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 box\n" + filed4 + " filed.test\n"),
		"/etc/nsswitch.conf": []byte("hosts: files dns\n"),
	}))
	runtime.LockOSThread()
	must(unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0))
	must(os.Setenv(stageVariable, "host"))
	return syscall.Exec(self, os.Args, os.Environ())
}

func replaceFiles(files map[string][]byte) error {
	dir, err := os.MkdirTemp("", "etc")
	must(err)
	for path, content := range files {
		own := filepath.Join(dir, filepath.Base(path))
		must(os.WriteFile(own, content, 0o644))
		if err := unix.Mount(own, path, "", unix.MS_BIND, ""); err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	return nil
}

// order asks a supervisor for a socket, or to run a command.
type order struct {
	Socket  [3]int
	Command []string
}

type result struct {
	Output string
	Failed bool
	Took   time.Duration
}

// supervise serves a test's orders. The result of a command goes to a pipe that comes with the order.
func supervise() error {
	must(replaceFiles(Files()))
	start := time.Now()
	must(Configure())
	file := os.NewFile(3, "link")
	conn, err := net.FileConn(file)
	must(err)
	file.Close()
	link := conn.(*net.UnixConn)
	must(send(link, result{Took: time.Since(start)}))
	for {
		var o order
		fds, err := receive(link, &o)
		if err != nil {
			return nil
		}
		if o.Command != nil {
			go func() {
				out, err := exec.Command(o.Command[0], o.Command[1:]...).CombinedOutput()
				must(json.NewEncoder(os.NewFile(uintptr(fds[0]), "result")).Encode(result{string(out), err != nil, 0}))
			}()
			continue
		}
		fd, err := unix.Socket(o.Socket[0], o.Socket[1]|unix.SOCK_CLOEXEC, o.Socket[2])
		must(err)
		must(send(link, result{}, fd))
		unix.Close(fd)
	}
}

func send(link *net.UnixConn, message any, fds ...int) error {
	data, err := json.Marshal(message)
	must(err)
	_, _, err = link.WriteMsgUnix(data, unix.UnixRights(fds...), nil)
	return err
}

func receive(link *net.UnixConn, message any) (fds []int, err error) {
	data, control := make([]byte, 4096), make([]byte, 64)
	n, controlSize, _, _, err := link.ReadMsgUnix(data, control)
	if err != nil {
		return nil, err
	}
	if messages, _ := unix.ParseSocketControlMessage(control[:controlSize]); len(messages) > 0 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	return fds, json.Unmarshal(data[:n], message)
}

// sandbox is a namespace and its gateway. The sockets that a test makes there stand for a task's.
type sandbox struct {
	*Gateway
	t    testing.TB
	stop func()
	// setUp is how long Configure and Open took.
	setUp time.Duration

	mu   sync.Mutex
	link *net.UnixConn
}

func newSandbox(t testing.TB, rules Rules) *sandbox {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	check(t, err)
	ours, theirs := os.NewFile(uintptr(pair[0]), "link"), os.NewFile(uintptr(pair[1]), "link")
	defer ours.Close()
	cmd := exec.Command(self)
	cmd.Env = []string{stageVariable + "=supervisor", "PATH=/usr/bin:/bin"}
	cmd.Stderr = os.Stderr
	cmd.ExtraFiles = []*os.File{theirs}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET | unix.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	check(t, cmd.Start())
	theirs.Close()
	link, err := net.FileConn(ours)
	check(t, err)
	s := &sandbox{t: t, link: link.(*net.UnixConn)}
	var configured result
	_, err = receive(s.link, &configured)
	check(t, err)
	start := time.Now()
	s.Gateway, err = Open(s)
	check(t, err)
	s.setUp = configured.Took + time.Since(start)
	s.stop = sync.OnceFunc(func() {
		s.Close()
		link.Close()
		check(t, cmd.Wait())
	})
	t.Cleanup(s.stop)
	s.allow(rules)
	return s
}

func (s *sandbox) Socket(domain, typ, protocol int) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := send(s.link, order{Socket: [3]int{domain, typ, protocol}}); err != nil {
		return 0, err
	}
	fds, err := receive(s.link, new(result))
	if err != nil {
		return 0, err
	}
	return fds[0], nil
}

// run runs a real program inside.
func (s *sandbox) run(command ...string) (output string, ok bool) {
	s.t.Helper()
	if _, err := exec.LookPath(command[0]); err != nil {
		s.t.Skip(err)
	}
	ended, held, err := os.Pipe()
	check(s.t, err)
	defer ended.Close()
	err = send(s.link, order{Command: command}, int(held.Fd()))
	held.Close()
	check(s.t, err)
	var answer result
	check(s.t, json.NewDecoder(ended).Decode(&answer))
	return answer.Output, !answer.Failed
}

func (s *sandbox) allow(rules Rules) {
	s.t.Helper()
	check(s.t, s.Allow(s.t.Context(), rules))
}

// connect is a task's connect to an address. It gives up after the time given.
func (s *sandbox) connect(typ int, address string, within time.Duration) (net.Conn, error) {
	to := netip.MustParseAddrPort(address)
	fd, err := s.Socket(familyOf(to.Addr()), typ, 0)
	if err != nil {
		return nil, err
	}
	must(unix.SetNonblock(fd, true))
	file := os.NewFile(uintptr(fd), "task")
	defer file.Close()
	must(file.SetDeadline(time.Now().Add(within)))
	raw, err := file.SyscallConn()
	must(err)
	var failed error
	err = raw.Write(func(uintptr) bool {
		failed = unix.Connect(fd, sockaddr(to))
		return !errors.Is(failed, unix.EINPROGRESS) && !errors.Is(failed, unix.EALREADY)
	})
	if err := cmp.Or(err, failed); err != nil {
		return nil, err
	}
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn, conn.SetDeadline(time.Now().Add(patience))
}

func (s *sandbox) dial(address string) *net.TCPConn {
	s.t.Helper()
	conn, err := s.connect(unix.SOCK_STREAM, address, patience)
	if err != nil {
		s.t.Fatalf("connect to %s: %v", address, err)
	}
	s.t.Cleanup(func() { conn.Close() })
	return conn.(*net.TCPConn)
}

// hears wants the server at an address to say something, and to hang up.
func (s *sandbox) hears(address, want string) {
	s.t.Helper()
	conn := s.dial(address)
	defer conn.Close()
	if got, err := io.ReadAll(conn); string(got) != want || err != nil {
		s.t.Fatalf("%s said %q, %v; want %q", address, got, err, want)
	}
}

func (s *sandbox) isRefused(address string) {
	s.t.Helper()
	if _, err := s.connect(unix.SOCK_STREAM, address, patience); !errors.Is(err, unix.ECONNREFUSED) {
		s.t.Fatalf("connect to %s: %v; want it refused", address, err)
	}
}

// listen starts a task's server, without SO_REUSEADDR.
func (s *sandbox) listen(address string) (*net.TCPListener, error) {
	at := netip.MustParseAddrPort(address)
	return listenInside(s, at.Addr(), func(fd int) error { return bindAndListen(fd, at) })
}

// lookUp gives the sorted addresses of a name, as a Go program inside gets them.
func (s *sandbox) lookUp(name string) []string {
	resolver := net.Resolver{PreferGo: true, Dial: func(_ context.Context, transport, _ string) (net.Conn, error) {
		types := map[string]int{"udp": unix.SOCK_DGRAM, "tcp": unix.SOCK_STREAM}
		return s.connect(types[transport], nameServer.String(), patience)
	}}
	addrs, _ := resolver.LookupHost(s.t.Context(), name)
	slices.Sort(addrs)
	return addrs
}

func (s *sandbox) wantUse(reached []string, refused ...Refusal) {
	s.t.Helper()
	if use := s.Use(); !slices.Equal(use.Reached, reached) || !slices.Equal(use.Refused, refused) {
		s.t.Fatalf("use is %#v\nwant %q and %#v", use, reached, refused)
	}
}

func listen(t testing.TB, address string) *net.TCPListener {
	t.Helper()
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.MustParseAddrPort(address)))
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

func serve(listener *net.TCPListener, handle func(*net.TCPConn)) {
	go accept(listener, func(conn *net.TCPConn) {
		go func() {
			defer conn.Close()
			handle(conn)
		}()
	})
}

func say(words string) func(*net.TCPConn) {
	return func(conn *net.TCPConn) { _, _ = io.WriteString(conn, words) }
}

func echo(conn *net.TCPConn) {
	_, _ = io.Copy(conn, conn)
}

// serveZone is the pretend host's name server, which is on its loopback. It gives the names asked for so far.
func serveZone(t testing.TB) (asked func() []string) {
	var mu sync.Mutex
	var questions []string
	answer := func(data []byte, room int) []byte {
		q, _ := parseQuery(data)
		mu.Lock()
		questions = append(questions, q.name())
		mu.Unlock()
		addrs := zone[q.name()]
		if q.name() == "many.test" {
			for i := range 200 {
				addrs = append(addrs, fmt.Sprint("203.0.113.", i))
			}
		}
		if addrs == nil {
			return q.reply(failure(dnsmessage.RCodeNameError), room)
		}
		var m dnsmessage.Message
		header := dnsmessage.ResourceHeader{Name: q.question.Name, Class: dnsmessage.ClassINET}
		for _, text := range addrs {
			addr := netip.MustParseAddr(text)
			if addr.Is4() && q.question.Type == dnsmessage.TypeA {
				body := &dnsmessage.AResource{A: addr.As4()}
				m.Answers = append(m.Answers, dnsmessage.Resource{Header: header, Body: body})
			} else if addr.Is6() && q.question.Type == dnsmessage.TypeAAAA {
				body := &dnsmessage.AAAAResource{AAAA: addr.As16()}
				m.Answers = append(m.Answers, dnsmessage.Resource{Header: header, Body: body})
			}
		}
		return q.reply(m, room)
	}
	serve(listen(t, "127.0.0.53:53"), func(conn *net.TCPConn) {
		if data, err := readFramed(conn); err == nil {
			_, _ = conn.Write(framed(answer(data, 65535)))
		}
	})
	conn, err := net.ListenPacket("udp", "127.0.0.53:53")
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	go func() {
		for data := make([]byte, 512); ; {
			n, from, err := conn.ReadFrom(data)
			if err != nil {
				return
			}
			_, _ = conn.WriteTo(answer(data[:n], largeSize), from)
		}
	}()
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Compact(slices.Sorted(slices.Values(questions)))
	}
}
