// Package traces owns the export of runs as OpenTelemetry traces. Spans are made from the stored
// journal, and the store notes how far each run has been sent. So nothing queues in memory,
// nothing waits for a collector, and the next controller goes on where this one has stopped.
package traces

import (
	"context"
	"os"
	"sync"

	"github.com/hashicorp/go-hclog"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/query"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/internal/core/tracing"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxSenders bounds the different settings that a laptop's runs are sent with at a time.
const maxSenders = 64

// Exporter serves one term. A deployed controller sends all runs as its own variables say. A
// laptop's serves many commands, and sends each run as its submitter's say.
type Exporter struct {
	Loop   *loop.Loop
	Store  *store.Store
	Runs   *query.Runs
	Logger hclog.Logger
	// Rested is set on a laptop. It is called when Busy may have become false.
	Rested func()

	ctx     context.Context
	sending sync.WaitGroup
	// opening is held while a sender is added.
	opening sync.Mutex
	senders *lru.Cache[string, *sender] // by destination
}

// Start takes up what is left to send. It comes before all other calls, and Wait after ctx has ended.
func (e *Exporter) Start(ctx context.Context) {
	e.ctx = ctx
	e.senders, _ = lru.NewWithEvict(maxSenders, func(_ string, s *sender) { s.stop() }) // The size is valid.
	if own := tracing.VariablesOf(os.Environ()); own.Wanted() {
		if _, err := e.senderFor(own); err != nil {
			e.Logger.Warn("runs are not traced", "error", err)
		}
	}
}

// Wait returns once nothing is sent any more.
func (e *Exporter) Wait() { e.sending.Wait() }

func (e *Exporter) onLaptop() bool { return e.Rested != nil }

// Begin decides how a run is traced. An error says why it is not, and is no reason to refuse it.
func (e *Exporter) Begin(req *heddlev1.SubmitRunRequest) (ledger.Trace, error) {
	s, _ := e.senders.Get("")
	if variables := tracing.Variables(req.GetTraceVariables()); e.onLaptop() && variables.Wanted() {
		var err error
		if s, err = e.senderFor(variables); err != nil {
			return ledger.Trace{}, err
		}
	}
	if s == nil {
		return ledger.Trace{}, nil
	}
	id, parent := tracing.TraceID(req.GetId()), tracing.Parent(req.GetTraceparent())
	trace := ledger.Trace{Destination: s.destination}
	if parent.IsValid() {
		id = parent.TraceID()
		trace.ParentSpanID = parent.SpanID().String()
	}
	if !s.collector.samples(id, parent) {
		return ledger.Trace{}, nil
	}
	trace.ID = id.String()
	return trace, nil
}

// senderFor starts one, unless there is one with the same variables.
func (e *Exporter) senderFor(variables tracing.Variables) (*sender, error) {
	e.opening.Lock()
	defer e.opening.Unlock()
	var destination string
	if e.onLaptop() {
		destination = variables.Digest()
	}
	before, found := e.senders.Get(destination)
	if found && before.collector.hasVariables(variables) {
		return before, nil
	}
	if e.onLaptop() {
		adopt(variables)
	}
	c, err := openCollector(e.ctx, variables)
	if err != nil {
		return nil, err
	}
	if found { // Its credentials have changed.
		before.stop()
		<-before.stopped
	}
	ctx, stop := context.WithCancel(e.ctx)
	s := newSender(e, destination, c, stop)
	e.senders.Add(destination, s)
	e.sending.Go(func() { s.run(ctx) })
	return s, nil
}

// adopt makes variables this process's own, since OpenTelemetry's libraries read no others.
func adopt(variables tracing.Variables) {
	for name := range tracing.VariablesOf(os.Environ()) {
		_ = os.Unsetenv(name) // It does not fail for a name that is set.
	}
	for name, value := range variables.Own() {
		_ = os.Setenv(name, value) // No process could have had one that is refused.
	}
}

// Notify is told of each commit, on the loop's goroutine.
func (e *Exporter) Notify(output ledger.Output) {
	if len(output.Journaled) == 0 || e.senders.Len() == 0 {
		return
	}
	for _, s := range e.senders.Values() {
		s.notify(len(output.Finished) > 0)
	}
}

// Busy reports that a laptop's controller should stay a little longer.
func (e *Exporter) Busy() bool {
	for _, s := range e.senders.Values() {
		if s.busy() {
			return true
		}
	}
	return false
}
