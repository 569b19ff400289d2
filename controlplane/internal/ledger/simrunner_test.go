package ledger

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/core/feature"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// wire is one stream. Each direction keeps its order and may be delayed for
// any time, and the two ends learn of a break at different times.
type wire struct {
	w      *world
	id     StreamID
	runner *simRunner
	up     []*heddlev1.AttachRequest
	down   []*heddlev1.AttachResponse
	// broken: the controller's end is closed. abandoned: the runner's end is.
	broken, abandoned bool
	heard             time.Time
	// welcomed says that the runner has read its Welcome.
	welcomed bool
}

func (c *wire) deliver(m *heddlev1.AttachResponse) {
	if m == nil {
		c.close()
	} else {
		c.down = append(c.down, m)
	}
}

func (c *wire) close() {
	c.broken = true
	c.w.wires = slices.DeleteFunc(c.w.wires, func(other *wire) bool { return other == c })
	c.w.ledger.Detach(c.w.now, c.id, c.heard)
}

// carry does what the stream's handler does with the next message.
func (c *wire) carry() {
	w := c.w
	if len(c.up) == 0 || c.abandoned && w.chance(4) {
		if c.abandoned {
			c.close()
		}
		return
	}
	m := c.up[0]
	c.up, c.heard = c.up[1:], w.now
	switch {
	case m.GetHello() != nil:
		c.attach(m.GetHello())
	case m.GetPathsResolved() != nil:
		w.ledger.PathsResolved(w.now, c.id, m.GetPathsResolved())
	case m.GetRosterChecked() != nil:
		w.ledger.RosterChecked(c.id, m.GetRosterChecked())
	case m.GetHealth() != nil:
		w.ledger.Fleet.SetHealth(c.id, m.GetHealth())
	case m.GetUsage() != nil:
		c.reportUsage(m.GetUsage())
	case m.GetHeard() != nil:
		w.ledger.Leases.Heard(w.now, c.runner.name, m.GetHeard())
	default:
		c.finish(m.GetResult())
	}
}

func (c *wire) attach(hello *heddlev1.Hello) {
	w, name := c.w, c.runner.name
	caller := Caller{ID: c.runner.member, Name: name, Kind: heddlev1.CallerKind_CALLER_KIND_RUNNER}
	_, err := w.ledger.Attach(w.now, c.id, caller, hello)
	if contested, ok := errors.AsType[*ContestedError](err); ok {
		old := w.wires[slices.IndexFunc(w.wires, func(other *wire) bool { return other.id == contested.Stream })]
		if old.abandoned {
			old.close()
			_, err = w.ledger.Attach(w.now, c.id, caller, hello)
		}
	}
	w.logf("%s: hello on stream %d: %v", name, c.id, err)
	if err != nil {
		if !c.abandoned {
			w.fatalf("runner %s, which is no clone, was refused: %v", name, err)
		}
		w.seen["overtaken hello"]++
		c.close()
	}
}

func (c *wire) finish(result *heddlev1.AttemptResult) {
	w, id := c.w, result.GetAttempt()
	report := Report{Result: result}
	if output(result, heddlev1.OutputKind_OUTPUT_KIND_CHANGESET) != nil {
		report.Changed = &heddlev1.PathSample{Total: 1}
	}
	if w.truth.fenced[id] && result.GetFailure() == nil {
		w.seen["late landing refused"]++
	}
	w.addTo(&report)
	w.share(&report)
	w.noteTold(result)
	handedBack := result.GetHandedBack()
	accepted := w.ledger.Leases.Finish(w.now, c.runner.name, report)
	w.logf("%s: result of %s accepted: %v", c.runner.name, id, accepted)
	w.acks = append(w.acks, func() {
		switch {
		case !accepted:
			w.seen["stale result"]++
		case w.truth.accepted[id]:
			w.fatalf("the result of %s was accepted twice", id)
		case !handedBack:
			w.truth.accepted[id] = true
		}
		c.down = append(c.down, &heddlev1.AttachResponse{
			Message: &heddlev1.AttachResponse_Acks{Acks: &heddlev1.AckBatch{Acks: []*heddlev1.ResultAck{{Attempt: id}}}},
		})
	})
}

// simRunner keeps a runner's side of the protocol.
type simRunner struct {
	w        *world
	name     string
	member   string
	hello    *heddlev1.Hello
	wire     *wire
	attempts map[string]*simAttempt
}

type simAttempt struct {
	lease            *heddlev1.Lease
	started, stopped bool
	calls            simCalls
	// result is in the outbox.
	result *heddlev1.AttemptResult
}

func newSimRunner(w *world, name, machine string, slots uint32, tools ...string) *simRunner {
	hello := &heddlev1.Hello{Features: feature.Supported(), Incarnation: w.newID("incarnation"), MachineId: machine, Slots: slots}
	for _, tool := range tools {
		hello.Tools = append(hello.Tools, &heddlev1.Tool{Name: tool})
	}
	return &simRunner{w: w, name: name, member: name, hello: hello, attempts: map[string]*simAttempt{}}
}

func (r *simRunner) ids() []string { return slices.Sorted(maps.Keys(r.attempts)) }

func (r *simRunner) step() {
	w := r.w
	switch {
	case w.chance(150):
		r.crash()
	case w.chance(300):
		r.rejoin()
	case r.wire != nil && (r.wire.broken && len(r.wire.down) == 0 || w.chance(50)):
		w.logf("%s: leaves stream %d", r.name, r.wire.id)
		r.wire.abandoned, r.wire = true, nil
	case r.wire == nil && w.rng.IntN(3) == 0:
		r.dial()
	case r.wire != nil && len(r.wire.down) > 0 && !w.chance(4):
		m := r.wire.down[0]
		r.wire.down = r.wire.down[1:]
		r.receive(m)
	case w.chance(100) || r.hello.GetHealth().GetProblem() != "" && w.rng.IntN(5) == 0:
		r.hello.Health = &heddlev1.Health{Problem: pick(w, "", "the disk is full")}
		r.send(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Health{Health: r.hello.GetHealth()}})
	case len(r.attempts) > 0:
		r.work(r.attempts[pick(w, r.ids()...)])
	}
}

func (r *simRunner) send(m *heddlev1.AttachRequest) {
	if r.wire != nil {
		r.wire.up = append(r.wire.up, proto.CloneOf(m))
	}
}

func (r *simRunner) sendResult(a *simAttempt) {
	r.send(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Result{Result: a.result}})
}

func (r *simRunner) dial() {
	r.w.ids++
	r.wire = &wire{w: r.w, id: StreamID(r.w.ids), runner: r, heard: r.w.now}
	r.w.wires = append(r.w.wires, r.wire)
	r.hello.StreamNumber++
	r.hello.Attempts = r.ids()
	r.send(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Hello{Hello: r.hello}})
	for _, id := range r.ids() {
		if r.attempts[id].result != nil {
			r.sendResult(r.attempts[id])
		} else {
			r.sendUsage(r.attempts[id])
		}
	}
}

func (r *simRunner) receive(m *heddlev1.AttachResponse) {
	if isWelcome := m.GetWelcome() != nil; isWelcome == r.wire.welcomed {
		r.w.fatalf("a stream has one Welcome, at its start, and %s was sent %v", r.name, m)
	}
	r.wire.welcomed = true
	r.receiveSpending(m)
	stop := append(m.GetWelcome().GetStop(), m.GetStop().GetAttempt())
	for _, id := range stop {
		if a := r.attempts[id]; a != nil {
			a.stopped = true
		}
	}
	for _, lease := range m.GetLeases().GetLeases() {
		r.attempts[lease.GetAttempt()] = &simAttempt{lease: lease}
	}
	if a := r.attempts[m.GetTold().GetAttempt()]; a != nil && a.result == nil {
		a.lease.Messages = m.GetTold().GetMessages()
		if a.started {
			r.w.seen["heard while running"]++
			r.hear(a)
		}
	}
	for _, ack := range m.GetAcks().GetAcks() {
		delete(r.attempts, ack.GetAttempt())
	}
	if roster := m.GetRoster(); roster != nil {
		r.send(&heddlev1.AttachRequest{
			Message: &heddlev1.AttachRequest_RosterChecked{RosterChecked: checkRoster(roster, simKeyless[r.name])},
		})
	}
	if ask := m.GetResolvePaths(); ask != nil {
		answer := &heddlev1.PathsResolved{Run: ask.GetRun(), Task: ask.GetTask()}
		for _, path := range ask.GetPaths() {
			answer.Paths = append(answer.Paths, &heddlev1.RealPath{Asked: path, Resolved: simResolve(path)})
		}
		r.send(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_PathsResolved{PathsResolved: answer}})
	}
}

var simKeyless = map[string]string{"a": "p1", "c": "p2"}

// simResolve follows the one symlink that every simulated machine has.
func simResolve(path string) string { return strings.Replace(path, "/link", "/srv/data", 1) }

func (r *simRunner) work(a *simAttempt) {
	w := r.w
	switch {
	case a.result != nil:
		if w.chance(4) {
			r.sendResult(a)
		}
	case !a.started && !a.stopped && (r.hello.GetHealth().GetProblem() != "" || w.chance(40)):
		r.end(a, &heddlev1.AttemptResult{HandedBack: true, Failure: &heddlev1.Failure{Message: "handed back"}})
	case !a.started && !a.stopped:
		a.started = true
		w.started(r, a.lease)
		r.hear(a)
	case a.stopped && !w.chance(3):
		r.end(a, failed(heddlev1.Termination_TERMINATION_CANCELLED, heddlev1.Cleanup_CLEANUP_CONFIRMED))
	case r.call(a):
	case w.chance(2): // still working
	case a.lease.GetMerge() != nil && a.started && w.chance(3):
		r.end(a, w.conflict(a.lease))
	case a.lease.GetMayAsk() && a.started && w.chance(5):
		r.end(a, w.question(a.lease))
	case a.lease.GetTask().GetTool() != "" && w.chance(12):
		result := failed(heddlev1.Termination_TERMINATION_EXITED, heddlev1.Cleanup_CLEANUP_CONFIRMED)
		result.Failure.Kind = pick(w, heddlev1.FailureKind_FAILURE_KIND_QUOTA, heddlev1.FailureKind_FAILURE_KIND_TOOL)
		w.truth.excused[a.lease.GetAttempt()] = true
		r.end(a, result)
	case a.lease.GetProducer() != nil && w.chance(5):
		spec := a.lease.GetTask()
		w.truth.excused[a.lease.GetAttempt()] = spec.MaxRetries == nil || spec.GetMaxRetries() > 0
		r.end(a, endpointDown())
	case w.chance(8) || (a.lease.GetTask().GetRework() > 0 || a.lease.GetCheckOf() != "") && w.chance(2):
		result := failed(heddlev1.Termination_TERMINATION_EXITED, heddlev1.Cleanup_CLEANUP_CONFIRMED)
		result.Verdict = pick(w, heddlev1.Verdict_VERDICT_FAIL, heddlev1.Verdict_VERDICT_UNSPECIFIED)
		result.Outputs = succeeded(a.lease).GetOutputs()
		r.end(a, result)
	case a.started && a.lease.GetMerge() == nil && len(a.lease.GetTask().GetWrites()) > 0 && w.chance(25):
		r.end(a, w.strayed(a.lease))
	case w.chance(20): // a result that claims success and proves nothing
		r.end(a, &heddlev1.AttemptResult{
			Termination: heddlev1.Termination_TERMINATION_EXITED,
			ExitCode:    new(int32(0)),
			Cleanup:     heddlev1.Cleanup_CLEANUP_CONFIRMED,
		})
	case a.started:
		w.truth.succeeded[a.lease.GetAttempt()] = true
		result := succeeded(a.lease)
		w.choose(a.lease, result)
		if isAgent(a.lease.GetTask()) && a.lease.GetRound() > 1 && w.hasLanded(a.lease) && !w.chance(4) {
			result.Outputs = result.GetOutputs()[:3] // It changes nothing.
		}
		r.end(a, result)
	}
}

func (r *simRunner) end(a *simAttempt, result *heddlev1.AttemptResult) {
	result.Heard = r.w.heard[a.lease.GetAttempt()]
	result.Attempt, a.result = a.lease.GetAttempt(), result
	r.w.addUsage(result)
	if result.GetCleanup() == heddlev1.Cleanup_CLEANUP_CONFIRMED {
		delete(r.w.truth.processes, result.GetAttempt())
	}
	r.w.logf("%s: %s ends %v", r.name, result.GetAttempt(), result.GetTermination())
	r.sendResult(a)
}

// crash is kill -9 and a restart. Only start records and the outbox are left,
// and sometimes the supervisor died too, so that processes live on.
func (r *simRunner) crash() {
	r.w.logf("%s: crashes", r.name)
	if r.wire != nil {
		r.wire.abandoned, r.wire = true, nil
	}
	r.hello.EarlierIncarnations = append(r.hello.EarlierIncarnations, r.hello.GetIncarnation())
	r.hello.Incarnation, r.hello.StreamNumber = r.w.newID("incarnation"), 0
	cleanup := pick(r.w, heddlev1.Cleanup_CLEANUP_CONFIRMED, heddlev1.Cleanup_CLEANUP_UNCONFIRMED)
	for _, id := range r.ids() {
		if a := r.attempts[id]; !a.started {
			delete(r.attempts, id)
		} else if a.result == nil {
			r.end(a, failed(heddlev1.Termination_TERMINATION_LOST, cleanup))
		}
	}
}

// rejoin is a new token and an empty folder. The old folder's processes live on.
func (r *simRunner) rejoin() {
	r.w.logf("%s: joins with a new folder", r.name)
	r.w.seen["new folder"]++
	// Nobody can join under the name of a runner that is online.
	for _, c := range slices.Clone(r.w.wires) {
		if c.runner == r {
			c.close()
		}
	}
	r.wire = nil
	r.member = r.w.newID("member")
	r.hello.Incarnation = r.w.newID("incarnation")
	r.hello.EarlierIncarnations = nil
	clear(r.attempts)
}

func failed(termination heddlev1.Termination, cleanup heddlev1.Cleanup) *heddlev1.AttemptResult {
	return &heddlev1.AttemptResult{
		Termination: termination, Cleanup: cleanup, Failure: &heddlev1.Failure{Message: "it went wrong"},
	}
}

// succeeded returns a whole result. Its changeset is named after the attempt,
// so that a landing can be traced to it.
func succeeded(lease *heddlev1.Lease) *heddlev1.AttemptResult {
	result := &heddlev1.AttemptResult{
		Attempt:     lease.GetAttempt(),
		Termination: heddlev1.Termination_TERMINATION_EXITED,
		ExitCode:    new(int32(0)),
		Cleanup:     heddlev1.Cleanup_CLEANUP_CONFIRMED,
		Verdict:     heddlev1.Verdict_VERDICT_PASS,
		Usage:       &heddlev1.Usage{InputTokens: 100},
	}
	kinds := []heddlev1.OutputKind{
		heddlev1.OutputKind_OUTPUT_KIND_STDOUT, heddlev1.OutputKind_OUTPUT_KIND_STDERR,
		heddlev1.OutputKind_OUTPUT_KIND_ANSWER,
	}
	if len(lease.GetTask().GetWrites()) > 0 {
		kinds = append(kinds, heddlev1.OutputKind_OUTPUT_KIND_CHANGESET)
	}
	for _, kind := range kinds {
		result.Outputs = append(result.Outputs, &heddlev1.Output{
			Receipt: &heddlev1.ArtifactReceipt{Kind: kind, Sha256: lease.GetAttempt()},
		})
	}
	return result
}
