package ledger

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/schedule"
	"github.com/heddle-run/heddle/internal/core/feature"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds where the roster meets the fleet: which runner serves which producer.

const (
	// maxListedHosts keeps a listing of the roster from growing with the fleet.
	maxListedHosts  = 20
	maxProblemBytes = 400
)

// PutProducer adds or replaces a producer that roster.Complete has accepted. The
// ledger then owns p.
func (l *Ledger) PutProducer(p *heddlev1.Producer) (*heddlev1.Producer, error) {
	put, err := l.Roster.put(p)
	if err == nil && put == p {
		l.announceRoster()
	}
	return put, err
}

// RemoveProducer takes a producer off the roster. Its running attempts go on.
func (l *Ledger) RemoveProducer(name string, version uint64) error {
	removed, err := l.Roster.remove(name, version)
	if removed {
		l.announceRoster()
	}
	return err
}

func (l *Ledger) announceRoster() {
	l.Fleet.version++
	for _, host := range l.Fleet.online {
		l.sendRoster(host)
	}
}

// sendRoster tells a runner the roster. A run's own runner calls on no endpoint
// that its run has no use for.
func (l *Ledger) sendRoster(host *runner) {
	only := l.Runs.byID[host.record.GetHello().GetOnlyRun()]
	l.Roster.send(host, only == nil || only.work.drawsProducers)
}

func (ro *Roster) send(host *runner, check bool) {
	host.checksRoster = check
	ro.out.send(host.stream, &heddlev1.AttachResponse{Message: &heddlev1.AttachResponse_Roster{Roster: &heddlev1.Roster{
		Producers: ro.sorted, Check: check,
	}}})
}

// askOwnRunner has a run's own runner check the roster, if only tasks that were added since have a use for it.
func (pl *placer) askOwnRunner(r *run) {
	host := pl.fleet.byKey[ownRunnerKey(r.id())]
	if r.work.drawsProducers && host.connected() && !host.checksRoster {
		pl.roster.send(host, true)
	}
}

// RosterChecked takes a runner's word on which producers it can serve.
func (l *Ledger) RosterChecked(stream StreamID, checked *heddlev1.RosterChecked) {
	host := l.Fleet.byStream[stream]
	if host == nil {
		return
	}
	host.checks = map[string]*heddlev1.ProducerCheck{}
	for _, check := range checked.GetProducers() {
		if l.Roster.byKey[entryKey(check.GetName())] != nil {
			check.Problem = fmt.Sprintf("%.*s", maxProblemBytes, check.GetProblem())
			host.checks[check.GetName()] = check
		}
	}
	l.Fleet.version++
}

// checked reports whether the runner has answered for this version of p.
func (h *runner) checked(p *heddlev1.Producer) bool {
	return h.checks[p.GetName()].GetVersion() == p.GetVersion()
}

func (h *runner) checking(producers []*heddlev1.Producer) bool {
	return slices.ContainsFunc(producers, func(p *heddlev1.Producer) bool { return !h.checked(p) })
}

// problemWith says why the runner cannot serve a producer that it has checked, or is empty.
func (h *runner) problemWith(p *heddlev1.Producer) string {
	if missing := feature.Missing(feature.OfProducer(p), h.record.GetHello().GetFeatures()); missing != nil {
		return "its runner lacks " + feature.Describe(missing) + "; upgrade Heddle there"
	}
	if refused := h.refused[p.GetName()]; refused.GetVersion() == p.GetVersion() {
		return refused.GetProblem()
	}
	return h.checks[p.GetName()].GetProblem()
}

// keyRefused reports whether an attempt failed for its runner's key, which says nothing of other runners'.
func keyRefused(attempt *heddlev1.Attempt, result *heddlev1.AttemptResult) bool {
	return result.GetKeyRefused() && producerFailed(attempt)
}

// setAside keeps a producer from one runner for a while, or until the producer is edited.
func (f *Fleet) setAside(host *runner, p *heddlev1.Producer, cause string, now time.Time) {
	if host.refused == nil {
		host.refused = map[string]*heddlev1.ProducerCheck{}
	}
	refusal := &heddlev1.ProducerCheck{Version: p.GetVersion(), Problem: fmt.Sprintf("%.*s", maxProblemBytes, cause)}
	host.refused[p.GetName()] = refusal
	f.version++
	f.timers.add(now.Add(withdrawal), func(time.Time) {
		if host.refused[p.GetName()] == refusal {
			delete(host.refused, p.GetName())
			f.version++
		}
	})
}

func (h *runner) serves(p *heddlev1.Producer) bool {
	return h.checked(p) && h.problemWith(p) == ""
}

// whyServesNone is empty if the runner serves one of the producers.
func (h *runner) whyServesNone(producers []*heddlev1.Producer) string {
	switch {
	case slices.ContainsFunc(producers, h.serves):
		return ""
	case h.checking(producers):
		return "it is checking which producers it can serve"
	}
	return schedule.ExplainEach(producers, func(p *heddlev1.Producer) string {
		return fmt.Sprintf("producer %s: %s", p.GetName(), h.problemWith(p))
	})
}

// Producers lists the roster with each producer's status, by name.
func (l *Ledger) Producers() (producers []*heddlev1.Producer) {
	for _, spec := range l.Roster.sorted {
		var serving, others []*heddlev1.ProducerHost
		for _, host := range l.Fleet.online {
			switch {
			case host.record.GetHello().GetOnlyRun() != "":
			case host.serves(spec):
				serving = append(serving, &heddlev1.ProducerHost{Runner: host.name()})
			case host.checked(spec):
				others = append(others, &heddlev1.ProducerHost{
					Runner: host.name(), Problem: host.problemWith(spec),
				})
			default:
				others = append(others, &heddlev1.ProducerHost{Runner: host.name(), Checking: true})
			}
		}
		hosts := slices.Concat(serving, others)
		p := proto.CloneOf(spec)
		p.Status = &heddlev1.ProducerStatus{
			Busy:    uint32(l.Roster.busy[entryKey(spec.GetName())]),
			Cooling: l.Roster.state(spec).cooling,
			Hosts:   hosts[:min(len(hosts), maxListedHosts)],
		}
		producers = append(producers, p)
	}
	return producers
}
