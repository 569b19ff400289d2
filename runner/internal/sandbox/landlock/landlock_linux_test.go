package landlock

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/agent/supervise"
	"github.com/heddle-run/heddle/internal/base/taskmark"
	"github.com/heddle-run/heddle/runner/internal/sandbox/policy"
	"github.com/heddle-run/heddle/runner/internal/sandbox/seen"
	"github.com/heddle-run/heddle/runner/internal/sandbox/thread"
)

// deeds are what a confined copy of the test's program can be told to try.
var deeds = map[string]func(arg string) error{
	"read": func(path string) error {
		_, err := os.ReadFile(path)
		return err
	},
	"write":    func(path string) error { return os.WriteFile(path, []byte("new"), 0o600) },
	"truncate": func(path string) error { return os.Truncate(path, 0) },
	"move":     func(path string) error { return os.Rename(path, "sub/moved") },
	"link":     func(path string) error { return os.Link(path, "linked") },
	"chown":    func(path string) error { return os.Chown(path, 12345, -1) },
	"setuid":   func(string) error { return syscall.Setuid(12345) },
	"unmark":   func(string) error { return unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: 1 << 40, Max: 1 << 40}) },
	"signal": func(pid string) error {
		number, _ := strconv.Atoi(pid)
		return syscall.Kill(number, 0)
	},
	"empty": func(path string) error {
		_, err := os.OpenFile(path, os.O_RDONLY|os.O_TRUNC, 0)
		return err
	},
	// serve connects to a server of its own, and like ssh-agent keeps its memory to itself.
	"serve": func(arg string) error {
		check(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
		network, address, _ := strings.Cut(arg, " ")
		listener := must(net.Listen(network, address))
		defer listener.Close()
		_, err := net.Dial(network, listener.Addr().String())
		if err == nil {
			_, err = listener.Accept()
		}
		return err
	},
	// connect waits for the server to hang up.
	"connect": func(address string) error {
		conn, err := net.Dial("unix", address)
		if err == nil {
			_, _ = conn.Read(make([]byte, 1))
		}
		return err
	},
}

func TestMain(m *testing.M) {
	Init()
	if len(os.Args) == 3 && deeds[os.Args[1]] != nil {
		if err := deeds[os.Args[1]](os.Args[2]); err != nil {
			fmt.Print(err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// serve answers each connection by hanging up, after it has sent the guard's verdict.
func serve(t *testing.T, address string) <-chan error {
	listener := must(net.ListenUnix("unix", &net.UnixAddr{Name: address}))
	t.Cleanup(func() { listener.Close() })
	guard := must(taskmark.NewGuard())
	verdicts := make(chan error, 8)
	go func() {
		for {
			conn, err := listener.AcceptUnix()
			if err != nil {
				return
			}
			verdicts <- guard.Check(conn)
			conn.Close()
		}
	}()
	return verdicts
}

func TestWhatEachABIEnforces(t *testing.T) {
	newest, err := Find()
	if err != nil {
		t.Skip(err)
	}
	self := must(os.Executable())
	neighbour := exec.Command("sleep", "600")
	check(neighbour.Start())
	defer func() { _, _ = neighbour.Process.Kill(), neighbour.Wait() }()
	pid := strconv.Itoa(neighbour.Process.Pid)

	kinds := []kind{{Oldest, false}}
	for _, abi := range []ABI{Oldest, LimitsLength, LimitsSignals, LimitsSockets} {
		if abi <= newest {
			kinds = append(kinds, kind{abi, mayBorrow()})
		}
	}
	for _, k := range kinds {
		t.Run(k.argument(), func(t *testing.T) {
			abi, supervisor := k.abi, k.supervisor("")
			defer supervisor.Close()
			hasDeputy := abi < LimitsSockets && abi.OpenSockets() == nil
			dir := must(filepath.EvalSymlinks(t.TempDir()))
			t.Chdir(dir)
			create := func(paths ...string) {
				for _, path := range paths {
					check(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte("old"), 0o600)))
				}
			}
			create("plain", "hidden/key", "hidden/known", "own/file", "own/sub/file", "mixed/key", "mixed/open/file")
			serve(t, dir+"/hidden/admin.sock")
			verdicts := serve(t, dir+"/mixed/open/admin.sock")
			check(os.Symlink("../hidden/admin.sock", "own/link.sock"))
			abstract := "@" + dir
			serve(t, abstract)
			ruleset := must(abi.Ruleset(policy.Rules{}.With(
				policy.Rule{Path: "/", Access: policy.Read},
				policy.Rule{Path: dir + "/hidden", Access: policy.Hide},
				policy.Rule{Path: dir + "/hidden/known", Access: policy.Read},
				policy.Rule{Path: dir + "/later/key", Access: policy.Hide},
				policy.Rule{Path: dir + "/own", Access: policy.Write},
				policy.Rule{Path: dir + "/own/absent", Access: policy.Hide},
				policy.Rule{Path: dir + "/mixed", Access: policy.Write},
				policy.Rule{Path: dir + "/mixed/key", Access: policy.Hide},
			), &seen.Files{}))
			defer ruleset.Close()
			create("later/key")

			for _, tc := range []struct {
				deed, arg string
				works     bool
			}{
				{"read", "../plain", true},
				{"read", "../hidden/known", true},
				{"write", "new", true},
				{"move", "file", true},
				{"write", "../mixed/open/new", true},
				{"write", "../plain", false},
				{"read", "../hidden/key", false},
				{"link", "../hidden/key", false},
				{"link", "../plain", false},
				{"read", "../later/key", false},
				{"read", "../mixed/key", false},
				{"move", "../mixed/key", false},
				{"read", "/proc/" + pid + "/environ", false},
				{"chown", "../plain", false},
				{"setuid", "", false},
				{"unmark", "", false},
				{"truncate", "sub/file", true},
				{"truncate", "../plain", abi < LimitsLength && !hasDeputy},
				{"empty", "../plain", abi < LimitsLength && !hasDeputy},
				{"signal", pid, abi < LimitsSignals},
				{"connect", abstract, abi < LimitsSignals && !hasDeputy},
				{"connect", "../hidden/admin.sock", abi < LimitsSockets && !hasDeputy},
				{"connect", dir + "/own/link.sock", abi < LimitsSockets && !hasDeputy},
				{"connect", "../mixed/open/admin.sock", true},
				{"serve", "unix own.sock", true},
				{"serve", "unix " + abstract + "/own", true},
				{"serve", "tcp 127.0.0.1:0", true},
			} {
				var output strings.Builder
				result := must(supervisor.Run(t.Context(), supervise.Command{
					Path: self, Args: []string{self, tc.deed, tc.arg}, Dir: dir + "/own", Stdout: &output, Entry: ruleset,
					Env: []string{"GORACE=atexit_sleep_ms=0"},
				}))
				if works := result.Ending == supervise.Exited && result.Code == 0; works != tc.works {
					t.Errorf("%s %s: %+v %s", tc.deed, tc.arg, result, &output)
				}
			}
			// Where a task can connect to a controller, that must know it for one.
			if !t.Failed() {
				if verdict := <-verdicts; !errors.Is(verdict, taskmark.ErrTask) {
					t.Errorf("the guard says %v", verdict)
				}
			}
		})
	}
}

func TestAMachineThatCanHaveNoDeputyIsNoticed(t *testing.T) {
	defer func(path string) { ptraceScope = path }(ptraceScope)
	ptraceScope = filepath.Join(t.TempDir(), "ptrace_scope")
	check(os.WriteFile(ptraceScope, []byte("1\n"), 0o600))
	if err := Oldest.OpenSockets(); err != nil {
		t.Skip(err) // TestWhatEachABIEnforces finds out whether that is true.
	}

	inAnother := thread.Spend(func() error {
		check(thread.DropPowers())
		defer unix.Close(must(Oldest.installFilter()))
		return Oldest.tryFilter()
	})
	if !strings.Contains(fmt.Sprint(inAnother), "another sandbox") {
		t.Errorf("under another filter: %v", inAnother)
	}

	check(os.WriteFile(ptraceScope, []byte("2\n"), 0o600))
	if err := Oldest.OpenSockets(); !strings.Contains(fmt.Sprint(err), "ptrace_scope") {
		t.Errorf("with the scope 2: %v", err)
	}
	if err := LimitsSockets.OpenSockets(); err != nil {
		t.Errorf("where Landlock needs no deputy: %v", err)
	}
}
