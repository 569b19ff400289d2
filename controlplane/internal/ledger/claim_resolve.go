package ledger

import (
	"time"

	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file asks runners where real paths lead, which comes before any claim on them.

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
func (l *Ledger) resolve(r *run, k int, host *runner) (paths scope.Scope, known bool) {
	c := &r.classes[k]
	if resolved := c.resolved[host.stream]; resolved != nil {
		return realScope(resolved.answer.GetPaths()), resolved.answer != nil
	}
	if host.asked < maxAsked {
		if c.resolved == nil {
			c.resolved = map[StreamID]*resolution{}
		}
		c.resolved[host.stream] = &resolution{}
		l.ask(r, k, host)
	}
	return nil, false
}

func (l *Ledger) ask(r *run, k int, host *runner) {
	d := r.work.demands[k]
	host.asked++
	l.out.send(host.stream, &heddlev1.AttachResponse{Message: &heddlev1.AttachResponse_ResolvePaths{ResolvePaths: &heddlev1.ResolvePaths{
		Run: r.id(), Task: r.taskID(d.first), Paths: d.realPaths, Directory: d.directory,
	}}})
}

// PathsResolved takes a runner's answer to ResolvePaths.
func (l *Ledger) PathsResolved(now time.Time, stream StreamID, answer *heddlev1.PathsResolved) {
	host := l.byStream[stream]
	// An answer can set a timer, so there are no more of them than questions.
	if host == nil || host.asked == 0 {
		return
	}
	host.asked--
	r := l.runsByID[answer.GetRun()]
	if r == nil {
		return
	}
	i, ok := r.work.Graph.Index(answer.GetTask())
	if !ok || r.classes[r.classOf(i)].resolved[stream] == nil {
		return
	}
	k := r.classOf(i)
	if answer.GetProblem() == "" && len(answer.GetPaths()) != len(r.work.demands[k].realPaths) {
		answer.Problem = "it did not resolve every path"
	}
	resolved := r.classes[k].resolved[stream]
	before := resolved.problem()
	resolved.answer = answer
	if answer.GetProblem() != before {
		l.findAble(r, k, now)
	}
	if answer.GetProblem() != "" {
		l.later(r, now.Add(askAgainAfter), func(r *run, _ time.Time) {
			if host := l.byStream[stream]; host != nil {
				l.ask(r, k, host)
			}
		})
	}
}

// forgetResolutions drops a departing stream's answers. The runner may come
// back on another machine.
func (l *Ledger) forgetResolutions(host *runner) {
	host.asked = 0
	for _, r := range l.runs {
		for k := range r.classes {
			delete(r.classes[k].resolved, host.stream)
		}
	}
}
