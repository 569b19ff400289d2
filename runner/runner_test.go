package runner_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/internal/base/digest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner"
)

// sleeper returns once a task is running, as its live log shows.
func (s *stream) sleeper() *heddlev1.Lease { return s.sleeperIn(nil) }

// sleeperIn is sleeper with a sandbox. The task has its attempt's id in the variable SLEEPER.
func (s *stream) sleeperIn(sandbox *heddlev1.Sandbox) *heddlev1.Lease {
	s.t.Helper()
	l := command("echo asleep; exec sleep 600")
	l.Task.Sandbox = sandbox
	l.Task.Env = map[string]string{"SLEEPER": l.GetAttempt()}
	s.lease(l)
	receive(s.t, s.appended)
	return l
}

func TestLeasesBeyondTheSlotsWaitAndCanBeStopped(t *testing.T) {
	t.Parallel()
	c := newController(t)
	c.config.Slots = 1
	s := c.serve()
	running := s.sleeper()
	ran, sandbox := newMailbox(t)
	stopped, waiting, reader := command("echo stopped >>"+ran), command("echo waiting >>"+ran), command("cat "+ran)
	for _, l := range []*heddlev1.Lease{stopped, waiting, reader} {
		l.Task.Sandbox = sandbox
	}
	s.lease(stopped, waiting, waiting)
	s.stop(stopped)
	expect(t, s.result(), "CANCELLED PROCESS: cancelled")
	s.stop(running)
	got := []string{outline(s.result()), outline(s.result())}
	slices.Sort(got)
	same(t, "results", strings.Join(got, ", "), "CANCELLED PROCESS: cancelled, EXITED 0")
	s.lease(waiting)
	same(t, "what ran", s.output(s.run(reader), "stdout"), "waiting\n")
}

func TestNewStreamReconciles(t *testing.T) {
	t.Parallel()
	c := newController(t)
	s := c.serve()
	running := s.sleeper()
	ended := command("true")
	s.lease(ended)
	s.unanswered()
	s.end <- status.Error(codes.Unavailable, "restarting")

	next := c.welcome(running.GetAttempt())
	same(t, "incarnation", next.hello.GetIncarnation(), s.hello.GetIncarnation())
	same(t, "stream number", next.hello.GetStreamNumber(), 2)
	same(t, "attempts listed", len(next.hello.GetAttempts()), 2)
	results := map[string]*heddlev1.AttemptResult{}
	for range 2 {
		result := next.result()
		results[result.GetAttempt()] = result
	}
	expect(t, results[ended.GetAttempt()], "EXITED 0")
	expect(t, results[running.GetAttempt()], "CANCELLED PROCESS: cancelled")
	next.send(&heddlev1.AttachResponse{Message: &heddlev1.AttachResponse_Heartbeat{Heartbeat: &heddlev1.Heartbeat{}}})
	same(t, "a heartbeat is answered", receive(t, next.messages).GetHeartbeat() != nil, true)
	next.end <- nil
	same(t, "attempts listed once answered", len(c.welcome().hello.GetAttempts()), 0)
}

func TestUploadWaitsOutWhatPassesAndReportsWhatDoesNot(t *testing.T) {
	t.Parallel()
	s := newController(t).serve()
	const noisy = "dd if=/dev/zero bs=1000 count=300 2>/dev/null"
	s.uploadFaults <- status.Error(codes.Unavailable, "away")
	s.uploadFaults <- status.Error(codes.ResourceExhausted, "disk full")
	same(t, "stdout's size", len(s.output(s.run(command(noisy)), "stdout")), 300_000)
	s.uploadFaults <- status.Error(codes.FailedPrecondition, "the lease has ended")
	expect(t, s.run(command(noisy)), "EXITED 0")
	s.uploadFaults <- status.Error(codes.InvalidArgument, "no good")
	expect(t, s.run(command(noisy)), "EXITED 0 HOST: upload the outputs: the controller says: no good")
}

func TestSilentControllerEndsAttemptsAndALaptopRunner(t *testing.T) {
	t.Parallel()
	c := newController(t)
	c.lostAfter = 2 * time.Second
	ended := c.start(t.Context())
	c.welcome().lease(command("sleep 600"))
	receive(t, c.streams) // The silent stream was dropped, and this one is never welcomed.
	same(t, "status", status.Code(receive(t, ended)), codes.Unavailable)
	c.lostAfter = time.Hour
	expect(t, c.serve().result(), "LOST HOST: the runner did not hear from the controller for too long")
}

func TestShutdownReportsAttemptsLost(t *testing.T) {
	t.Parallel()
	c := newController(t)
	ctx, stop := context.WithCancel(t.Context())
	ended := c.start(ctx)
	s := c.welcome()
	s.sleeper()
	stop()
	same(t, "problem", receive(t, s.messages).GetHealth().GetProblem(), "the runner is shutting down")
	expect(t, s.result(), "LOST HOST: the runner was shut down")
	must(t, receive(t, ended))
}

func TestLockRefusalAndDismissal(t *testing.T) {
	t.Parallel()
	c := newController(t)
	ended := c.start(t.Context())
	s := receive(t, c.streams)
	if err := runner.Run(t.Context(), c.config); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("process %d", os.Getpid())) {
		t.Errorf("a second runner: %v", err)
	}
	s.end <- status.Error(codes.FailedPrecondition, "a clone")
	same(t, "status", status.Code(receive(t, ended)), codes.FailedPrecondition)

	ended = c.start(t.Context())
	c.welcome().send(&heddlev1.AttachResponse{Message: &heddlev1.AttachResponse_Dismissal{Dismissal: &heddlev1.Dismissal{}}})
	must(t, receive(t, ended))
	if _, err := os.Stat(c.config.Dir); err == nil {
		t.Error("the state folder is still there")
	}
}

func TestBadConfigIsRefusedBeforeAnythingIsMade(t *testing.T) {
	t.Parallel()
	for want, cfg := range map[string]runner.Config{
		"--slots":    {JoinToken: "token", Slots: -1},
		"--name":     {JoinToken: "token", Name: "a b"},
		"--label":    {JoinToken: "token", Labels: map[string]string{"": "x"}},
		"--pass-env": {JoinToken: "token", SecretEnv: []string{"UNSET"}},
		"/no/tool":   {JoinToken: "token", Tools: map[string]string{"mine": "/no/tool"}},
		"--join":     {},
	} {
		cfg.Dir = t.TempDir() + "/state"
		err := runner.Run(t.Context(), cfg)
		if _, absent := os.Stat(cfg.Dir); !errors.Is(err, runner.ErrConfig) || !strings.Contains(err.Error(), want) || absent == nil {
			t.Errorf("%s: %v", want, err)
		}
	}
}

func TestDismissedRunnerStillReportsItsCleanup(t *testing.T) {
	t.Parallel()
	for _, reconnect := range []bool{false, true} {
		c := newController(t)
		ended := c.start(t.Context())
		s := c.welcome()
		s.sleeper()
		if reconnect {
			s.end <- status.Error(codes.Unavailable, "restarting")
			s = receive(t, c.streams)
		}
		s.send(&heddlev1.AttachResponse{Message: &heddlev1.AttachResponse_Dismissal{Dismissal: &heddlev1.Dismissal{}}})
		same(t, "the result has a cleanup", s.result().GetCleanup() != heddlev1.Cleanup_CLEANUP_UNSPECIFIED, true)
		must(t, receive(t, ended))
	}
}

func TestTransfersGetThroughALinkThatIsOftenCut(t *testing.T) {
	t.Parallel()
	c := newController(t)
	c.cutAfter = 1
	result := c.serve().run(c.inSnapshot(printsMuch+"cat lock lock >a.txt; echo new >b.txt", "a.txt", "b.txt"))
	expect(t, result, "EXITED 0")
	same(t, "the new file arrived", c.blobs.Has(digest.Of([]byte("new\n"))), true)
}

func TestSmallChangeNeedsNoUpload(t *testing.T) {
	t.Parallel()
	c := newController(t)
	c.uploadsFail.Store(true)
	expect(t, c.serve().run(c.inSnapshot("echo new >b.txt", "b.txt")), "EXITED 0")
	same(t, "the new file arrived", c.blobs.Has(digest.Of([]byte("new\n"))), true)
}

func TestHeadsAreReachedInAnyOrder(t *testing.T) {
	t.Parallel()
	c := newController(t)
	s := c.serve()
	at := func(head uint32, script string, writes ...string) *heddlev1.AttemptResult {
		l := c.inSnapshot(script, writes...)
		l.Head = head
		return s.run(l)
	}
	for head, script := range []string{"rm a.txt; mkdir a.txt; echo inner >a.txt/in", "rm -r a.txt; echo second >lock", "echo third >a.txt"} {
		c.land(at(uint32(head), script, "."))
	}
	trees := []string{"first a.txt\nfirst lock\n", "inner\nfirst lock\n", "second\n", "third\nsecond\n"}
	for _, head := range []uint32{3, 1, 0, 2, 3} {
		same(t, fmt.Sprint("head ", head), c.output(at(head, "cat a.txt a.txt/in lock; true"), "stdout"), trees[head])
	}
}
