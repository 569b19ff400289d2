package ledger

import (
	"fmt"
	"maps"
	"slices"
	"time"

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
	// checksRoster says that it has been asked to try the producers.
	checksRoster bool
	// checks are its answers on this stream about the roster, by the producer's name.
	checks map[string]*heddlev1.ProducerCheck
	// refused has the producers that will not take its key for now, likewise.
	refused map[string]*heddlev1.ProducerCheck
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

// ownRunnerKey is the key of the runner that serves only this run. No
// runner's name has a slash, so it cannot be another's key.
func ownRunnerKey(run string) string { return "run/" + run }

// ContestedError means that a runner's successor has arrived while its old
// stream is still open. If that stream answers, the newcomer is a clone.
type ContestedError struct {
	Stream StreamID
	Name   string
}

func (e *ContestedError) Error() string { return clonedText(e.Name) }
func (e *ContestedError) Unwrap() error { return refusal.ErrState }

func clonedText(name string) string {
	return fmt.Sprintf("another runner is using the identity %q, so this state folder is a copy (a cloned machine, "+
		"or a restored backup); "+
		"remove the folder on this host and join with a new token", name)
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

func (h *runner) describe() *heddlev1.Runner {
	hello := h.record.GetHello()
	var tools []*heddlev1.Tool
	for _, tool := range hello.GetTools() {
		tools = append(tools, &heddlev1.Tool{
			Name: tool.GetName(), Version: tool.GetVersion(), Problem: h.withdrawn[tool.GetName()], Acp: tool.GetAcp(),
		})
	}
	return &heddlev1.Runner{
		Name:        h.name(),
		Online:      h.connected(),
		Slots:       hello.GetSlots(),
		Busy:        uint32(len(h.leases)),
		Labels:      maps.Clone(hello.GetLabels()),
		Tools:       tools,
		BrokenTools: hello.GetBrokenTools(),
		Features:    hello.GetFeatures(),
		Sandbox:     hello.GetSandbox(),
		Problem:     h.problem(),
		Version:     hello.GetVersion(),
		OnlyRun:     hello.GetOnlyRun(),
		Repos:       hello.GetRepos(),
		Drained:     h.record.GetDrainedBy() != "",
		LastContact: h.record.GetLastContact(),
	}
}
