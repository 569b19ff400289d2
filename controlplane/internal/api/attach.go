package api

import (
	"errors"
	"io"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/admit"
	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/evidence"
	"github.com/heddle-run/heddle/controlplane/internal/gc"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/logs"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/query"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/streams"
	"github.com/heddle-run/heddle/internal/base/wake"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	maxSlots      = 4096
	maxHelloBytes = 1 << 20
)

type runnerService struct {
	heddlev1.UnimplementedRunnerServiceServer
	loop      *loop.Loop
	store     *store.Store
	runs      *query.Runs
	live      *query.Live
	examiner  *evidence.Examiner
	results   admit.Results
	guard     *gc.Guard
	logs      logs.Live
	outputs   *wake.Hub
	streams   *streams.Registry
	addresses addresses
	lostAfter time.Duration
	logger    hclog.Logger
}

// Attach implements RunnerService.
func (s *runnerService) Attach(wire heddlev1.RunnerService_AttachServer) error {
	first, err := wire.Recv()
	if err != nil {
		return err
	}
	hello := first.GetHello()
	if err := checkHello(hello); err != nil {
		return err
	}
	if health := hello.GetHealth(); health != nil {
		health.Problem = evidence.CutText(health.GetProblem(), maxProblemBytes)
	}
	caller := auth.CallerOf(wire.Context())
	logger := s.logger.With("runner", caller.Name)

	stream := s.streams.Open(wire.Context())
	defer s.streams.Close(stream)
	key, err := s.welcome(stream, caller, hello)
	if err != nil {
		logger.Warn("runner refused", "error", err)
		return err
	}
	logger.Info("runner connected")
	if s.addresses.node != nil {
		stream.Send(s.addresses.message())
	}

	err = stream.Serve(wire, ledger.HeartbeatInterval(s.lostAfter), s.newSession(wire.Context(), stream, key).handle)
	s.loop.Enqueue(func(l *ledger.Ledger, now time.Time) { l.Detach(now, stream.ID, stream.LastHeard()) }, nil)
	logger.Info("runner disconnected", "reason", err)
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func checkHello(hello *heddlev1.Hello) error {
	switch {
	case hello == nil:
		return refusal.Invalid("a runner's stream must open with a Hello")
	case hello.GetProtocol() < link.Protocol:
		return refusal.New(refusal.ErrState, "the runner speaks protocol %d and the controller %d; upgrade the runner",
			hello.GetProtocol(), link.Protocol)
	case hello.GetProtocol() > link.Protocol:
		return refusal.New(refusal.ErrState,
			"the runner speaks protocol %d and the controller %d; upgrade the controller",
			hello.GetProtocol(), link.Protocol)
	case hello.GetIncarnation() == "" || hello.GetMachineId() == "":
		return refusal.Invalid("a Hello needs an incarnation and a machine id")
	case hello.GetSlots() < 1 || hello.GetSlots() > maxSlots:
		return refusal.Invalid("a runner has 1 to %d slots, not %d; set --slots", maxSlots, hello.GetSlots())
	case proto.Size(hello) > maxHelloBytes:
		return refusal.Invalid("a Hello may have at most %d bytes; use fewer labels", maxHelloBytes)
	}
	return nil
}

// welcome attaches a stream. A successor gets in once its predecessor's stream
// has stopped answering.
func (s *runnerService) welcome(stream *streams.Stream, caller ledger.Caller, hello *heddlev1.Hello) (string, error) {
	// The ledger has forgotten who owned a finished run, and the late results of
	// that run's runner still release claims.
	if only := hello.GetOnlyRun(); only != "" && caller.Kind != heddlev1.CallerKind_CALLER_KIND_RUNNER {
		if run, err := s.runs.Run(only); err == nil && !caller.Owns(run.GetOwner()) {
			return "", refusal.New(refusal.ErrDenied,
				"run %s belongs to %s; a runner without a runner token may serve only a run of your own",
				only, run.GetStatus().GetOwner())
		}
	}
	attach := func(l *ledger.Ledger, now time.Time) (string, error) { return l.Attach(now, stream.ID, caller, hello) }
	key, err := loop.Decide(s.loop, attach)
	if contested, ok := errors.AsType[*ledger.ContestedError](err); ok && !s.streams.Answers(contested.Stream) {
		return loop.Decide(s.loop, attach)
	}
	return key, err
}
