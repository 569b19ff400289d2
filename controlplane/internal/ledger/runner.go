package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/schedule"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// runner is a runner that has been welcomed at some time.
type runner struct {
	record *record.Runner
	stream StreamID
	leases map[string]*lease // by attempt id
	// slots repeats its Hello, because placing a task looks at every runner.
	slots int
	// absences tells the timer of this absence from those of earlier ones.
	absences uint64
	// expectedBy is set until its first stream since the controller started.
	expectedBy time.Time
	// asked counts the ResolvePaths that it has not answered.
	asked int
	// withdrawn says why a tool is not to be used here for now, by its name.
	withdrawn map[string]string
	// checks are its answers on this stream about the roster, by the producer's name.
	checks map[string]*heddlev1.ProducerCheck
}

func (h *runner) name() string        { return h.record.GetHello().GetName() }
func (h *runner) machine() string     { return h.record.GetHello().GetMachineId() }
func (h *runner) connected() bool     { return h != nil && h.stream != 0 }
func (h *runner) load() schedule.Load { return schedule.Load{Busy: len(h.leases), Slots: h.slots} }

// problem says why the runner gets no work.
func (h *runner) problem() string {
	if by := h.record.GetDrainedBy(); by != "" {
		return "drained by " + by
	}
	return h.record.GetHello().GetHealth().GetProblem()
}

func (h *runner) free() int {
	if !h.connected() {
		return 0
	}
	return h.load().Free()
}

// held returns the runner's leases in a fixed order.
func (h *runner) held() (leases []*lease) {
	for _, id := range slices.Sorted(maps.Keys(h.leases)) {
		leases = append(leases, h.leases[id])
	}
	return leases
}

// changeRunner keeps the count of free slots true across a change to host.
func (l *Ledger) changeRunner(host *runner, change func()) {
	l.freeSlots -= host.free()
	change()
	l.freeSlots += host.free()
}

// ownRunnerKey is the key of the runner that serves only this run. No
// runner's name has a slash, so it cannot be another's key.
func ownRunnerKey(run string) string { return "run/" + run }

// HeartbeatInterval gives a silent runner several chances before it is lost.
func HeartbeatInterval(lostAfter time.Duration) time.Duration {
	return min(lostAfter/6, 10*time.Second)
}

// ContestedError means that a runner's successor has arrived while its old
// stream is still open. If that stream answers, the newcomer is a clone.
type ContestedError struct {
	Stream StreamID
	Name   string
}

func (e *ContestedError) Error() string { return clonedText(e.Name) }
func (e *ContestedError) Unwrap() error { return refusal.ErrState }

func clonedText(name string) string {
	return fmt.Sprintf("another runner is using the identity %q, so this state folder is a copy (a cloned machine, or a restored backup); "+
		"remove the folder on this host and join with a new token", name)
}

// Attach welcomes a runner's stream, and settles what happened to its leases
// while it was away. The ledger then owns hello. It returns the runner's key.
func (l *Ledger) Attach(now time.Time, stream StreamID, caller Caller, hello *heddlev1.Hello) (key string, err error) {
	key = caller.Name
	if hello.Labels == nil {
		hello.Labels = map[string]string{}
	}
	if caller.Kind == heddlev1.CallerKind_CALLER_KIND_RUNNER {
		hello.Name, hello.OnlyRun = caller.Name, ""
		if err := fixLabels(l.members[caller.ID], hello); err != nil {
			return "", err
		}
	} else {
		key = ownRunnerKey(hello.GetOnlyRun())
		switch r := l.runsByID[hello.GetOnlyRun()]; {
		case hello.GetOnlyRun() == "" || r != nil && !caller.Owns(r.record.GetOwner()):
			return "", refusal.New(refusal.ErrDenied, "without a runner token, a runner may serve only a run of your own; join with one from `heddle token create --kind runner`")
		case r == nil:
			l.dismiss(stream)
			return key, nil
		}
	}

	host := l.runners[key]
	if host == nil {
		host = &runner{leases: map[string]*lease{}}
	}
	sameFolder, err := host.admit(caller, hello)
	if err != nil {
		return "", err
	}
	l.runners[key] = host
	if host.connected() {
		l.out.send(host.stream, nil)
		l.disconnect(host)
	}

	if hello.GetIncarnation() != host.record.GetHello().GetIncarnation() {
		clear(host.withdrawn) // Restarting a runner is how it is given a new key.
	}
	listed := hello.GetAttempts()
	hello.Attempts, hello.EarlierIncarnations = nil, nil
	hello.Labels["name"] = hello.GetName()
	host.record = &record.Runner{Key: key, Hello: hello, Member: caller.ID, DrainedBy: host.record.GetDrainedBy(), LastContact: timestamppb.New(now)}
	host.slots = int(hello.GetSlots())
	l.out.put(record.Table_TABLE_RUNNERS, []byte(key), host.record)

	// Settling leases can cancel others. That comes before the runner has its
	// stream, so that nothing is sent ahead of the Welcome.
	stop := l.reconcile(host, now, listed, sameFolder)
	l.changeRunner(host, func() { host.stream = stream })
	host.absences++
	host.expectedBy = time.Time{}
	l.byStream[stream] = host
	l.online = append(l.online, host)
	l.fleetVersion++

	l.out.send(stream, &heddlev1.AttachResponse{Message: &heddlev1.AttachResponse_Welcome{Welcome: &heddlev1.Welcome{
		LostAfter:         durationpb.New(l.config.LostAfter),
		HeartbeatInterval: durationpb.New(HeartbeatInterval(l.config.LostAfter)),
		Stop:              stop,
	}}})
	l.sendRoster(host)
	return key, nil
}

// admit decides whether hello may speak for this runner, and whether it comes
// from the state folder that has the runner's start records.
func (h *runner) admit(caller Caller, hello *heddlev1.Hello) (sameFolder bool, err error) {
	last := h.record.GetHello()
	switch {
	case last.GetIncarnation() == "": // It is new, or a restore has made us forget.
		return false, nil
	case hello.GetIncarnation() == last.GetIncarnation():
		if hello.GetStreamNumber() < last.GetStreamNumber() {
			return false, refusal.New(refusal.ErrState, "a later stream of this runner has overtaken this one")
		}
		return true, nil
	case slices.Contains(hello.GetEarlierIncarnations(), last.GetIncarnation()):
		if h.connected() {
			return false, &ContestedError{Stream: h.stream, Name: h.name()}
		}
		return true, nil
	// A new token, or a run's own runner, may start from an empty folder.
	case !h.connected() && (caller.ID != h.record.GetMember() || hello.GetOnlyRun() != ""):
		return false, nil
	}
	return false, refusal.New(refusal.ErrState, "%s", clonedText(h.name()))
}

// reconcile compares a runner's leases with the attempts that it lists, and
// returns those it must stop.
func (l *Ledger) reconcile(host *runner, now time.Time, attempts []string, sameFolder bool) (stop []string) {
	listed := make(map[string]bool, len(attempts))
	for _, id := range attempts {
		listed[id] = true
	}
	for _, held := range host.held() {
		switch {
		case listed[held.id()]:
		case sameFolder:
			l.takeBack(held, now, "the lease had not started when "+host.name()+" reconnected", 0)
		default:
			l.giveUp(held, now, fmt.Sprintf("runner %s came back with a new state folder", host.name()))
		}
	}
	l.reconcileClaims(host, listed, sameFolder)
	for _, id := range attempts {
		if held := host.leases[id]; held == nil || held.cancelled() {
			stop = append(stop, id)
		}
	}
	return stop
}

// Detach notes that a stream has ended. Its leases stand until the runner has
// been silent for LostAfter.
func (l *Ledger) Detach(now time.Time, stream StreamID, lastHeard time.Time) {
	host := l.byStream[stream]
	if host == nil {
		return
	}
	l.disconnect(host)
	host.record.LastContact = timestamppb.New(lastHeard)
	l.out.put(record.Table_TABLE_RUNNERS, []byte(host.record.GetKey()), host.record)
	l.awaitReturn(host, lastHeard)
	for _, held := range host.held() {
		if held.cancelled() {
			l.giveUp(held, now, held.record.GetCancelled())
		}
	}
}

func (l *Ledger) disconnect(host *runner) {
	l.forgetResolutions(host)
	host.checks = nil
	host.record.Hello.Health = nil // Its next Hello says how it is by then.
	delete(l.byStream, host.stream)
	l.online = slices.DeleteFunc(l.online, func(other *runner) bool { return other == host })
	l.changeRunner(host, func() { host.stream = 0 })
	l.fleetVersion++
}

func (l *Ledger) awaitReturn(host *runner, lastHeard time.Time) {
	host.absences++
	absence := host.absences
	l.timers.add(lastHeard.Add(l.config.LostAfter), func(now time.Time) {
		if host.absences != absence {
			return
		}
		for _, held := range host.held() {
			l.giveUp(held, now, fmt.Sprintf("runner %s was not heard from for %v", host.name(), l.config.LostAfter))
		}
	})
}

// SetHealth notes whether a runner can take work.
func (l *Ledger) SetHealth(stream StreamID, health *heddlev1.Health) {
	if host := l.byStream[stream]; host != nil {
		host.record.Hello.Health = health
		l.fleetVersion++
		if health.GetLeaving() {
			l.out.send(stream, &heddlev1.AttachResponse{Message: &heddlev1.AttachResponse_LeasingEnded{LeasingEnded: &heddlev1.LeasingEnded{}}})
		}
	}
}

// SetTools replaces the tools that a runner offers. Its leases stand.
func (l *Ledger) SetTools(stream StreamID, changed *heddlev1.ToolsChanged) {
	if host := l.byStream[stream]; host != nil {
		host.record.Hello.Tools, host.record.Hello.BrokenTools = changed.GetTools(), changed.GetBrokenTools()
		l.out.put(record.Table_TABLE_RUNNERS, []byte(host.record.GetKey()), host.record)
		l.fleetVersion++
	}
}

// Broadcast sends a message to every runner that is connected.
func (l *Ledger) Broadcast(message *heddlev1.AttachResponse) {
	for _, host := range l.online {
		l.out.send(host.stream, message)
	}
}

func (l *Ledger) dismissRunnerOf(run string) {
	key := ownRunnerKey(run)
	host := l.runners[key]
	if host == nil {
		return
	}
	if host.connected() {
		l.dismiss(host.stream)
		l.disconnect(host)
	}
	delete(l.runners, key)
	l.out.delete(record.Table_TABLE_RUNNERS, []byte(key))
}

func (l *Ledger) dismiss(stream StreamID) {
	l.out.send(stream, &heddlev1.AttachResponse{Message: &heddlev1.AttachResponse_Dismissal{Dismissal: &heddlev1.Dismissal{}}})
}

func (l *Ledger) expel(host *runner, now time.Time, reason string) {
	if host.connected() {
		l.disconnect(host)
	}
	for _, held := range host.held() {
		l.giveUp(held, now, reason)
	}
	// Whoever joins under its name has none of its start records.
	l.reconcileClaims(host, nil, false)
	delete(l.runners, host.record.GetKey())
	l.out.delete(record.Table_TABLE_RUNNERS, []byte(host.record.GetKey()))
}

// Drain stops giving a runner work, or with false starts again. It goes on with
// what it holds, and stays drained across its restarts and the controller's.
func (l *Ledger) Drain(caller Caller, name string, drained bool) (*heddlev1.Runner, error) {
	host := l.runners[name]
	if host == nil || host.record.GetHello().GetOnlyRun() != "" {
		return nil, refusal.New(refusal.ErrNotFound, "there is no runner %.140q; `heddle runners` lists them", name)
	}
	if drained != (host.record.GetDrainedBy() != "") {
		if host.record.DrainedBy = ""; drained {
			host.record.DrainedBy = caller.Name
		}
		l.fleetVersion++
		l.out.put(record.Table_TABLE_RUNNERS, []byte(name), host.record)
	}
	return host.describe(), nil
}

func (h *runner) describe() *heddlev1.Runner {
	hello := h.record.GetHello()
	var tools []*heddlev1.Tool
	for _, tool := range hello.GetTools() {
		tools = append(tools, &heddlev1.Tool{Name: tool.GetName(), Version: tool.GetVersion(), Problem: h.withdrawn[tool.GetName()]})
	}
	return &heddlev1.Runner{
		Name: h.name(), Online: h.connected(), Slots: hello.GetSlots(), Busy: uint32(len(h.leases)),
		Labels: maps.Clone(hello.GetLabels()), Tools: tools, BrokenTools: hello.GetBrokenTools(),
		Problem: h.problem(), Version: hello.GetVersion(), OnlyRun: hello.GetOnlyRun(),
		Drained: h.record.GetDrainedBy() != "", LastContact: h.record.GetLastContact(),
	}
}

// Runners lists the runners, by name. heard says when an open stream last carried anything.
func (l *Ledger) Runners(heard func(StreamID) time.Time) (runners []*heddlev1.Runner) {
	for _, host := range l.runners {
		described := host.describe()
		if at := heard(host.stream); !at.IsZero() {
			described.LastContact = timestamppb.New(at)
		}
		runners = append(runners, described)
	}
	slices.SortFunc(runners, func(a, b *heddlev1.Runner) int {
		return cmp.Or(cmp.Compare(a.GetName(), b.GetName()), cmp.Compare(a.GetOnlyRun(), b.GetOnlyRun()))
	})
	return runners
}
