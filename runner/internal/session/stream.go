package session

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/base/wake"
	"github.com/heddle-run/heddle/internal/files/realpath"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/retry"
)

const (
	// welcomePatience is generous, because the controller may first wait for the
	// stream of this runner's predecessor to fall silent.
	welcomePatience = time.Minute
	// silentIntervals of the heartbeat end a stream.
	silentIntervals = 3
	// A stream that lasted for steady was a success, and the pauses start over.
	steady = time.Second
)

var errSilent = errors.New("the controller has fallen silent")

// stayAttached opens one stream after the other, until that is of no use.
func (s *session) stayAttached() error {
	pauses, complained := retry.Pauses(), false
	for number := uint64(1); ; number++ {
		began := time.Now()
		current := &stream{session: s, stopChecking: func() {}}
		err := current.run(number)
		switch status.Code(err) {
		case codes.PermissionDenied, codes.Unauthenticated, codes.FailedPrecondition, codes.InvalidArgument, codes.Unimplemented:
			return err
		}
		if s.online.Err() != nil {
			return err
		}
		if current.welcome != nil || !complained {
			s.Host.Logger.Warn("no connection to the controller; trying again", "error", status.Convert(err).Message())
			complained = true
		}
		if current.welcome != nil && time.Since(began) > steady {
			pauses.Reset()
		}
		if !retry.Sleep(s.online, pauses.NextBackOff()) {
			return err
		}
	}
}

// stream is one call of Attach. The goroutine in run is its only receiver.
type stream struct {
	*session
	call    heddlev1.RunnerService_AttachClient
	queue   queue
	welcome *heddlev1.Welcome
	// toldTools is what the Hello said of the tools.
	toldTools *heddlev1.ToolsChanged
	// dismissed says that the run has ended, which may come in place of a Welcome.
	dismissed bool
	// heard is when the controller last spoke, and extended when that last moved
	// the deadline.
	heard, extended time.Time
	silence         *time.Timer
	// stopChecking ends the checks of the latest roster.
	stopChecking context.CancelFunc
}

func (s *stream) run(number uint64) (err error) {
	var sender sync.WaitGroup
	defer sender.Wait()
	ctx, drop := context.WithCancelCause(s.online)
	defer drop(nil)
	s.silence = time.AfterFunc(welcomePatience, func() { drop(errSilent) })
	defer s.silence.Stop()

	if s.call, err = heddlev1.NewRunnerServiceClient(s.Host.Controller).Attach(ctx); err != nil {
		return err
	}
	hello := s.hello(number)
	s.queue.filled = make(chan struct{}, 1)
	s.queue.push(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Hello{Hello: hello}})
	sender.Go(func() {
		// After io.EOF the receiver learns the real reason.
		if err := s.queue.drain(ctx, s.call.Send); !errors.Is(err, io.EOF) {
			drop(err)
		}
	})
	defer s.detach()

	for err == nil {
		var message *heddlev1.AttachResponse
		message, err = s.call.Recv()
		switch {
		case err != nil && ctx.Err() != nil:
			err = context.Cause(ctx)
		case err != nil:
		case message.GetDismissal() != nil:
			s.dismiss(hello)
		case s.welcome != nil:
			err = s.handle(ctx, message)
		case s.dismissed:
			s.takeAcks(message.GetAcks())
		default:
			err = s.open(hello, message)
		}
	}
	return err
}

func (s *stream) hello(number uint64) *heddlev1.Hello {
	hello := proto.CloneOf(s.Hello)
	hello.StreamNumber = number
	hello.Incarnation, hello.EarlierIncarnations = s.Host.Spool.Incarnations()
	s.mu.Lock()
	defer s.mu.Unlock()
	hello.Health = &heddlev1.Health{Problem: s.problem}
	hello.Tools = s.tools.GetTools()
	hello.BrokenTools = s.tools.GetBrokenTools()
	s.toldTools = s.tools
	hello.Attempts = slices.Sorted(maps.Keys(s.held))
	return hello
}

// open takes the Welcome.
func (s *stream) open(hello *heddlev1.Hello, message *heddlev1.AttachResponse) error {
	welcome := message.GetWelcome()
	if welcome.GetLostAfter().AsDuration() <= 0 || welcome.GetHeartbeatInterval().AsDuration() <= 0 {
		return status.Error(codes.FailedPrecondition,
			"the controller did not answer with a valid Welcome; run the same release of Heddle on both")
	}
	s.welcome = welcome
	s.hear(true)
	s.Host.Spool.Welcomed()
	s.Host.Logger.Info("connected to the controller", "name", s.Host.Name, "slots", hello.GetSlots())
	for _, id := range welcome.GetStop() {
		s.cancel(id)
	}
	s.resume(hello)
	return nil
}

// dismiss makes the runner leave, but keeps the stream open meanwhile. The run
// may have ended without the runner's word, and then only its results can
// release the real paths that are in quarantine.
func (s *stream) dismiss(hello *heddlev1.Hello) {
	if s.welcome == nil && !s.dismissed {
		s.resume(hello)
	}
	s.dismissed = true
	s.leave(ErrDismissed)
}

// resume makes this the stream to send on, and says again what is still unanswered.
func (s *stream) resume(hello *heddlev1.Hello) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outgoing = &s.queue
	if s.tools != s.toldTools {
		s.sendTools()
	}
	if s.problem != hello.GetHealth().GetProblem() {
		s.setProblem(s.problem)
	}
	for _, h := range s.held {
		if h.heard != nil {
			s.queue.push(h.heard)
		}
		if h.result != nil {
			s.queue.push(resultMessage(h.result))
		} else if h.usage != nil {
			s.queue.pushUsage(h.usage)
		}
	}
}

func (s *stream) detach() {
	s.stopChecking()
	s.mu.Lock()
	s.outgoing = nil
	s.mu.Unlock()
	wake.Signal(s.progress)
}

func (s *stream) interval() time.Duration { return s.welcome.GetHeartbeatInterval().AsDuration() }

// hear notes a sign of life. Moving the deadline costs a message to each busy
// supervisor, so not every lease does it.
func (s *stream) hear(extend bool) {
	s.heard = time.Now()
	s.silence.Reset(silentIntervals * s.interval())
	if extend || s.heard.Sub(s.extended) > s.interval() {
		term := s.welcome.GetLostAfter().AsDuration()
		if s.Host.Deadline.Passed() && s.outOfTouch.Stop() {
			s.loseTouch() // The runner was frozen, and this woke before the timer did.
		}
		s.mu.Lock()
		s.outOfReach = false
		s.mu.Unlock()
		s.extended = s.heard
		s.Host.Deadline.Set(s.heard.Add(term))
		s.outOfTouch.Reset(term)
	}
}

func (s *stream) handle(ctx context.Context, message *heddlev1.AttachResponse) error {
	// A runner that was frozen wakes to old messages. A lease among them may have
	// gone to another runner since.
	if time.Since(s.heard) > silentIntervals*s.interval() {
		return errSilent
	}
	s.hear(message.GetHeartbeat() != nil)
	switch m := message.GetMessage().(type) {
	case *heddlev1.AttachResponse_Heartbeat:
		s.queue.push(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Heartbeat{Heartbeat: &heddlev1.Heartbeat{}}})
	case *heddlev1.AttachResponse_Leases:
		for _, lease := range m.Leases.GetLeases() {
			s.accept(lease)
		}
	case *heddlev1.AttachResponse_Stop:
		s.cancel(m.Stop.GetAttempt())
	case *heddlev1.AttachResponse_Told:
		s.tell(m.Told)
	case *heddlev1.AttachResponse_CallAllowed:
		s.allow(m.CallAllowed)
	case *heddlev1.AttachResponse_CountingChanged:
		s.recount(m.CountingChanged)
	case *heddlev1.AttachResponse_Acks:
		s.takeAcks(m.Acks)
	case *heddlev1.AttachResponse_LeasingEnded:
		s.endLeasing()
	case *heddlev1.AttachResponse_Addresses:
		if err := s.Learn(m.Addresses.GetAddresses()); err != nil {
			s.Host.Logger.Warn("cannot keep the cluster's addresses", "error", err)
		}
	case *heddlev1.AttachResponse_Roster:
		s.takeRoster(m.Roster)
	case *heddlev1.AttachResponse_Errand:
		s.takeErrand(ctx, m.Errand)
	case *heddlev1.AttachResponse_ResolvePaths:
		// A slow mount must not hold up the heartbeats.
		s.goroutines.Go(func() {
			answer := &heddlev1.AttachRequest_PathsResolved{PathsResolved: resolvePaths(m.ResolvePaths)}
			s.queue.push(&heddlev1.AttachRequest{Message: answer})
		})
	}
	return nil
}

func (s *stream) takeAcks(batch *heddlev1.AckBatch) {
	for _, ack := range batch.GetAcks() {
		s.acknowledged(ack.GetAttempt())
	}
}

// takeRoster returns once the keys are known, so the leases behind it are masked.
func (s *stream) takeRoster(roster *heddlev1.Roster) {
	s.stopChecking()
	s.Host.Roster.Set(roster.GetProducers())
	if !roster.GetCheck() {
		return
	}
	var ctx context.Context
	ctx, s.stopChecking = context.WithCancel(s.online)
	s.goroutines.Go(func() {
		s.Host.Roster.Watch(ctx, roster.GetProducers(), func(checked *heddlev1.RosterChecked) {
			s.queue.push(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_RosterChecked{RosterChecked: checked}})
		})
	})
}

func resolvePaths(ask *heddlev1.ResolvePaths) *heddlev1.PathsResolved {
	answer := &heddlev1.PathsResolved{Run: ask.GetRun(), Task: ask.GetTask()}
	refuse := func(err error) *heddlev1.PathsResolved {
		answer.Paths = nil
		answer.Problem = strings.ToValidUTF8(err.Error(), "\uFFFD")
		return answer
	}
	if ask.GetDirectory() != "" {
		if err := realpath.CheckFolder(ask.GetDirectory()); err != nil {
			return refuse(err)
		}
	}
	for _, entry := range ask.GetPaths() {
		resolved, err := realpath.Resolve(entry)
		if err != nil {
			return refuse(err)
		}
		answer.Paths = append(answer.Paths, &heddlev1.RealPath{Asked: entry, Resolved: resolved})
	}
	return answer
}
