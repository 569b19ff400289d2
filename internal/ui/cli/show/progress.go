package show

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// FrameEvery is how often Draw should be called.
	FrameEvery = 100 * time.Millisecond
	// largeRun is the number of tasks past which a terminal keeps no line for a
	// task that went well, and for no more than this many others.
	largeRun   = 40
	stateWidth = 10
)

// Progress shows a run from its events alone: as plain lines, or on a terminal
// as the tasks that have ended above a live block of those under way. It is
// safe for concurrent use.
type Progress struct {
	screen Screen
	live   bool
	run    *heddlev1.Run

	mu     sync.Mutex
	counts tally
	// active has the tasks that run, or wait for a reason that was journaled.
	active map[string]*activity
	// ended has the state of each task that has ended, since rework may start it again.
	ended map[string]heddlev1.TaskState
	// skew is how far this machine's clock is ahead of the controller's.
	skew time.Duration
	// unwritten is what the next Draw puts above the live block.
	unwritten strings.Builder
	// kept and called count a large run's lines: those that call a person have
	// their own allowance, so that failures cannot crowd them out.
	kept, called int
	// drawn is the live block that is on screen, and onView its running tasks.
	drawn  []string
	onView []Shown
	closed bool
}

type activity struct {
	*heddlev1.Event
	// took is how long the task's last attempt ran.
	took time.Duration
	// output is the last line that it wrote.
	output string
}

// NewProgress expects the run's events from the first on. live asks for the
// terminal's form.
func NewProgress(screen Screen, run *heddlev1.Run, live bool) *Progress {
	return &Progress{screen: screen,
		live:   live,
		run:    run,
		counts: tally{waiting: run.GetCounts().GetTotal() - run.GetAdded()},
		active: map[string]*activity{},
		ended:  map[string]heddlev1.TaskState{}}
}

// Say adds a line that stays.
func (p *Progress) Say(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unwritten.WriteString(plain.Line(text) + "\n")
}

// Add takes the next event.
func (p *Progress) Add(e *heddlev1.Event, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.GetSeq() > p.run.GetLastSeq() {
		p.skew = now.Sub(e.GetTime().AsTime())
	}
	if total := e.GetTasks(); total > 0 {
		p.counts[waiting] += total - p.counts.total()
	}
	switch e.GetKind() {
	case heddlev1.EventKind_EVENT_KIND_ATTEMPT_LEASED, heddlev1.EventKind_EVENT_KIND_TASK_WAITING:
		// A command must be whole to be pasted, which the live block cannot promise.
		p.move(e)
		resumes := e.GetTaskState() == running && e.GetReason() != "" && !e.GetMerging()
		if !p.live || resumes || needsPerson(e) || e.GetWaiting() == heddlev1.WaitKind_WAIT_KIND_QUOTA {
			p.keep(e, detail(e))
		}
	case heddlev1.EventKind_EVENT_KIND_LEASE_RETURNED:
		p.move(e)
		p.keep(e, e.GetReason())
	case heddlev1.EventKind_EVENT_KIND_ATTEMPT_FINISHED:
		took := e.GetTime().AsTime().Sub(p.active[e.GetTask()].event().GetTime().AsTime())
		if e.GetTaskState() == waiting {
			p.move(e)
			if !p.live || e.GetReason() != "" {
				p.keep(e, detail(e))
			}
		} else if a := p.active[e.GetTask()]; a != nil {
			a.took = took
		}
	case heddlev1.EventKind_EVENT_KIND_TASK_FINISHED:
		text := e.GetReason()
		if a := p.active[e.GetTask()]; a != nil && a.took > 0 {
			text = plain.Duration(a.took) + "  " + text
		}
		p.move(e)
		delete(p.active, e.GetTask())
		p.ended[e.GetTask()] = e.GetTaskState()
		p.keep(e, text)
	case heddlev1.EventKind_EVENT_KIND_ROUND_STARTED:
		p.move(e)
		delete(p.active, e.GetTask())
		delete(p.ended, e.GetTask())
		if e.GetRound() > 1 {
			p.keep(e, fmt.Sprintf("for round %d: %s", e.GetRound(), e.GetReason()))
		}
	case heddlev1.EventKind_EVENT_KIND_TASK_ADDED:
		p.counts[waiting]++
		p.mention(e)
	case heddlev1.EventKind_EVENT_KIND_CHANGE_TAKEN_BACK:
		p.mention(e)
	case heddlev1.EventKind_EVENT_KIND_PLAN_GREW:
		if !p.crowded() {
			p.unwritten.WriteString(plain.Line(e.GetTask()+" "+e.GetReason()) + "\n")
		}
	case heddlev1.EventKind_EVENT_KIND_MESSAGE_LEFT:
		if p.active[e.GetTask()].event().GetWaiting() == heddlev1.WaitKind_WAIT_KIND_ANSWER {
			p.move(e) // It needs nobody any more.
		}
		p.unwritten.WriteString(plain.Line(fmt.Sprintf("%s tells %s: %s", e.GetActor(), e.GetTask(), e.GetReason())) + "\n")
	case heddlev1.EventKind_EVENT_KIND_MESSAGE_TOO_LATE:
		p.unwritten.WriteString(plain.Line(fmt.Sprintf("Too late for %s: %s", e.GetTask(), e.GetReason())) + "\n")
	case heddlev1.EventKind_EVENT_KIND_CANCEL_REQUESTED:
		p.unwritten.WriteString(plain.Line(fmt.Sprintf("Stopping %s: %s", cmp.Or(e.GetTask(), "the run"), e.GetReason())) + "\n")
	case heddlev1.EventKind_EVENT_KIND_CLAIM_QUARANTINED:
		p.unwritten.WriteString(plain.Line(fmt.Sprintf("%s of %s: %s", words.Of(e.GetKind()), e.GetTask(), e.GetReason())) + "\n")
	}
}

func (a *activity) event() *heddlev1.Event {
	if a == nil {
		return nil
	}
	return a.Event
}

// move puts a task in the event's state.
func (p *Progress) move(e *heddlev1.Event) {
	p.counts[cmp.Or(p.active[e.GetTask()].event().GetTaskState(), p.ended[e.GetTask()], waiting)]--
	p.counts[e.GetTaskState()]++
	p.active[e.GetTask()] = &activity{Event: e}
}

// needsPerson reports whether an event is a wait that time alone will not end, or not soon.
// A producer whose key no host has is a wait for a runner.
func needsPerson(e *heddlev1.Event) bool {
	switch e.GetWaiting() {
	case heddlev1.WaitKind_WAIT_KIND_APPROVAL, heddlev1.WaitKind_WAIT_KIND_ANSWER,
		heddlev1.WaitKind_WAIT_KIND_HARNESS, heddlev1.WaitKind_WAIT_KIND_RUNNER, heddlev1.WaitKind_WAIT_KIND_LIMIT:
		return true
	}
	return false
}

func detail(e *heddlev1.Event) string {
	switch {
	case e.GetKind() == heddlev1.EventKind_EVENT_KIND_ATTEMPT_FINISHED && e.GetMerging() && e.GetReason() == "":
		return "done, and waits its turn to merge shared files"
	case e.GetKind() == heddlev1.EventKind_EVENT_KIND_ATTEMPT_FINISHED:
		return fmt.Sprintf("to go again after attempt %d: %s", e.GetAttempt(), e.GetReason())
	case e.GetTaskState() != running:
		return e.GetReason()
	}
	text := where(e)
	if e.GetAttempt() > 1 && !e.GetMerging() {
		text += fmt.Sprint(", attempt ", e.GetAttempt())
	}
	if e.GetReason() != "" {
		text += ", " + e.GetReason()
	}
	return text
}

func where(e *heddlev1.Event) string {
	if e.GetProducer() != "" {
		return "on " + e.GetRunner() + " with " + e.GetProducer()
	}
	return "on " + e.GetRunner()
}

func (p *Progress) line(e *heddlev1.Event, text string) string {
	state := words.Of(e.GetTaskState())
	return plain.Pad(p.screen.paint(e.GetTaskState(), state), stateWidth) + " " + plain.Line(e.GetTask()+"  "+text)
}

// crowded reports that there is no room for a line for every task.
func (p *Progress) crowded() bool { return p.live && p.run.GetCounts().GetTotal() > largeRun }

// mention keeps a line that must not use up the room for a large run's failures.
func (p *Progress) mention(e *heddlev1.Event) {
	if !p.crowded() {
		p.keep(e, e.GetReason())
	}
}

func (p *Progress) keep(e *heddlev1.Event, text string) {
	if p.crowded() {
		used := &p.kept
		if needsPerson(e) {
			used = &p.called
		}
		if state := e.GetTaskState(); state != failed && state != waiting || *used == largeRun {
			return
		}
		*used++
	}
	p.unwritten.WriteString(p.line(e, text) + "\n")
}
