// Package ledger owns runs, tasks, leases, claims, membership, the roster and
// the skill library, as a state machine that does no I/O.
//
// Commands and the time go in. Flush then gives out a Change and messages. The
// caller must commit the Change before it sends the messages or answers the
// commands, and must drop the ledger if the commit fails, because the ledger's
// memory is then ahead of the disk. A command that returns an error has
// changed nothing.
//
// A Ledger is made of parts, each with its own fields and rules. A part knows
// only the parts below it, and none knows the Ledger:
//
//	Triggers
//	placer, InPlace, Retention, Pulls
//	Runs, each a run with its tasks
//	Leases, with their tabs
//	Fleet, Roster, claims, Tokens, Members, Library, History, Limits
//	books, outbox, timers
//
// The Ledger's own methods are the commands that span several parts.
//
// A task goes from class.go, where it waits, through dispatch.go to lease.go and
// claim.go, and from result.go to next.go, which says what follows. Once all
// have ended, final.go has the last word, and repo.go delivers. A run asks finalCheck and rounds,
// which only decide, and carries their answers out.
package ledger

import (
	"maps"
	"slices"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Config is what a ledger needs from its owner.
type Config struct {
	// LostAfter is how long a runner may be silent before its attempts are lost.
	LostAfter time.Duration
	// Laptop says that no runner will ever come but each run's own.
	Laptop bool
	// MachineSlots is how many attempts a laptop's runs have between them, unless one's runner has more.
	MachineSlots int
	// Notify says that there is a webhook to queue notices for.
	Notify bool
	// NewAttemptID returns an id that nobody can guess and that never repeats.
	NewAttemptID func() string
}

// Stored is what a ledger starts from.
type Stored struct {
	Revision      uint64
	LastRunNumber uint64
	// Runs are the unfinished ones, oldest first.
	Runs     []StoredRun
	Fleet    record.Fleet
	Spending record.Spending
	// Uncounted is set if the store has runs from before there were books.
	Uncounted Uncounted
}

// StoredRun is an unfinished run as the store has it.
type StoredRun struct {
	Record   *record.Run
	Work     *Work
	Tasks    map[int]*record.Task
	Landings []*heddlev1.Landing
	// Inheritance is set while the record names one.
	Inheritance *record.Inheritance
	// Damage says why the run cannot go on. Work may then be only a StandIn.
	Damage string
}

// Ledger is the controller's state. It has one owner, and neither it nor any of
// its parts is safe for concurrent use.
type Ledger struct {
	Runs      *Runs
	Leases    *Leases
	InPlace   *InPlace
	Fleet     *Fleet
	Roster    *Roster
	Library   *Library
	Tokens    *Tokens
	Members   *Members
	History   *History
	Retention *Retention
	Triggers  *Triggers
	Pulls     *Pulls
	Limits    *Limits

	claims *claims
	placer *placer
	timers *timers
	out    *outbox

	lostAfter time.Duration
}

// New rebuilds a ledger from the store. Every lease gets a fresh term, since
// nothing is known of what the runners did meanwhile.
func New(config Config, stored Stored, now time.Time) *Ledger {
	out := &outbox{revision: stored.Revision, budget: changeBudget}
	timers := &timers{}
	l := &Ledger{
		Fleet:     newFleet(stored.Fleet.Runners, now, out, timers),
		Roster:    newRoster(stored.Fleet.Producers, out, timers),
		Library:   newLibrary(stored.Fleet.Skills, out),
		Tokens:    newTokens(stored.Fleet.Tokens, out),
		Members:   newMembers(stored.Fleet.Members, out),
		History:   &History{last: stored.Fleet.LastAct, out: out},
		claims:    newClaims(stored.Fleet.Claims, out),
		timers:    timers,
		out:       out,
		lostAfter: config.LostAfter,
	}
	l.Members.recallFixedNames(stored.Fleet.Tokens)
	news := news{wanted: config.Notify, out: out}
	books := newBooks(stored.Spending, out)
	if stored.Uncounted != nil {
		books.catchUp(stored.Uncounted, l.Members)
	}
	l.Limits = newLimits(stored.Spending.Limits, books, news, out)
	tabs := &tabs{byAttempt: map[string]*record.Tab{}, books: books, limits: l.Limits, out: out, timers: timers}
	tabs.load(stored.Spending.Tabs, now)
	l.Leases = &Leases{
		tabs:   tabs,
		byID:   map[string]*lease{},
		newID:  config.NewAttemptID,
		fleet:  l.Fleet,
		roster: l.Roster,
		claims: l.claims,
		out:    out,
		timers: timers,
	}
	l.Runs = &Runs{
		byID:       map[string]*run{},
		lastNumber: max(stored.LastRunNumber, stored.Fleet.Sweep.GetLastRunNumber()),
		notifies:   config.Notify,
		supply:     openFleet{},
		leases:     l.Leases,
		members:    l.Members,
		limits:     l.Limits,
		fleet:      l.Fleet,
		out:        out,
		timers:     timers,
	}
	if config.Laptop {
		l.Runs.supply = laptop{fleet: l.Fleet, slots: config.MachineSlots}
	}
	l.placer = &placer{runs: l.Runs, leases: l.Leases, fleet: l.Fleet, roster: l.Roster, claims: l.claims, out: out}
	l.InPlace = &InPlace{runs: l.Runs, leases: l.Leases, claims: l.claims}
	l.Retention = newRetention(stored.Fleet, l.Runs, l.Leases, out)
	l.Pulls = newPulls(stored.Fleet.Pulls, l.Runs, l.Members, news, out)
	l.Pulls.off = config.Laptop
	l.Triggers = newTriggers(stored.Fleet.Triggers, l.Runs, l.Pulls, news, out)

	for _, key := range slices.Sorted(maps.Keys(l.Fleet.byKey)) {
		l.awaitReturn(l.Fleet.byKey[key], now)
	}
	for _, r := range stored.Runs {
		loaded := l.Runs.load(r, now)
		if r.Damage != "" {
			loaded.stop(now, heddlev1.RunState_RUN_STATE_FAILED, r.Damage, "")
		}
	}
	for _, held := range l.Leases.byID {
		held.inherited = true
	}
	return l
}

// Flush does what is due, grants what can be granted, and returns all that has
// been decided since the last Flush. A result and the leases that it unlocks
// thus share a Change.
func (l *Ledger) Flush(now time.Time) Output {
	l.out.size = 0 // The results have had their share, and must not crowd out their leases.
	l.timers.fire(now)
	l.Pulls.giveWay(now)
	ceilingOf := l.Limits.ceilings(now)
	for _, r := range l.Runs.live {
		if r.rests() && r.reviewed == l.Fleet.version && r.obeys(ceilingOf(r), now) {
			continue
		}
		r.advanceContests(now)
		l.Leases.obeyLimits(r, now)
		l.placer.review(r, now)
		r.drainBacklog(now)
		if r.ended() && !r.checked {
			r.advanceFinalCheck(now)
			l.placer.review(r, now)
			r.drainBacklog(now)
		}
		if r.ended() && r.checked && r.owesDelivery() {
			r.startDelivery(now)
			l.placer.review(r, now)
		}
		r.advanceTakeBack()
	}
	l.placer.dispatch(now)
	finished, leftOver := l.Runs.write(now)
	for _, rec := range finished {
		l.Pulls.noteEnd(now, rec)
		l.Triggers.noteEnd(now, rec.GetStatus())
	}

	output := l.out.take()
	output.More = output.More || leftOver
	return output
}

// Full reports that the commands since the last Flush are enough for one Change.
func (l *Ledger) Full() bool { return l.out.full() }

// NextDeadline returns when Flush must be called even if no command comes.
func (l *Ledger) NextDeadline() (time.Time, bool) { return l.timers.next() }
