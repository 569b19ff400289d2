package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/schedule"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/roster"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	firstCooldown = 15 * time.Second
	maxCooldown   = 10 * time.Minute
)

// Roster is the producers, with how busy each is and whether it is cooling down.
type Roster struct {
	byKey map[string]*producer // by entryKey
	// sorted has the producers by name. It is replaced, never changed.
	sorted []*heddlev1.Producer
	// busy counts the leases of each producer, by entryKey. It outlasts an edit.
	busy map[string]int

	out    *outbox
	timers *timers
}

// producer is one version of a roster entry. Editing it ends its cooling.
type producer struct {
	spec      *heddlev1.Producer
	lastGrant uint64
	// cooling is the error that keeps it from new work for now.
	cooling    string
	coolsUntil time.Time
	// coolsFor is the kind of that error.
	coolsFor heddlev1.FailureKind
	// errors counts its cooldowns since its last success.
	errors int
}

func newRoster(stored []*heddlev1.Producer, out *outbox, timers *timers) *Roster {
	ro := &Roster{byKey: map[string]*producer{}, busy: map[string]int{}, out: out, timers: timers}
	for _, p := range stored {
		ro.byKey[entryKey(p.GetName())] = &producer{spec: p}
	}
	ro.sort()
	return ro
}

func (ro *Roster) sort() {
	ro.sorted = nil
	for _, key := range slices.Sorted(maps.Keys(ro.byKey)) {
		ro.sorted = append(ro.sorted, ro.byKey[key].spec)
	}
}

// put returns the producer as it is afterwards, which for a repeat is not p.
func (ro *Roster) put(p *heddlev1.Producer) (*heddlev1.Producer, error) {
	key := entryKey(p.GetName())
	var current *heddlev1.Producer
	if old := ro.byKey[key]; old != nil {
		current = old.spec
	}
	based := p.GetVersion()
	p.Version = current.GetVersion()
	if proto.Equal(p, current) {
		return current, nil
	}
	if err := checkVersion("producer", p.GetName(), current.GetVersion(), based); err != nil {
		return nil, err
	}
	if current == nil && len(ro.byKey) >= roster.MaxProducers {
		return nil, refusal.New(refusal.ErrState, "the roster is at its limit of %d producers; remove one first",
			roster.MaxProducers)
	}
	p.Version = ro.out.nextVersion(current.GetVersion())
	ro.byKey[key] = &producer{spec: p}
	ro.out.put(record.Table_TABLE_PRODUCERS, []byte(key), p)
	ro.sort()
	return p, nil
}

func (ro *Roster) remove(name string, version uint64) (removed bool, err error) {
	key := entryKey(name)
	old := ro.byKey[key]
	if old == nil {
		return false, nil
	}
	if err := checkVersion("producer", name, old.spec.GetVersion(), version); err != nil {
		return false, err
	}
	delete(ro.byKey, key)
	ro.out.delete(record.Table_TABLE_PRODUCERS, []byte(key))
	ro.sort()
	return true, nil
}

// List lists the producers as they were put, by name.
func (ro *Roster) List() []*heddlev1.Producer { return ro.sorted }

func (ro *Roster) state(p *heddlev1.Producer) *producer { return ro.byKey[entryKey(p.GetName())] }

// standing tells placement how a producer stands.
func (ro *Roster) standing(p *heddlev1.Producer, hasRoom bool) schedule.Producer {
	state := ro.state(p)
	return schedule.Producer{
		Offer:      roster.Offer{Producer: p, Busy: ro.busy[entryKey(p.GetName())], LastTurn: state.lastGrant},
		Cooling:    state.cooling,
		CoolsUntil: state.coolsUntil,
		OutOfQuota: state.cooling != "" && state.coolsFor == heddlev1.FailureKind_FAILURE_KIND_QUOTA,
		HasRoom:    hasRoom,
	}
}

// countLoad notes that an attempt has taken its producer, or let go of it.
func (ro *Roster) countLoad(held *lease, change int) {
	if key := entryKey(held.record.GetAttempt().GetProducer()); key != "" {
		ro.busy[key] += change
		if ro.busy[key] == 0 {
			delete(ro.busy, key)
		}
	}
}

// judge cools a producer down after an error of its own. retryAfter is
// what its provider asked for, if anything.
func (ro *Roster) judge(attempt *heddlev1.Attempt, retryAfter time.Duration, now time.Time) {
	p := ro.byKey[entryKey(attempt.GetProducer())]
	switch {
	case p == nil:
	case attempt.GetFailure() == nil:
		p.errors = 0
	// Attempts that met the same outage count as one error.
	case producerFailed(attempt) && p.cooling == "":
		pause := min(cmp.Or(retryAfter, min(maxCooldown, firstCooldown<<min(p.errors, 16))), maxQuotaWait)
		p.errors++
		p.coolsFor = attempt.GetFailure().GetKind()
		p.cooling = fmt.Sprintf("%.*s", maxProblemBytes, headline(attempt.GetFailure()))
		p.coolsUntil = now.Add(pause)
		ro.timers.add(p.coolsUntil, func(time.Time) { p.cooling = "" })
	}
}

// producerFailed is false for a panel, whose failure may be any member's.
func producerFailed(attempt *heddlev1.Attempt) bool {
	kind := attempt.GetFailure().GetKind()
	return len(attempt.GetVotes()) == 0 &&
		(kind == heddlev1.FailureKind_FAILURE_KIND_ENDPOINT || kind == heddlev1.FailureKind_FAILURE_KIND_QUOTA)
}
