package home

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// The test binary plays the background processes too.
func TestMain(m *testing.M) {
	var err error
	switch {
	case len(os.Args) == 3 && os.Args[1] == ControllerCommand:
		err = playController(Dir(os.Args[2]))
	case len(os.Args) == 4 && os.Args[1] == RunnerCommand:
		err = playRunner(Dir(os.Args[2]), os.Args[3])
	default:
		m.Run()
	}
	if err != nil {
		log.Fatal(err)
	}
}

// playController serves until a caller says something, and then describes itself.
func playController(home Dir) error {
	report := BecomeController()
	socket, err := home.Socket()
	var listener net.Listener
	if err == nil {
		listener, err = net.Listen("unix", socket)
	}
	report(err)
	if err != nil {
		return err
	}
	defer listener.Close()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		if n, _ := conn.Read(make([]byte, 1)); n > 0 {
			dir, _ := os.Getwd()
			leader, _ := unix.Getsid(0)
			_, err := fmt.Fprint(conn, "in ", dir, ", detached: ", leader == os.Getpid())
			return err
		}
		conn.Close()
	}
}

// playRunner lives until the test has opened and closed a pipe.
func playRunner(home Dir, run string) error {
	return home.BecomeRunner(run, func(options RunnerOptions) error {
		_, err := os.ReadFile(home.path("pipe"))
		return errors.Join(err, fmt.Errorf("had %v", options))
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newLauncher(t *testing.T) Launcher {
	return Launcher{Home: Dir(t.TempDir()), Executable: must(os.Executable())}
}

func TestFindHome(t *testing.T) {
	for _, tc := range []struct{ given, heddle, state, want string }{
		{"/given", "/env", "/state", "/given"},
		{"", "/env", "/state", "/env"},
		{"", "", "/state", "/state/heddle"},
		{"", "", "relative", "/home/u/.local/state/heddle"},
	} {
		t.Setenv("HOME", "/home/u")
		t.Setenv("HEDDLE_HOME", tc.heddle)
		t.Setenv("XDG_STATE_HOME", tc.state)
		got, err := Find(tc.given)
		if string(got) != tc.want {
			t.Errorf("%+v: got %s, %v", tc, got, err)
		}
	}
}

func TestEveryRouteToALongHomeLeadsToOneShortSocket(t *testing.T) {
	long := Dir(filepath.Join(t.TempDir(), strings.Repeat("x", 150)))
	short := Dir(filepath.Join(t.TempDir(), "l"))
	if err := errors.Join(long.Make(long.ControllerDir()), os.Symlink(string(long), string(short))); err != nil {
		t.Fatal(err)
	}
	defer must(net.Listen("unix", must(long.Socket()))).Close()
	if !short.ControllerListens() {
		t.Errorf("%s and %s differ", must(long.Socket()), must(short.Socket()))
	}
}

func TestAFolderThatOthersCanOpenIsNoPlaceForASocket(t *testing.T) {
	dir := t.TempDir()
	if err := os.Chmod(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	if makePrivate(dir) == nil {
		t.Error("it was accepted")
	}
}

func TestCommandsThatStartTogetherShareOneDetachedController(t *testing.T) {
	l := newLauncher(t)
	// What a shell hands down, as in 7>&1, is not closed on exec.
	var leaked [2]int
	if err := syscall.Pipe(leaked[:]); err != nil {
		t.Fatal(err)
	}
	var starters sync.WaitGroup
	for range 8 {
		starters.Go(func() {
			if err := l.EnsureController(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	starters.Wait()
	syscall.Close(leaked[1])
	if err := syscall.SetNonblock(leaked[0], true); err != nil {
		t.Fatal(err)
	}
	if _, err := syscall.Read(leaked[0], make([]byte, 1)); err != nil {
		t.Errorf("the controller holds the starter's pipe open: %v", err)
	}
	syscall.Close(leaked[0])

	conn := must(net.Dial("unix", must(l.Home.Socket())))
	defer conn.Close()
	fmt.Fprint(conn, "?")
	if got := string(must(io.ReadAll(conn))); got != "in /, detached: true" {
		t.Errorf("the controller is %s", got)
	}
	if complaints := must(os.ReadFile(l.Home.logFile(ControllerCommand))); len(complaints) > 0 {
		t.Errorf("a second one was started: %s", complaints)
	}
}

func TestWhyAControllerCannotStartReachesItsStarter(t *testing.T) {
	l := newLauncher(t)
	if err := l.Home.Make(l.Home.ControllerDir()); err != nil {
		t.Fatal(err)
	}
	socket := must(l.Home.Socket())
	if err := os.WriteFile(socket, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	defer os.Remove(socket)
	if err := l.EnsureController(t.Context()); err == nil || !strings.Contains(err.Error(), "address already in use") {
		t.Errorf("got %v", err)
	}
}

func TestARunnerIsStartedOnceAndAgainWithItsOptions(t *testing.T) {
	l := newLauncher(t)
	if err := unix.Mkfifo(l.Home.path("pipe"), 0o600); err != nil {
		t.Fatal(err)
	}
	for slots := 3; slots <= 4; slots++ {
		options := func() (RunnerOptions, error) { return RunnerOptions{Slots: slots, Tools: []string{"kilo"}}, nil }
		if l.Home.RunnerAlive("r") || l.Home.AnyRunnerAlive() || !must(l.EnsureRunner("r", options)) {
			t.Fatal("a runner that is not there was not started")
		}
		l.RetireRunner(t.Context(), "r")
		if !l.Home.RunnerAlive("r") || !l.Home.AnyRunnerAlive() || must(l.EnsureRunner("r", options)) {
			t.Error("a runner that is starting was taken for dead")
		}
		must(os.OpenFile(l.Home.path("pipe"), os.O_WRONLY, 0)).Close()
		alive := must(os.Open(filepath.Join(l.Home.RunDir("r"), aliveFile)))
		if err := errors.Join(unix.Flock(int(alive.Fd()), unix.LOCK_EX), alive.Close()); err != nil {
			t.Fatal(err)
		}
		if got := l.Home.RunnerFailure("r"); got != fmt.Sprint("had ", RunnerOptions{Slots: 3, Tools: []string{"kilo"}}) {
			t.Errorf("the runner %s", got)
		}
	}
	// The pipe opens only if the runner is started once more.
	startedAgain := make(chan error)
	go func() { startedAgain <- must(os.OpenFile(l.Home.path("pipe"), os.O_WRONLY, 0)).Close() }()
	l.RetireRunner(t.Context(), "r")
	if <-startedAgain != nil || len(must(os.ReadDir(filepath.Dir(l.Home.RunDir("r"))))) > 0 {
		t.Error("the dead runner's folder stays")
	}
}

func TestABackgroundLogIsBounded(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	bounded := boundedLog{file: must(os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)), path: path, limit: 100}
	defer bounded.file.Close()
	for i := range 1000 {
		fmt.Fprintln(bounded, i)
	}
	kept := string(must(os.ReadFile(path+".1"))) + string(must(os.ReadFile(path)))
	if len(kept) < 100 || len(kept) > 210 || !strings.HasSuffix(kept, "998\n999\n") {
		t.Errorf("kept %q", kept)
	}
}
