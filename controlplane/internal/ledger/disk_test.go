package ledger

import (
	"encoding/binary"
	"maps"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// memoryDisk is what a store would hold after the same Changes. A ledger that
// restarts knows nothing else.
type memoryDisk struct {
	segments  map[string]*heddlev1.Segment
	tb        testing.TB
	revision  uint64
	runs      map[uint64]*diskRun
	live      map[uint64]bool
	claims    map[string]*record.Claim
	runners   map[string]*record.Runner
	tokens    map[string]*record.Token
	members   map[string]*record.Member
	producers map[string]*heddlev1.Producer
	skills    map[string]*heddlev1.Skill
	triggers  map[string]*record.Trigger
	pulls     map[string]*record.Pull
	notices   map[string]*record.Notice
	usage     map[string]*heddlev1.UsageRow
	tabs      map[string]*record.Tab
	limits    map[string]*record.Limit
	// work and inheritance stand for the blobs, by run id.
	work        map[string]*Work
	inheritance map[string]*record.Inheritance
}

type diskRun struct {
	record   *record.Run
	tasks    map[int]*record.Task
	attempts map[string]*record.Attempt // by attempt id
	landings []*heddlev1.Landing
	events   []*heddlev1.Event
}

func newMemoryDisk(tb testing.TB) *memoryDisk {
	return &memoryDisk{
		segments: map[string]*heddlev1.Segment{},
		tb:       tb, runs: map[uint64]*diskRun{}, live: map[uint64]bool{}, claims: map[string]*record.Claim{},
		runners: map[string]*record.Runner{}, tokens: map[string]*record.Token{}, members: map[string]*record.Member{},
		producers: map[string]*heddlev1.Producer{}, skills: map[string]*heddlev1.Skill{},
		triggers: map[string]*record.Trigger{}, pulls: map[string]*record.Pull{}, notices: map[string]*record.Notice{},
		usage: map[string]*heddlev1.UsageRow{}, tabs: map[string]*record.Tab{}, limits: map[string]*record.Limit{},
		work: map[string]*Work{}, inheritance: map[string]*record.Inheritance{},
	}
}

func decoded[M proto.Message](d *memoryDisk, w *record.Write, into M) M {
	if err := proto.Unmarshal(w.GetValue(), into); err != nil {
		d.tb.Fatal(err)
	}
	return into
}

func write[M proto.Message](d *memoryDisk, table map[string]M, w *record.Write, into M) {
	if w.GetDelete() {
		delete(table, string(w.GetKey()))
	} else {
		table[string(w.GetKey())] = decoded(d, w, into)
	}
}

func (d *memoryDisk) run(key []byte) *diskRun {
	number := record.RunNumber(key)
	if d.runs[number] == nil {
		d.runs[number] = &diskRun{tasks: map[int]*record.Task{}, attempts: map[string]*record.Attempt{}}
	}
	return d.runs[number]
}

func (d *memoryDisk) byID(id string) *diskRun {
	for _, r := range d.runs {
		if r.record.GetStatus().GetId() == id {
			return r
		}
	}
	return nil
}

// commit applies a Change, and fails the test if a journal or a run's landings get a gap.
func (d *memoryDisk) commit(c *record.Change) {
	if c.GetBase() != d.revision {
		d.tb.Fatalf("a Change is based on revision %d, and the disk is at %d", c.GetBase(), d.revision)
	}
	d.revision++
	for _, w := range c.GetWrites() {
		switch key := w.GetKey(); w.GetTable() {
		case record.Table_TABLE_RUNS:
			d.run(key).record = decoded(d, w, &record.Run{})
		case record.Table_TABLE_LIVE_RUNS:
			d.live[record.RunNumber(key)] = true
			if w.GetDelete() {
				delete(d.live, record.RunNumber(key))
			}
		case record.Table_TABLE_TASKS:
			d.run(key).tasks[record.TaskIndex(key)] = decoded(d, w, &record.Task{})
		case record.Table_TABLE_ATTEMPTS:
			attempt, r := decoded(d, w, &record.Attempt{}), d.run(key)
			if r.attempts[attempt.GetStatus().GetId()] != nil {
				d.tb.Fatalf("attempt %s ended twice", attempt.GetStatus().GetId())
			}
			r.attempts[attempt.GetStatus().GetId()] = attempt
		case record.Table_TABLE_LANDINGS:
			r := d.run(key)
			r.landings = append(r.landings, decoded(d, w, &heddlev1.Landing{}))
			if int(binary.BigEndian.Uint32(key[8:])) != len(r.landings) {
				d.tb.Fatalf("landing %d has the key %x", len(r.landings), key)
			}
		case record.Table_TABLE_JOURNAL:
			r := d.run(key)
			r.events = append(r.events, decoded(d, w, &heddlev1.Event{}))
			if int(binary.BigEndian.Uint64(key[8:])) != len(r.events) {
				d.tb.Fatalf("event %d has the key %x", len(r.events), key)
			}
		case record.Table_TABLE_CLAIMS:
			write(d, d.claims, w, &record.Claim{})
		case record.Table_TABLE_RUNNERS:
			write(d, d.runners, w, &record.Runner{})
		case record.Table_TABLE_TOKENS:
			write(d, d.tokens, w, &record.Token{})
		case record.Table_TABLE_PRODUCERS:
			write(d, d.producers, w, &heddlev1.Producer{})
		case record.Table_TABLE_SKILLS:
			write(d, d.skills, w, &heddlev1.Skill{})
		case record.Table_TABLE_TRIGGERS:
			write(d, d.triggers, w, &record.Trigger{})
		case record.Table_TABLE_PULLS:
			write(d, d.pulls, w, &record.Pull{})
		case record.Table_TABLE_NOTICES:
			write(d, d.notices, w, &record.Notice{})
		case record.Table_TABLE_USAGE:
			write(d, d.usage, w, &heddlev1.UsageRow{})
		case record.Table_TABLE_TABS:
			write(d, d.tabs, w, &record.Tab{})
		case record.Table_TABLE_LIMITS:
			write(d, d.limits, w, &record.Limit{})
		case record.Table_TABLE_MEMBERS:
			write(d, d.members, w, &record.Member{})
		}
	}
	for _, r := range d.runs {
		d.work[r.record.GetStatus().GetId()] = d.grown(r)
	}
}

// grown brings a run's Work up to what its records say, as a restart would read it.
func (d *memoryDisk) grown(r *diskRun) *Work {
	status := r.record.GetStatus()
	work := d.work[status.GetId()]
	var err error
	if status.GetAdded() == 0 {
		return work
	}
	for _, ref := range status.GetSegments()[len(work.Segments()):] {
		if work, err = work.Close(int(ref.GetFirst()), Records(r.tasks)); err == nil {
			work, err = work.Extend(work.NewAddition(d.segments[ref.GetSha256()], ref.GetSha256(), ref.GetKept()))
		}
		if err != nil {
			d.tb.Fatal(err)
		}
	}
	if work, err = work.Close(int(status.GetCounts().GetTotal()), Records(r.tasks)); err != nil {
		d.tb.Fatal(err)
	}
	return work
}

func (d *memoryDisk) liveRuns() (runs []*diskRun) {
	for _, number := range slices.Sorted(maps.Keys(d.live)) {
		runs = append(runs, d.runs[number])
	}
	return runs
}

func (d *memoryDisk) stored() Stored {
	s := Stored{Revision: d.revision, LastRunNumber: uint64(len(d.runs)), Fleet: record.Fleet{
		Claims: clones(d.claims), Runners: clones(d.runners), Tokens: clones(d.tokens), Members: clones(d.members),
		Producers: clones(d.producers), Skills: clones(d.skills), Triggers: clones(d.triggers), Pulls: clones(d.pulls),
	}}
	s.Spending = record.Spending{Rows: clones(d.usage), Tabs: clones(d.tabs), Limits: clones(d.limits), Counted: true}
	for _, r := range d.liveRuns() {
		id := r.record.GetStatus().GetId()
		run := StoredRun{Record: proto.CloneOf(r.record), Work: d.work[id], Tasks: map[int]*record.Task{}, Landings: r.landings}
		for i, task := range r.tasks {
			run.Tasks[i] = proto.CloneOf(task)
		}
		if r.record.GetInheritanceSha256() != "" {
			run.Inheritance = d.inheritance[id]
		}
		s.Runs = append(s.Runs, run)
	}
	return s
}

func clones[M proto.Message](table map[string]M) (values []M) {
	for _, key := range slices.Sorted(maps.Keys(table)) {
		values = append(values, proto.CloneOf(table[key]))
	}
	return values
}

func (r *diskRun) state(task int) heddlev1.TaskState {
	if rec := r.tasks[task]; rec != nil {
		return rec.GetStatus().GetState()
	}
	return heddlev1.TaskState_TASK_STATE_WAITING
}

// waits explains the waiting tasks of a run as status does, from the disk and the ledger's queues.
func (d *memoryDisk) waits(l *Ledger, id string, now time.Time) map[int]Wait {
	run, work := d.byID(id), d.work[id]
	e := &Explainer{
		Run: run.record, Work: work, Now: now, State: run.state, Queues: l.Queues(id, work.Classes(0, work.Graph.Len())),
	}
	for i := range work.Graph.Len() {
		if run.tasks[i].GetLease() != nil {
			e.Running = append(e.Running, i)
		}
	}
	waits := map[int]Wait{}
	for i := range work.Graph.Len() {
		if run.state(i) == heddlev1.TaskState_TASK_STATE_WAITING {
			waits[i] = e.Explain(i, run.tasks[i])
		}
	}
	return waits
}
