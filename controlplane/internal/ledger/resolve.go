package ledger

import (
	"fmt"
	"slices"
	"time"

	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds what comes before a claim on real paths: asking a runner where they
// lead, and waiting in line for them.

const (
	// maxAsked bounds the questions in flight to one runner.
	maxAsked = 64
	// askAgainAfter is how soon a runner that lacked a folder is asked again.
	askAgainAfter = 5 * time.Second
)

// resolution is where a class's real paths lead on one runner's machine.
type resolution struct {
	// answer is nil until the runner has given one.
	answer *heddlev1.PathsResolved
}

func (r *resolution) problem() string {
	if r == nil {
		return ""
	}
	return r.answer.GetProblem()
}

func realScope(resolved []*heddlev1.RealPath) (paths scope.Scope) {
	for _, path := range resolved {
		paths = append(paths, path.GetResolved())
	}
	return paths
}

// resolve returns a class's real paths as host resolves them. If it has not
// said yet, it is asked.
func (pl *placer) resolve(r *run, k int, host *runner) (paths scope.Scope, known bool) {
	c := &r.classes[k]
	if resolved := c.resolved[host.stream]; resolved != nil {
		return realScope(resolved.answer.GetPaths()), resolved.answer != nil
	}
	if host.asked < maxAsked {
		if c.resolved == nil {
			c.resolved = map[StreamID]*resolution{}
		}
		c.resolved[host.stream] = &resolution{}
		pl.ask(r, k, host)
	}
	return nil, false
}

func (pl *placer) ask(r *run, k int, host *runner) {
	d := r.work.demands[k]
	host.asked++
	question := &heddlev1.ResolvePaths{Run: r.id(), Task: r.taskID(d.first), Paths: d.RealPaths, Directory: d.Directory}
	pl.out.send(host.stream, &heddlev1.AttachResponse{
		Message: &heddlev1.AttachResponse_ResolvePaths{ResolvePaths: question},
	})
}

func (pl *placer) pathsResolved(now time.Time, stream StreamID, answer *heddlev1.PathsResolved) {
	host := pl.fleet.byStream[stream]
	// An answer can set a timer, so there are no more of them than questions.
	if host == nil || host.asked == 0 {
		return
	}
	host.asked--
	r := pl.runs.byID[answer.GetRun()]
	if r == nil {
		return
	}
	i, ok := r.work.Graph.Index(answer.GetTask())
	if !ok || r.classes[r.classOf(i)].resolved[stream] == nil {
		return
	}
	k := r.classOf(i)
	if answer.GetProblem() == "" && len(answer.GetPaths()) != len(r.work.demands[k].RealPaths) {
		answer.Problem = "it did not resolve every path"
	}
	resolved := r.classes[k].resolved[stream]
	before := resolved.problem()
	resolved.answer = answer
	if answer.GetProblem() != before {
		pl.findAble(r, k, now)
	}
	if answer.GetProblem() != "" {
		r.later(now.Add(askAgainAfter), func(r *run, _ time.Time) {
			if host := pl.fleet.byStream[stream]; host != nil {
				pl.ask(r, k, host)
			}
		})
	}
}

// forgetResolutions drops a departing stream's answers. The runner may come
// back on another machine.
func (pl *placer) forgetResolutions(host *runner) {
	host.asked = 0
	for _, r := range pl.runs.live {
		for k := range r.classes {
			delete(r.classes[k].resolved, host.stream)
		}
	}
}

// mayClaim reports whether a class's real paths are known and free on host.
func (pl *placer) mayClaim(r *run, k int, host *runner) bool {
	c := &r.classes[k]
	paths, known := pl.resolve(r, k, host)
	if !known {
		return false
	}
	m := pl.claims.machine(host.machine())
	if !pl.stillWaits(m) {
		m.next = nil
	}
	if conflict, taken := m.held.Conflict(paths); taken {
		c.claimWait = pl.claims.explain(conflict, host.name())
		if m.next == nil && pl.claims.byID[conflict.Key].GetStatus().GetState() == heddlev1.ClaimState_CLAIM_STATE_HELD {
			m.next = &reservation{run: r.id(), class: k, stream: host.stream, paths: paths}
		}
		return false
	}
	if m.next != nil && m.next.run != r.id() && m.next.paths.Overlaps(paths) {
		c.claimWait = fmt.Sprintf("waits for run %s, which is next in line for its paths on %s", m.next.run, host.name())
		return false
	}
	return true
}

// stillWaits reports whether a machine's reservation could come good without
// anyone's help. One that could not must hold up nobody.
func (pl *placer) stillWaits(m *machine) bool {
	if m.next == nil {
		return false
	}
	r := pl.runs.byID[m.next.run]
	if r == nil || r.classes[m.next.class].ready == 0 ||
		!slices.Contains(r.classes[m.next.class].able, pl.fleet.byStream[m.next.stream]) {
		return false
	}
	conflict, taken := m.held.Conflict(m.next.paths)
	return !taken || pl.claims.byID[conflict.Key].GetStatus().GetState() == heddlev1.ClaimState_CLAIM_STATE_HELD
}

// retellClaimWaits lets waiting tasks journal their wait again, since it now needs a person.
func (pl *placer) retellClaimWaits() {
	for _, r := range pl.runs.live {
		for k := range r.classes {
			if head, waiting := r.oldest(&r.classes[k]); waiting && r.classes[k].claimWait != "" {
				r.tasks[head.task].toldOfWait = false
			}
		}
	}
}

// PathsResolved takes a runner's answer to ResolvePaths.
func (l *Ledger) PathsResolved(now time.Time, stream StreamID, answer *heddlev1.PathsResolved) {
	l.placer.pathsResolved(now, stream, answer)
}
