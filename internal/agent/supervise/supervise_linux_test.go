package supervise

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

// TestMain also plays setsid(1), which POSIX lacks, and a parent to be killed.
func TestMain(m *testing.M) {
	Init()
	if len(os.Args) > 2 && os.Args[1] == "setsid" {
		_, _ = syscall.Setsid()
		panic(syscall.Exec("/bin/sh", []string{"sh", "-c", os.Args[2]}, os.Environ()))
	}
	if len(os.Args) > 4 && os.Args[1] == "parent" {
		c := script(os.Args[4], os.Stdout)
		c.Env = append(c.Env, os.Args[3])
		c.Deadline = &Deadline{}
		if lease, err := time.ParseDuration(os.Getenv("LEASE")); err == nil {
			c.Deadline.Set(time.Now().Add(lease))
			go func() {
				for range time.Tick(lease / 20) {
					c.Deadline.Set(time.Now().Add(lease))
				}
			}()
		}
		result, err := (&Supervisor{NoticeDir: os.Args[2]}).Run(context.Background(), c)
		fmt.Println(result.Ending == Expired, err)
		return
	}
	os.Exit(m.Run())
}

func script(text string, stdout io.Writer) Command {
	self, _ := os.Executable()
	return Command{Path: "/bin/sh", Args: []string{"sh", "-c", text}, Env: []string{"PATH=" + os.Getenv("PATH"), "SELF=" + self}, Stdout: stdout}
}

func newSupervisor(t *testing.T) *Supervisor {
	s := &Supervisor{Grace: 200 * time.Millisecond}
	t.Cleanup(s.Close)
	return s
}

// launch runs a script whose first line of output is process ids.
func launch(ctx context.Context, t *testing.T, s *Supervisor, text string) (pids []int, wait func() Result) {
	t.Helper()
	r, w := io.Pipe()
	done := make(chan Result, 1)
	go func() {
		result, err := s.Run(ctx, script(text, w))
		w.CloseWithError(err)
		done <- result
	}()
	pids = readPids(t, bufio.NewReader(r))
	go func() { _, _ = io.Copy(io.Discard, r) }()
	return pids, func() Result { return <-done }
}

func readPids(t *testing.T, r *bufio.Reader) (pids []int) {
	t.Helper()
	line, err := r.ReadString('\n')
	for _, word := range strings.Fields(line) {
		var pid int
		if _, err = fmt.Sscan(word, &pid); err != nil || pid < 2 {
			t.Fatalf("the script said %q", line)
		}
		pids = append(pids, pid)
	}
	if len(pids) == 0 {
		t.Fatalf("the script said nothing: %v", err)
	}
	return pids
}

func state(pid int) string {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return "gone"
	}
	return string(stat[bytes.LastIndexByte(stat, ')')+2])
}

func alive(pid int) bool { return state(pid) != "gone" && state(pid) != "Z" }

// until waits for a change in another process, which nothing announces.
func until(t *testing.T, what string, done func() bool) {
	t.Helper()
	for end := time.Now().Add(30 * time.Second); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

// Each escapee prints the id of a process that tries to outlive the script.
var escapees = map[string]string{
	"holds stdout":      `sleep 600 & echo $!`,
	"setsid":            `"$SELF" setsid 'echo $$; exec sleep 600' &`,
	"nohup":             `nohup sh -c 'echo $$; exec sleep 600' 2>/dev/null &`,
	"double fork":       `( ("$SELF" setsid 'sleep 600 & echo $!' &) & )`,
	"ignores TERM":      `"$SELF" setsid 'trap "" TERM; echo $$; exec sleep 600' &`,
	"stopped":           `"$SELF" setsid 'sleep 600 & kill -STOP $!; echo $!; wait' &`,
	"empty environment": `"$SELF" setsid 'exec env -i /bin/sh -c "echo \$\$; exec sleep 600"' &`,
	"keeps forking":     `"$SELF" setsid 'trap "" TERM; echo $$; while :; do sleep 600 & sleep 0.05; done' &`,
}

func TestNothingSurvives(t *testing.T) {
	for name, escapee := range escapees {
		for how, want := range map[string]Ending{"exit": Exited, "stop": Stopped, "supervisor killed": Abandoned, "supervisor terminated": Abandoned} {
			t.Run(name+"/"+how, func(t *testing.T) {
				t.Parallel()
				ctx, stop := context.WithCancel(t.Context())
				defer stop()
				s := newSupervisor(t)
				pids, wait := launch(ctx, t, s, `trap 'exit 0' USR1; printf '%s %s ' $$ $PPID; `+escapee+"\nsleep 600 & wait")
				switch how {
				case "exit":
					_ = syscall.Kill(pids[0], syscall.SIGUSR1)
				case "stop":
					stop()
				case "supervisor killed":
					_ = syscall.Kill(pids[1], syscall.SIGKILL)
				default:
					_ = syscall.Kill(pids[1], syscall.SIGTERM)
				}
				if got := wait(); got != (Result{Ending: want, Confirmed: true, LeftRunning: how == "exit"}) || state(pids[0]) != "gone" || state(pids[2]) != "gone" {
					t.Errorf("%+v; the script is %s and its child %s", got, state(pids[0]), state(pids[2]))
				}
				if got, err := s.Run(t.Context(), script("exit 7", io.Discard)); err != nil || got.Code != 7 {
					t.Errorf("the next command: %+v, %v", got, err)
				}
			})
		}
	}
}

func TestStreamsAndEndings(t *testing.T) {
	s := newSupervisor(t)
	large := strings.Repeat("x", 300<<10)
	for _, tc := range []struct {
		script, stdin, stdout, stderr string
		want                          Result
	}{
		{script: "echo a; echo b >&2; exit 3", stdout: "a\n", stderr: "b\n", want: Result{Ending: Exited, Code: 3}},
		{script: "kill -KILL $$", want: Result{Ending: Signaled, Signal: syscall.SIGKILL}},
		{script: "kill 0", want: Result{Ending: Signaled, Signal: syscall.SIGTERM}},
		{script: "cat", want: Result{Ending: Exited}},
		{script: "cat", stdin: large, stdout: large, want: Result{Ending: Exited}},
		{script: "true", stdin: large, want: Result{Ending: Exited}},
		{script: "for fd in 3 4 5 6 7 8 9; do test ! -e /proc/$$/fd/$fd || echo $fd; done", want: Result{Ending: Exited}},
	} {
		var stdout, stderr strings.Builder
		c := script(tc.script, &stdout)
		if c.Stderr = &stderr; tc.stdin != "" {
			c.Stdin = []byte(tc.stdin)
		}
		tc.want.Confirmed = true
		if got, err := s.Run(t.Context(), c); err != nil || got != tc.want || stdout.String() != tc.stdout || stderr.String() != tc.stderr {
			t.Errorf("%s: %+v, %v, %.40q, %q", tc.script, got, err, stdout.String(), stderr.String())
		}
	}
}

func TestFailureToStartNamesItsCause(t *testing.T) {
	s := newSupervisor(t)
	if _, err := s.Run(t.Context(), Command{Path: "/no/program", Stdout: io.Discard}); !errors.Is(err, syscall.ENOENT) || !strings.Contains(err.Error(), "/no/program") {
		t.Error(err)
	}
	if _, err := s.Run(t.Context(), Command{Path: "/bin/sh", Dir: "/no/folder", Stdout: io.Discard}); err == nil || !strings.Contains(err.Error(), "/no/folder") {
		t.Error(err)
	}
}

func TestSupervisorIsReusedAndReplacedIfItDiesIdle(t *testing.T) {
	s := newSupervisor(t)
	supervisor := func() int {
		pids, wait := launch(t.Context(), t, s, "echo $PPID")
		if got := wait(); got.Ending != Exited {
			t.Fatalf("%+v", got)
		}
		return pids[0]
	}
	if err := s.Prepare(); err != nil {
		t.Fatal(err)
	}
	first := s.process.cmd.Process.Pid
	if one, other := supervisor(), supervisor(); one != first || other != first {
		t.Fatal("each command has a new supervisor")
	}
	_ = syscall.Kill(first, syscall.SIGKILL)
	<-s.process.replies
	if supervisor() == first {
		t.Error("the dead supervisor answered")
	}
}

func TestSuspendedProcessesGetToCleanUp(t *testing.T) {
	s := newSupervisor(t)
	s.Grace = time.Minute
	ctx, stop := context.WithCancel(t.Context())
	farewell := t.TempDir() + "/farewell"
	pids, wait := launch(ctx, t, s, `trap 'sleep 0.05 && : >"`+farewell+`"; exit' TERM; echo $$; kill -STOP $PPID $$`)
	until(t, "the script has stopped", func() bool { return state(pids[0]) == "T" })
	stop()
	got := wait()
	if _, err := os.Stat(farewell); err != nil || !got.Confirmed {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestEndingOrphansSparesOtherChildren(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	victim, waitVictim := launch(ctx, t, newSupervisor(t), "echo $PPID; exec sleep 600")
	neighbour, waitNeighbour := launch(ctx, t, newSupervisor(t), "echo $$; exec sleep 600")
	finished := exec.Command("/bin/sh", "-c", "exit 4")
	if err := finished.Start(); err != nil {
		t.Fatal(err)
	}
	until(t, "the child is a zombie", func() bool { return !alive(finished.Process.Pid) })
	_ = syscall.Kill(victim[0], syscall.SIGKILL)
	waitVictim()
	if err := finished.Wait(); finished.ProcessState.ExitCode() != 4 || !alive(neighbour[0]) {
		t.Errorf("os/exec got %v, and the neighbour is %s", err, state(neighbour[0]))
	}
	stop()
	if got := waitNeighbour(); got.Ending != Stopped {
		t.Errorf("the neighbour: %+v", got)
	}
}

type parent struct {
	*exec.Cmd
	noticeDir, marker   string
	output              *bufio.Reader
	supervisor, sleeper int
}

func startParent(t *testing.T, lease string) parent {
	self, _ := os.Executable()
	p := parent{noticeDir: t.TempDir(), marker: "MARKER=" + rand.Text()}
	p.Cmd = exec.CommandContext(t.Context(), self, "parent", p.noticeDir, p.marker, `printf '%s ' $PPID; `+escapees["setsid"]+" wait")
	p.Env = append(os.Environ(), "LEASE="+lease)
	stdout, _ := p.StdoutPipe()
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Wait() })
	p.output = bufio.NewReader(stdout)
	pids := readPids(t, p.output)
	p.supervisor, p.sleeper = pids[0], pids[1]
	return p
}

func TestOrphanedSupervisorEndsItsTreeAndSaysSo(t *testing.T) {
	p := startParent(t, "")
	_ = p.Process.Kill()
	if vouched := Await(p.noticeDir); !vouched || alive(p.sleeper) {
		t.Errorf("vouched %v, and the sleeper is %s", vouched, state(p.sleeper))
	}
}

func TestMarkerIsTheLastResort(t *testing.T) {
	p := startParent(t, "")
	_ = p.Process.Signal(syscall.SIGSTOP)
	until(t, "the parent has stopped", func() bool { return state(p.Process.Pid) == "T" })
	_ = syscall.Kill(p.supervisor, syscall.SIGKILL)
	_ = p.Process.Kill()
	if Await(p.noticeDir) {
		t.Error("a killed supervisor vouched for its tree")
	}
	if EndMarked(p.marker[:len(p.marker)-1]); !alive(p.sleeper) {
		t.Error("part of the marker was enough")
	}
	EndMarked(p.marker)
	until(t, "the sleeper is gone", func() bool { return !alive(p.sleeper) })
}

func TestDeadlineHoldsWhileTheParentIsFrozen(t *testing.T) {
	t.Parallel()
	p := startParent(t, "2s")
	_ = p.Process.Signal(syscall.SIGSTOP)
	until(t, "the sleeper is gone", func() bool { return !alive(p.sleeper) })
	_ = p.Process.Signal(syscall.SIGCONT)
	if line, _ := p.output.ReadString('\n'); line != "true <nil>\n" {
		t.Errorf("expired, error: %s", line)
	}
}

func TestDeadlineCanBeMoved(t *testing.T) {
	var deadline Deadline
	deadline.Set(time.Now().Add(time.Hour))
	r, w := io.Pipe()
	c := script("echo; exec sleep 600", w)
	c.Deadline = &deadline
	go func() {
		_, _ = r.Read(make([]byte, 1))
		deadline.Set(time.Now())
	}()
	if got, err := newSupervisor(t).Run(t.Context(), c); err != nil || got != (Result{Ending: Expired, Confirmed: true}) {
		t.Errorf("%+v, %v", got, err)
	}
}

func BenchmarkRun(b *testing.B) {
	var s Supervisor
	defer s.Close()
	for b.Loop() {
		if _, err := s.Run(b.Context(), script("true", io.Discard)); err != nil {
			b.Fatal(err)
		}
	}
}
