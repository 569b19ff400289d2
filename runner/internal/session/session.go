// Package session owns the attempts that a runner holds, and its one stream to
// the controller: which leases wait, run or await an answer, and what is said
// about them on each new stream.
package session

import (
	"context"
	"errors"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/internal/base/wake"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/attempt"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"golang.org/x/sync/semaphore"
)

const (
	// farewell is how long a runner that is leaving waits for its results to be
	// acknowledged. What is not stays in the outbox.
	farewell = 3 * time.Second
	// assumedLostAfter holds until a Welcome says otherwise.
	assumedLostAfter = 5 * time.Minute
	// maxFinished is far more attempts than can pass while one message is delayed.
	maxFinished  = 4096
	shuttingDown = "the runner is shutting down"
)

// ErrDismissed means that the one run that the runner served has ended.
var ErrDismissed = errors.New("dismissed by the controller")

// Config is what Serve needs.
type Config struct {
	Host *attempt.Host
	// Hello has the fields that are the same on every stream.
	Hello *heddlev1.Hello
	// Outbox has the results that earlier processes left.
	Outbox []*heddlev1.AttemptResult
	// Learn keeps the addresses of a cluster's nodes.
	Learn func([]string) error
	// CheckDisks says why there is no room for more work.
	CheckDisks func() error
	// Drain, once closed, makes Serve take no more leases and return when it holds none.
	Drain <-chan struct{}
	// ExitWhenIdle, if set, does the same once it has held none for that long.
	ExitWhenIdle time.Duration
}

type session struct {
	Config
	slots                *slots
	errands, heldErrands *semaphore.Weighted
	// online lasts as long as there may be a stream, which is beyond Serve's context.
	online context.Context
	// leave makes Serve wind up, and return the cause.
	leave      context.CancelCauseFunc
	goroutines sync.WaitGroup
	// outOfTouch fires at Host.Deadline.
	outOfTouch *time.Timer
	// progress wakes Serve while it winds up.
	progress chan struct{}

	mu   sync.Mutex
	held map[string]*holding
	idle idleTimer
	// working counts the holdings that have no result yet.
	working int
	// finished has the ids that were acknowledged last, so that a lease which is repeated does not run twice.
	finished *lru.Cache[string, struct{}]
	problem  string
	tools    *heddlev1.ToolsChanged
	// A runner that is draining lets its attempts end, and one that is leaving stops them.
	draining, leaving bool
	// leasingEnded says that the controller knows of the draining.
	leasingEnded bool
	// outOfReach says that the controller has been silent for longer than a lease stands.
	outOfReach bool
	// outgoing is the queue of the stream that is open and welcomed, or nil.
	outgoing *queue
}

// Serve takes leases until ctx ends or it has drained, and then returns nil.
// Otherwise it returns ErrDismissed or a gRPC status. Either way no attempt
// is left running. It also counts the results that the controller has yet to take.
func Serve(ctx context.Context, cfg Config) (undelivered int, _ error) {
	s := &session{Config: cfg, held: map[string]*holding{}, progress: make(chan struct{}, 1)}
	s.finished, _ = lru.New[string, struct{}](maxFinished) // It refuses only a size below one.
	s.slots = newSlots(cfg.Host, int(cfg.Hello.GetSlots()))
	defer s.slots.close()
	s.errands = semaphore.NewWeighted(maxErrands)
	s.heldErrands = semaphore.NewWeighted(maxHeldErrands)
	serving, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	online, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	s.online = online
	s.leave = leave
	s.outOfTouch = time.AfterFunc(assumedLostAfter, s.loseTouch)
	defer s.outOfTouch.Stop()

	s.checkHealth()
	s.tools = &heddlev1.ToolsChanged{}
	s.noteTools()
	for _, result := range cfg.Outbox {
		s.held[result.GetAttempt()] = &holding{stop: func(error) {}}
	}
	s.idle = newIdleTimer(cfg.ExitWhenIdle)
	s.idle.note(len(s.held))
	for _, result := range cfg.Outbox {
		s.goroutines.Go(func() { s.deliver(result) })
	}
	s.goroutines.Go(s.watchHealth)
	if cfg.Hello.GetOnlyRun() == "" {
		s.goroutines.Go(s.watchTools)
	}
	s.goroutines.Go(func() { leave(s.stayAttached()) })

	select {
	case <-serving.Done():
	case <-cfg.Drain:
		s.drain(serving)
		leave(errDrained)
	case <-s.idle.timer.C:
		cfg.Host.Logger.Info("there has been no work for " + cfg.ExitWhenIdle.String())
		s.drain(serving)
		leave(errDrained)
	}
	err := context.Cause(serving)
	if errors.Is(err, errDrained) || ctx.Err() != nil && !errors.Is(err, ErrDismissed) {
		err = nil
	}
	s.windUp()
	hangUp()
	s.goroutines.Wait()
	return len(s.held), err
}

// windUp stops every attempt, and gives the results a moment to get through.
func (s *session) windUp() {
	s.mu.Lock()
	s.leaving = true
	s.setProblem(shuttingDown)
	s.mu.Unlock()
	s.stopAll(fault.Interrupted("the runner was shut down"))
	s.await(s.online, func() bool { return s.working == 0 })
	patience, cancel := context.WithTimeout(s.online, farewell)
	defer cancel()
	s.await(patience, func() bool { return len(s.held) == 0 || s.outgoing == nil })
}

// await calls done with the lock held.
func (s *session) await(ctx context.Context, done func() bool) {
	for {
		s.mu.Lock()
		finished := done()
		s.mu.Unlock()
		if finished {
			return
		}
		select {
		case <-s.progress:
		case <-ctx.Done():
			return
		}
	}
}

// loseTouch stops the attempts that the controller has by now called lost.
func (s *session) loseTouch() {
	s.Host.Logger.Warn("the controller has been silent for too long; stopping all tasks")
	s.stopAll(fault.ErrOutOfTouch)
	s.mu.Lock()
	s.outOfReach = true
	s.mu.Unlock()
	wake.Signal(s.progress)
	// Nobody looks after a runner that serves one run, so it must not linger.
	if s.Hello.GetOnlyRun() != "" {
		s.leave(status.Error(codes.Unavailable,
			"the controller has been silent for too long; attaching to the run starts this runner again"))
	}
}
