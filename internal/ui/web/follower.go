package web

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heddle-run/heddle/internal/base/wake"
	"github.com/heddle-run/heddle/internal/user/runs"
	"github.com/heddle-run/heddle/internal/user/submit"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// maxSingleFetches is how many tasks are asked for one by one. For more, listing them all is cheaper.
	maxSingleFetches = 48
	// maxSiftedEvents is how many events are read to find those tasks.
	maxSiftedEvents = 10 * maxSingleFetches
)

// runState is a run at one moment. All views of the run share it, so none may change it.
type runState struct {
	run     *heddlev1.Run
	indexed *planIndex
	tasks   []*heddlev1.Task
	// stuck is why the run cannot go on, as far as this machine can tell.
	stuck string
	// err is why it could not be read this time.
	err error
}

// isBefore reports whether a later state is yet to come that has an event. s may be nil.
func (s *runState) isBefore(seq uint64) bool {
	return s == nil || s.err == nil && runs.Running(s.run) && s.run.GetLastSeq() < seq
}

// runReader gives one stream the latest state of the run at its address.
type runReader struct {
	*Server
	runState
	out   *stream
	feed  *feed[runState]
	leave func()
	// leastSeq keeps a view from opening on a state that is older than itself.
	leastSeq uint64
}

// read waits only for the first state. Each later one wakes the stream.
func (r *runReader) read() error {
	if r.feed == nil {
		run, err := r.getRun(r.out.ctx, r.out.request.PathValue("run"))
		if err != nil {
			return err
		}
		f := &follower{Server: r.Server, id: run.GetId(), changed: make(chan struct{}, 1)}
		r.feed, r.leave = r.followed.join(run.GetId(), r.out.wake, f.follow)
		r.leastSeq = run.GetLastSeq()
	}
	for r.feed.latest.Load().isBefore(r.leastSeq) {
		if !r.out.await(r.out.wake) {
			return r.out.ctx.Err()
		}
	}
	r.leastSeq = 0
	r.runState = *r.feed.latest.Load()
	return r.err
}

func (r *runReader) close() {
	if r.leave != nil {
		r.leave()
	}
}

func (s *Server) getRun(ctx context.Context, name string) (*heddlev1.Run, error) {
	return ask(ctx, func(ctx context.Context) (*heddlev1.Run, error) { return runs.Get(ctx, s.conn, name) })
}

// follower keeps one run current for all who look at it.
type follower struct {
	*Server
	id string
	// last is the latest state that could be read.
	last runState
	// changed and stuck come from the goroutine that watches the journal.
	changed chan struct{}
	stuck   atomic.Pointer[string]
}

// follow returns once the run has ended, or cannot be read for another reason than a lost controller.
func (f *follower) follow(ctx context.Context, hurry <-chan struct{}, publish func(runState)) {
	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for watching := false; ; {
		began := time.Now()
		state, err := f.refresh(ctx)
		if err != nil {
			publish(runState{err: err})
			wake.Signal(f.changed)
			if !mayPass(err) || !pause(ctx, leastRest, f.changed, hurry) {
				return
			}
			continue
		}
		f.last = state
		publish(state)
		if !runs.Running(state.run) {
			f.finish(state)
			return
		}
		if !watching {
			watching = true
			watcher.Go(func() { f.watch(ctx, state.run) })
		}
		if !pause(ctx, restAfter(began), f.changed, hurry) {
			return
		}
	}
}

// finish keeps a run that will not change, since each click on it would otherwise read all its tasks again.
func (f *follower) finish(state runState) {
	if len(state.tasks) <= maxDrawn && state.indexed.fault == "" {
		f.finished.Store(&state)
	}
}

func (f *follower) watch(ctx context.Context, run *heddlev1.Run) {
	events := runs.Watch(ctx, f.conn, run, run.GetLastSeq())
	if submit.ChangesEnvironment(f.conn, run) {
		events = runs.Observe(ctx, f.conn, f.id, run.GetLastSeq())
	}
	for _, err := range events {
		if err != nil {
			f.stuck.Store(new(wording.Explain(err)))
		}
		wake.Signal(f.changed)
	}
}

func (f *follower) refresh(ctx context.Context) (state runState, err error) {
	if state.run, err = f.getRun(ctx, f.id); err != nil {
		return state, err
	}
	if kept := f.finished.Load(); kept != nil && kept.run.GetId() == f.id && !runs.Running(state.run) {
		return *kept, nil
	}
	if stuck := f.stuck.Load(); stuck != nil {
		state.stuck = *stuck
	} else if err := f.checkRunner(state.run); err != nil {
		state.stuck = wording.Explain(err)
	}
	before := f.last.run
	if before != nil && before.GetAdded() == state.run.GetAdded() && before.GetPlanSha256() == state.run.GetPlanSha256() {
		state.indexed = f.last.indexed
	} else if state.indexed, err = f.planIndexOf(ctx, state.run); err != nil {
		return state, err
	}
	state.tasks, err = f.readTasks(ctx, state)
	state.run.Tasks = state.tasks
	return state, err
}

// readTasks reads only those that may have changed, if they are few.
func (f *follower) readTasks(ctx context.Context, now runState) ([]*heddlev1.Task, error) {
	ctx, cancel := context.WithTimeout(ctx, now.indexed.patience())
	defer cancel()
	if now.indexed != f.last.indexed || now.run.GetLastSeq()-f.last.run.GetLastSeq() > maxSiftedEvents {
		return f.readAllTasks(ctx, now.indexed)
	}
	stale, err := f.stale(ctx, now.run)
	if err != nil {
		return nil, err
	}
	if len(stale) > maxSingleFetches {
		return f.readAllTasks(ctx, now.indexed)
	}
	tasks := slices.Clone(f.last.tasks)
	for i := range stale {
		if tasks[i], err = runs.Task(ctx, f.conn, f.id, tasks[i].GetId()); err != nil {
			return nil, err
		}
	}
	return tasks, nil
}

func (f *follower) readAllTasks(ctx context.Context, indexed *planIndex) ([]*heddlev1.Task, error) {
	tasks, err := runs.Tasks(ctx, f.conn, f.id)
	return tasks[:min(len(tasks), len(indexed.index))], err // More may have been added since the run was read.
}

// stale finds the tasks that new events name, and those that can change with no event
// of their own: their dependents, and all that are ready or running.
func (f *follower) stale(ctx context.Context, run *heddlev1.Run) (map[int]bool, error) {
	stale := map[int]bool{}
	for i, task := range f.last.tasks {
		if !runs.Ended(task.GetState()) && task.GetWaiting() != heddlev1.WaitKind_WAIT_KIND_DEPENDENCY {
			stale[i] = true
		}
	}
	if len(stale) > maxSingleFetches || run.GetLastSeq() == f.last.run.GetLastSeq() {
		return stale, nil
	}
	for event, err := range runs.Events(ctx, f.conn, f.id, f.last.run.GetLastSeq()) {
		if err != nil {
			return nil, err
		}
		if i, known := f.last.indexed.index[event.GetTask()]; known {
			stale[i] = true
			for _, dependent := range f.last.indexed.dependents[i] {
				stale[dependent] = true
			}
		}
	}
	return stale, nil
}
