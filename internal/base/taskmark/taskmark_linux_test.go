package taskmark

import (
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

// With these variables the test's program marks itself that often, connects, and stays until its stdin ends.
const (
	socketVariable = "TASKMARK_SOCKET"
	marksVariable  = "TASKMARK_MARKS"
)

func TestMain(m *testing.M) {
	socket := os.Getenv(socketVariable)
	if socket == "" {
		os.Exit(m.Run())
	}
	for range must(strconv.Atoi(os.Getenv(marksVariable))) {
		if err := Apply(); err != nil {
			panic(err)
		}
	}
	defer must(net.Dial("unix", socket)).Close()
	must(io.ReadAll(os.Stdin))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestWhoIsRefused(t *testing.T) {
	here := must(NewGuard())
	inTask := Guard{own: must(lowered(here.own))}
	for _, tc := range []struct {
		name  string
		guard Guard
		marks int
		ends  bool
		want  error
	}{
		{"the user", here, 0, false, nil},
		{"a task", here, 1, false, ErrTask},
		{"a task's task", here, 2, false, ErrTask},
		{"a task, at its own server", inTask, 1, false, nil},
		{"a task's task, at that server", inTask, 2, false, ErrTask},
		{"a process that has ended", here, 0, true, ErrUnseen},
	} {
		t.Run(tc.name, func(t *testing.T) {
			socket := filepath.Join(t.TempDir(), "s")
			listener := must(net.ListenUnix("unix", &net.UnixAddr{Name: socket}))
			defer listener.Close()
			peer := exec.Command(must(os.Executable()))
			peer.Env = []string{socketVariable + "=" + socket, marksVariable + "=" + strconv.Itoa(tc.marks)}
			stdin := must(peer.StdinPipe())
			if err := peer.Start(); err != nil {
				t.Fatal(err)
			}
			end := func() {
				stdin.Close()
				_ = peer.Wait()
			}
			defer end()
			conn := must(listener.AcceptUnix())
			defer conn.Close()
			if tc.ends {
				end()
			}
			if err := tc.guard.Check(conn); !errors.Is(err, tc.want) {
				t.Errorf("got %v, want %v", err, tc.want)
			}
		})
	}
}

func TestALargeLimitIsNoMark(t *testing.T) {
	if isBelow(ceiling, unix.RLIM_INFINITY) {
		t.Error("a limit that an operator may have set counts as a mark")
	}
}

func TestProcAgreesWithTheSystemCall(t *testing.T) {
	if got, want := must(hardLocksIn(string(must(os.ReadFile("/proc/self/limits"))))), must(NewGuard()).own; got != want {
		t.Errorf("got %d, want %d", got, want)
	}
	if got := must(hardLocksIn("Max file locks  7  9  locks\n")); got != 9 {
		t.Errorf("got %d, want the hard limit", got)
	}
}
