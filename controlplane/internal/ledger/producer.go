package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds whether a producer is available: who can serve it, how busy it
// is, and whether it is cooling down.

const (
	firstCooldown = 15 * time.Second
	maxCooldown   = 10 * time.Minute
	// maxListedHosts keeps a listing of the roster from growing with the fleet.
	maxListedHosts  = 20
	maxProblemBytes = 400
)

// producer is one version of a roster entry. Editing it ends its cooling.
type producer struct {
	spec     *heddlev1.Producer
	lastTurn uint64
	// cooling is the error that keeps it from new work for now.
	cooling    string
	coolsUntil time.Time
	// coolsFor is the kind of that error.
	coolsFor heddlev1.FailureKind
	// errors counts its cooldowns since its last success.
	errors int
}

func (l *Ledger) producer(p *heddlev1.Producer) *producer { return l.producers[entryKey(p.GetName())] }

// sendRoster tells a runner the roster. A run's own runner calls on no endpoint
// that its run has no use for.
func (l *Ledger) sendRoster(host *runner) {
	only := l.runsByID[host.record.GetHello().GetOnlyRun()]
	l.out.send(host.stream, &heddlev1.AttachResponse{Message: &heddlev1.AttachResponse_Roster{Roster: &heddlev1.Roster{
		Producers: l.roster, Check: only == nil || only.work.drawsProducers,
	}}})
}

// RosterChecked takes a runner's word on which producers it can serve.
func (l *Ledger) RosterChecked(stream StreamID, checked *heddlev1.RosterChecked) {
	host := l.byStream[stream]
	if host == nil {
		return
	}
	host.checks = map[string]*heddlev1.ProducerCheck{}
	for _, check := range checked.GetProducers() {
		if l.producers[entryKey(check.GetName())] != nil {
			check.Problem = fmt.Sprintf("%.*s", maxProblemBytes, check.GetProblem())
			host.checks[check.GetName()] = check
		}
	}
	l.fleetVersion++
}

// checked reports whether the runner has answered for this version of p.
func (h *runner) checked(p *heddlev1.Producer) bool {
	return h.checks[p.GetName()].GetVersion() == p.GetVersion()
}

func (h *runner) checking(producers []*heddlev1.Producer) bool {
	return slices.ContainsFunc(producers, func(p *heddlev1.Producer) bool { return !h.checked(p) })
}

func (h *runner) serves(p *heddlev1.Producer) bool {
	return h.checked(p) && h.checks[p.GetName()].GetProblem() == ""
}

// whyServesNone is empty if the runner serves one of the producers.
func (h *runner) whyServesNone(producers []*heddlev1.Producer) string {
	switch {
	case slices.ContainsFunc(producers, h.serves):
		return ""
	case h.checking(producers):
		return "it is checking which producers it can serve"
	}
	return explainEach(producers, func(p *heddlev1.Producer) string {
		return fmt.Sprintf("producer %s: %s", p.GetName(), h.checks[p.GetName()].GetProblem())
	})
}

func explainEach(producers []*heddlev1.Producer, explain func(*heddlev1.Producer) string) string {
	const shown = 8
	var parts []string
	for _, p := range producers[:min(len(producers), shown)] {
		parts = append(parts, explain(p))
	}
	if len(producers) > shown {
		parts = append(parts, "and "+words.Count(len(producers)-shown, "more producer"))
	}
	return strings.Join(parts, "; ")
}

// whyOccupied is empty if the producer can be given another task.
func (l *Ledger) whyOccupied(p *heddlev1.Producer) string {
	if state := l.producer(p); state.cooling != "" {
		return fmt.Sprintf("%s cools down until %s (%s)", p.GetName(), state.coolsUntil.UTC().Format(time.RFC3339), state.cooling)
	}
	if l.atCap(p) {
		return fmt.Sprintf("%s is at its cap of %d", p.GetName(), p.GetCap())
	}
	return ""
}

func (l *Ledger) atCap(p *heddlev1.Producer) bool {
	return l.busy[entryKey(p.GetName())] >= int(p.GetCap())
}

func (l *Ledger) outOfQuota(p *heddlev1.Producer) bool {
	state := l.producer(p)
	return state.cooling != "" && state.coolsFor == heddlev1.FailureKind_FAILURE_KIND_QUOTA
}

// countLoad notes that an attempt has taken its producer, or let go of it.
func (l *Ledger) countLoad(held *lease, change int) {
	if key := entryKey(held.record.GetAttempt().GetProducer()); key != "" {
		if l.busy[key] += change; l.busy[key] == 0 {
			delete(l.busy, key)
		}
	}
}

// judgeProducer cools a producer down after an error of its own. retryAfter is
// what its provider asked for, if anything.
func (l *Ledger) judgeProducer(attempt *heddlev1.Attempt, retryAfter time.Duration, now time.Time) {
	p := l.producers[entryKey(attempt.GetProducer())]
	switch {
	case p == nil:
	case attempt.GetFailure() == nil:
		p.errors = 0
	// Attempts that met the same outage count as one error.
	case producerFailed(attempt) && p.cooling == "":
		pause := min(cmp.Or(retryAfter, min(maxCooldown, firstCooldown<<min(p.errors, 16))), maxQuotaWait)
		p.errors++
		p.coolsFor = attempt.GetFailure().GetKind()
		p.cooling, p.coolsUntil = fmt.Sprintf("%.*s", maxProblemBytes, headline(attempt.GetFailure())), now.Add(pause)
		l.timers.add(p.coolsUntil, func(time.Time) { p.cooling = "" })
	}
}

// producerFailed is false for a panel, whose failure may be any member's.
func producerFailed(attempt *heddlev1.Attempt) bool {
	kind := attempt.GetFailure().GetKind()
	return len(attempt.GetVotes()) == 0 && (kind == heddlev1.FailureKind_FAILURE_KIND_ENDPOINT || kind == heddlev1.FailureKind_FAILURE_KIND_QUOTA)
}

// Producers lists the roster with each producer's status, by name.
func (l *Ledger) Producers() (producers []*heddlev1.Producer) {
	for _, spec := range l.roster {
		var serving, others []*heddlev1.ProducerHost
		for _, host := range l.online {
			switch {
			case host.record.GetHello().GetOnlyRun() != "":
			case host.serves(spec):
				serving = append(serving, &heddlev1.ProducerHost{Runner: host.name()})
			case host.checked(spec):
				others = append(others, &heddlev1.ProducerHost{Runner: host.name(), Problem: host.checks[spec.GetName()].GetProblem()})
			default:
				others = append(others, &heddlev1.ProducerHost{Runner: host.name(), Checking: true})
			}
		}
		hosts := slices.Concat(serving, others)
		p := proto.CloneOf(spec)
		p.Status = &heddlev1.ProducerStatus{
			Busy: uint32(l.busy[entryKey(spec.GetName())]), Cooling: l.producer(spec).cooling, Hosts: hosts[:min(len(hosts), maxListedHosts)],
		}
		producers = append(producers, p)
	}
	return producers
}

// Roster lists the producers as they were put, by name.
func (l *Ledger) Roster() []*heddlev1.Producer { return l.roster }
