// Package services owns the servers that a task has beside its work.
package services

import (
	"context"
	"fmt"
	"io"
	"time"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/logs"
)

// The pause between two looks at a port, since nothing announces that one has opened.
const (
	firstPause = 2 * time.Millisecond
	lastPause  = 100 * time.Millisecond
)

// Sandbox is where the services run.
type Sandbox interface {
	// ClaimPorts returns once no other task can have a server on these, until the attempt ends.
	ClaimPorts(ctx context.Context, ports []uint32) error
	// Listening reports whether a server takes connections on a port of the task's loopback.
	Listening(port uint32) bool
	// ServicesEnded says that none has a process left.
	ServicesEnded()
}

// Set is the services of one attempt. With none, its methods do nothing.
type Set struct {
	Specs    []*heddlev1.Service
	Launcher *launch.Launcher
	Sandbox  Sandbox

	running []*service
	log     *sharedLog
	// readFolder says that they read files of the task's folder while they started.
	readFolder bool
}

// service is one that has been started.
type service struct {
	port   uint32
	output io.WriteCloser
	tail   *logs.Tail
	// ended is closed once ending is set.
	ended  chan struct{}
	ending *launch.Ending
}

// Failed is a service that ended before it was up.
type Failed struct {
	Port   uint32
	Ending *launch.Ending
	// Output is the end of what it printed.
	Output string
}

func (f *Failed) Error() string {
	return fmt.Sprintf("the service for port %d ended before it was up: %s", f.Port, f.Ending)
}

// Start starts them in order, and returns once each takes connections. mayRestart says that
// Renew will be called.
func (s *Set) Start(ctx context.Context, paths launch.Paths, mayRestart bool) error {
	if len(s.Specs) == 0 {
		return nil
	}
	var ports []uint32
	for _, spec := range s.Specs {
		ports = append(ports, spec.GetPort())
	}
	if err := s.Sandbox.ClaimPorts(ctx, ports); err != nil {
		return err
	}
	s.log = &sharedLog{to: s.Launcher.Logs.Log(logs.Services)}
	if mayRestart {
		wasRead := watchReads(paths.Dir)
		defer func() { s.readFolder = wasRead() }()
	}
	return s.startAll(ctx, paths)
}

func (s *Set) startAll(ctx context.Context, paths launch.Paths) error {
	for _, spec := range s.Specs {
		if s.Sandbox.Listening(spec.GetPort()) {
			return fault.New(fault.Process, "the port %d of a service is taken before that has started; "+
				"stop what listens there, or choose another port", spec.GetPort())
		}
		next, err := s.start(ctx, paths, spec)
		if err == nil {
			err = s.await(ctx, next)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Set) start(ctx context.Context, paths launch.Paths, spec *heddlev1.Service) (*service, error) {
	secrets := s.Launcher.Logs.Secrets()
	next := &service{
		port:   spec.GetPort(),
		output: secrets.Writer(s.log.prefixed(fmt.Sprintf("%d | ", spec.GetPort()))),
		tail:   logs.NewTail(secrets),
		ended:  make(chan struct{}),
	}
	err := s.Launcher.Serve(ctx, paths, spec.GetRun(), io.MultiWriter(next.output, next.tail), func(ending *launch.Ending) {
		next.ending = ending
		close(next.ended)
	})
	if err == nil {
		s.running = append(s.running, next)
	}
	return next, err
}

func (s *Set) await(ctx context.Context, awaited *service) error {
	for pause := firstPause; !s.Sandbox.Listening(awaited.port); pause = min(2*pause, lastPause) {
		select {
		case <-time.After(pause):
		case <-awaited.ended:
			s.End()
			return &Failed{Port: awaited.port, Ending: awaited.ending, Output: awaited.tail.End()}
		case <-ctx.Done():
			s.End()
			cause := *fault.Of(context.Cause(ctx))
			if cause.Termination == heddlev1.Termination_TERMINATION_TIMED_OUT {
				reason := fmt.Sprintf("%s, waiting for a service to listen on port %d", cause.Message, awaited.port)
				cause.Message = fault.WithExcerpt(cause.Kind, reason, awaited.tail.End()).Message
			}
			return &cause
		}
	}
	return nil
}

// Pause keeps them still while the runner works on the task's files.
func (s *Set) Pause() error {
	if len(s.running) == 0 || s.Launcher.Background.Pause() {
		return nil
	}
	s.End()
	return fault.New(fault.Process, "a service could not be suspended while the task's change was collected")
}

// Outdate ends them until Renew, since what they have started from is about to change.
func (s *Set) Outdate(reason string) {
	if len(s.running) > 0 {
		s.End()
		fmt.Fprintf(s.log.to, "heddle: the services start again for verify, since %s\n", reason)
	}
}

// Renew has them go on for verify. If the task's files have changed, and they read those when they
// started, they start again, or else verify would judge the code as it was before.
func (s *Set) Renew(ctx context.Context, paths launch.Paths, changed bool) error {
	if changed && s.readFolder {
		s.Outdate("they read the workspace before the task changed it")
	}
	if len(s.running) == 0 {
		return s.startAll(ctx, paths)
	}
	s.Launcher.Background.Resume()
	return nil
}

// End stops them, and says which had ended by themselves.
func (s *Set) End() (early []string) {
	if len(s.running) == 0 {
		return nil
	}
	for _, running := range s.running {
		select {
		case <-running.ended:
			early = append(early, fmt.Sprintf("the service for port %d ended early: %s", running.port, running.ending))
		default:
		}
	}
	s.Launcher.EndBackground()
	s.Sandbox.ServicesEnded()
	for _, running := range s.running {
		_ = running.output.Close() // Sealing the log reports a failure.
	}
	s.log.endLine()
	s.running = nil
	return early
}
