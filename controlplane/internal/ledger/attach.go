package ledger

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds a runner's coming and going, and what that means for its leases and claims.

// HeartbeatInterval gives a silent runner several chances before it is lost.
func HeartbeatInterval(lostAfter time.Duration) time.Duration {
	return min(lostAfter/6, 10*time.Second)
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
		if err := fixLabels(l.Members.byID[caller.ID], hello); err != nil {
			return "", err
		}
	} else {
		key = ownRunnerKey(hello.GetOnlyRun())
		switch r := l.Runs.byID[hello.GetOnlyRun()]; {
		case hello.GetOnlyRun() == "" || r != nil && !caller.Owns(r.record.GetOwner()):
			return "", errcode.OtherTokenNeeded.Wrap(
				refusal.New(refusal.ErrDenied, "without a runner token, a runner may serve only a run of your own"),
				words.Of(heddlev1.CallerKind_CALLER_KIND_RUNNER))
		case r == nil:
			l.Fleet.dismiss(stream)
			return key, nil
		}
	}

	host := l.Fleet.byKey[key]
	if host == nil {
		host = &runner{leases: map[string]*lease{}}
	}
	sameFolder, err := host.admit(caller, hello)
	if err != nil {
		return "", err
	}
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
	host.record = &record.Runner{
		Key:         key,
		Hello:       hello,
		Member:      caller.ID,
		DrainedBy:   host.record.GetDrainedBy(),
		LastContact: timestamppb.New(now),
	}
	host.slots = int(hello.GetSlots())
	l.Fleet.put(host)

	// Settling leases can cancel others. That comes before the runner has its
	// stream, so that nothing is sent ahead of the Welcome.
	stop := l.reconcile(host, now, listed, sameFolder)
	l.Fleet.connect(host, stream)
	l.out.send(stream, &heddlev1.AttachResponse{Message: &heddlev1.AttachResponse_Welcome{Welcome: &heddlev1.Welcome{
		LostAfter:         durationpb.New(l.lostAfter),
		HeartbeatInterval: durationpb.New(HeartbeatInterval(l.lostAfter)),
		Stop:              stop,
	}}})
	l.sendRoster(host)
	for _, held := range host.held() {
		l.Leases.sendMessages(held)
		l.Leases.sendCounting(held)
		held.run.obeying = false // A limit may have been reached while it was away.
	}
	return key, nil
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
			// It may have joined again meanwhile, as another member.
			l.out.held = append(l.out.held, held.describe())
		case sameFolder:
			l.Leases.takeBack(held, now, "the lease had not started when "+host.name()+" reconnected", 0)
		default:
			l.Leases.giveUp(held, now, fmt.Sprintf("runner %s came back with a new state folder", host.name()))
		}
	}
	l.claims.reconcile(host, listed, sameFolder)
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
	host := l.Fleet.byStream[stream]
	if host == nil {
		return
	}
	l.disconnect(host)
	host.record.LastContact = timestamppb.New(lastHeard)
	l.Fleet.put(host)
	l.awaitReturn(host, lastHeard)
	for _, held := range host.held() {
		if held.cancelled() {
			l.Leases.giveUp(held, now, held.record.GetCancelled())
		}
	}
}

func (l *Ledger) disconnect(host *runner) {
	l.placer.forgetResolutions(host)
	l.Fleet.disconnect(host)
}

func (l *Ledger) awaitReturn(host *runner, lastHeard time.Time) {
	host.absences++
	absence := host.absences
	l.awaitLeaving(host, lastHeard)
	l.timers.add(lastHeard.Add(l.lostAfter), func(now time.Time) {
		if host.absences != absence {
			return
		}
		for _, held := range host.held() {
			l.Leases.giveUp(held, now, fmt.Sprintf("runner %s was not heard from for %v", host.name(), l.lostAfter))
		}
	})
}

func (l *Ledger) expel(host *runner, now time.Time, reason string) {
	if host.connected() {
		l.disconnect(host)
	}
	for _, held := range host.held() {
		l.Leases.giveUp(held, now, reason)
	}
	// Whoever joins under its name has none of its start records.
	l.claims.reconcile(host, nil, false)
	l.Fleet.remove(host)
}
