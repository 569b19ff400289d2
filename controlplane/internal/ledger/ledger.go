// Package ledger owns runs, tasks, leases, claims, membership, the roster and
// the skill library, as a state machine that does no I/O.
//
// Commands and the time go in. Flush then gives out a Change and messages. The
// caller must commit the Change before it sends the messages or answers the
// commands, and must drop the ledger if the commit fails, because the ledger's
// memory is then ahead of the disk. A command that returns an error has
// changed nothing.
//
// Each subject has a file of its name. A task goes from class.go, where it waits,
// through dispatch.go to lease.go and claim.go, and from result.go to sequel.go,
// which says what follows.
package ledger

import (
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Config is what a ledger needs from its owner.
type Config struct {
	// LostAfter is how long a runner may be silent before its attempts are lost.
	LostAfter time.Duration
	// Laptop says that no runner will ever come but each run's own.
	Laptop bool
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
	Runs  []StoredRun
	Fleet record.Fleet
}

// StoredRun is an unfinished run as the store has it.
type StoredRun struct {
	Record *record.Run
	Work   *Work
	Tasks  map[int]*record.Task
	// Inheritance is set while the record names one.
	Inheritance *record.Inheritance
	// Damage says why the run cannot go on. Work is then only a StandIn.
	Damage string
}

// Ledger is the controller's state. It has one owner, and is not safe for
// concurrent use.
type Ledger struct {
	config        Config
	revision      uint64
	lastRunNumber uint64
	// turns counts the leases granted, so that runs can take turns.
	turns uint64
	// dispatches counts the calls of dispatch. During one, no slot becomes free.
	dispatches uint64

	runs     []*run // unfinished, oldest first
	runsByID map[string]*run
	leases   map[string]*lease // by attempt id

	runners  map[string]*runner // by key
	byStream map[StreamID]*runner
	// online is in the order of arrival, which keeps placement deterministic.
	online    []*runner
	freeSlots int
	// fleetVersion rises whenever the answer to "who could take this" may change.
	fleetVersion uint64

	claims   map[string]*record.Claim // by attempt id
	machines map[string]*machine

	tokens  map[string]*record.Token // by the digest of the secret
	members map[string]*record.Member
	lastAct uint64

	producers map[string]*producer // by entryKey
	// roster has the producers by name. It is replaced, never changed.
	roster []*heddlev1.Producer
	// busy counts the leases of each producer, by entryKey.
	busy         map[string]int
	skills       map[string]*heddlev1.Skill // by entryKey
	libraryEdits uint64

	uploads map[string]*upload // by id
	sweep   *record.Sweep

	timers timers
	out    outbox
}

// New rebuilds a ledger from the store. Every lease gets a fresh term, since
// nothing is known of what the runners did meanwhile.
func New(config Config, stored Stored, now time.Time) *Ledger {
	l := &Ledger{
		config:        config,
		revision:      stored.Revision,
		lastRunNumber: stored.LastRunNumber,
		lastAct:       stored.Fleet.LastAct,
		runsByID:      map[string]*run{},
		leases:        map[string]*lease{},
		runners:       map[string]*runner{},
		byStream:      map[StreamID]*runner{},
		fleetVersion:  1,
		claims:        map[string]*record.Claim{},
		machines:      map[string]*machine{},
		tokens:        map[string]*record.Token{},
		members:       map[string]*record.Member{},
		producers:     map[string]*producer{},
		busy:          map[string]int{},
		skills:        map[string]*heddlev1.Skill{},
		out:           outbox{budget: changeBudget},
	}
	l.loadRetention(stored.Fleet)
	for _, token := range stored.Fleet.Tokens {
		l.tokens[string(token.GetSecretSha256())] = token
	}
	for _, member := range stored.Fleet.Members {
		l.members[member.GetId()] = member
	}
	for _, p := range stored.Fleet.Producers {
		l.producers[entryKey(p.GetName())] = &producer{spec: p}
	}
	l.rosterChanged()
	for _, skill := range stored.Fleet.Skills {
		l.skills[entryKey(skill.GetName())] = skill
	}
	for _, rec := range stored.Fleet.Runners {
		r := &runner{record: rec, slots: int(rec.GetHello().GetSlots()), leases: map[string]*lease{}, expectedBy: now.Add(redialGrace)}
		l.runners[rec.GetKey()] = r
		l.awaitReturn(r, now)
	}
	for _, claim := range stored.Fleet.Claims {
		l.claims[claim.GetStatus().GetId()] = claim
		l.machine(claim.GetStatus().GetMachineId()).held.Add(claim.GetStatus().GetId(), scope.Scope(claim.GetStatus().GetPaths()))
	}
	for _, r := range stored.Runs {
		if loaded := l.loadRun(r, now); r.Damage != "" {
			l.stopRun(loaded, now, heddlev1.RunState_RUN_STATE_FAILED, r.Damage, "")
		}
	}
	for _, held := range l.leases {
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
	for _, r := range l.runs {
		l.reviewClasses(r, now)
		l.drainBacklog(r, now)
	}
	l.dispatch(now)

	live := l.runs[:0]
	backlog := false
	for _, r := range l.runs {
		if r.work.inPlace == heddlev1.InPlaceMode_IN_PLACE_MODE_HARNESS {
			l.callHarness(r, now)
		}
		if r.ended() {
			l.finishRun(r, now)
		} else {
			live = append(live, r)
			backlog = backlog || len(r.backlog) > 0 || len(r.newlyReady) > 0
		}
		if r.dirty {
			r.dirty = false
			l.out.put(record.Table_TABLE_RUNS, record.RunKey(r.number()), r.record)
			l.out.journaled = append(l.out.journaled, r.id())
		}
	}
	clear(l.runs[len(live):])
	l.runs = live

	output := l.out.take(l.revision)
	output.More = output.More || backlog
	if output.Change != nil {
		l.revision++
	}
	return output
}

// Full reports that the commands since the last Flush are enough for one Change.
func (l *Ledger) Full() bool { return l.out.full() }

// NextDeadline returns when Flush must be called even if no command comes.
func (l *Ledger) NextDeadline() (time.Time, bool) { return l.timers.next() }

// Idle reports whether every run has finished.
func (l *Ledger) Idle() bool { return len(l.runs) == 0 }
