package query

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// work returns a run's plan with the tasks that were added: the ledger's while the run
// lasts, then from its blob and its records.
func (q *Runs) work(run *record.Run) (*ledger.Work, error) {
	status := run.GetStatus()
	key, total := status.GetPlanSha256(), int(status.GetCounts().GetTotal())
	if status.GetAdded() > 0 {
		key = fmt.Sprint(status.GetId(), " ", total, " ", len(status.GetSegments()))
	}
	if work, cached := q.finishedWork.Get(key); cached {
		return work, nil
	}
	// The store hears of a commit first, so the ledger's may be behind it.
	if work := q.live.work(status.GetId()); work != nil && work.Graph.Len() >= total &&
		len(work.Segments()) >= len(status.GetSegments()) && (!work.Uncompiled || status.GetSnapshot() == nil) {
		return work, nil
	}
	work, err := content.LoadWork(q.blobs, status, func(task int) (*record.Task, error) {
		return store.Read(q.store, func(r store.Reader) (*record.Task, error) { return r.Task(run.GetNumber(), task) })
	})
	if err == nil {
		q.finishedWork.Add(key, work)
	}
	if !content.IsLost(err) {
		return work, err
	}
	// Every task of a finished run has a record, so its results outlive its plan.
	tasks, err := store.Read(q.store, func(r store.Reader) (map[int]*record.Task, error) {
		return r.Tasks(run.GetNumber())
	})
	if err != nil {
		return nil, err
	}
	return ledger.StandIn(total, tasks)
}

// Task returns a run, and the place of one task in its plan.
func (q *Runs) Task(runID, taskID string) (*record.Run, int, error) {
	run, err := q.Run(runID)
	if err != nil {
		return nil, 0, err
	}
	work, err := q.work(run)
	if err != nil {
		return nil, 0, err
	}
	index, ok := work.Graph.Index(taskID)
	if !ok {
		return nil, 0, ledger.NoTask(run.GetStatus().GetId(), taskID)
	}
	return run, index, nil
}

// storedTask is all that the store has of a task.
type storedTask struct {
	record *record.Task
	// status has every attempt, the running one included.
	status *heddlev1.Task
	ended  []*record.Attempt
}

// readTask reads one in a view of its own.
func (q *Runs) readTask(run uint64, work *ledger.Work, index int) (storedTask, error) {
	return store.Read(q.store, func(r store.Reader) (storedTask, error) { return readTask(r, run, work, index) })
}

func readTask(r store.Reader, run uint64, work *ledger.Work, index int) (task storedTask, err error) {
	rec, err := r.Task(run, index)
	if errors.Is(err, store.ErrNotFound) {
		rec, err = &record.Task{Status: work.Describe(index)}, nil
	}
	if err != nil {
		return task, err
	}
	if kept := rec.GetKept(); kept != nil {
		run, index = kept.GetRun(), int(kept.GetTask())
	}
	task.record = rec
	task.status = rec.GetStatus()
	task.status.Round = rec.GetEarlierRounds() + 1
	if rec.GetAttempts() == 0 && rec.GetKept() == nil {
		return task, nil
	}
	task.ended, err = r.Attempts(run, index)
	for _, attempt := range task.ended {
		task.status.Attempts = append(task.status.Attempts, attempt.GetStatus())
		task.status.Usage = usage.Sum(task.status.GetUsage(), attempt.GetStatus().GetUsage())
	}
	if running := rec.GetLease().GetAttempt(); running != nil {
		task.status.Attempts = append(task.status.Attempts, running)
		task.status.Usage = usage.Sum(task.status.GetUsage(), running.GetUsage())
	}
	return task, err
}

// Tasks returns one task, or the page of a run's tasks that starts at an index.
func (q *Runs) Tasks(req *heddlev1.ListTasksRequest, from int) (*heddlev1.ListTasksResponse, error) {
	run, err := q.Run(req.GetRun())
	if err != nil {
		return nil, err
	}
	work, err := q.work(run)
	if err != nil {
		return nil, err
	}
	end := work.Graph.Len()
	from = min(from, end)
	if id := req.GetTask(); id != "" {
		var ok bool
		if from, ok = work.Graph.Index(id); !ok {
			return nil, ledger.NoTask(run.GetStatus().GetId(), id)
		}
		end = from + 1
	}
	to := min(end, from+PageSize)

	explainer := &ledger.Explainer{Work: work}
	if run.GetStatus().GetCounts().GetWaiting() > 0 {
		classes := work.Classes(from, to)
		if err := q.loop.Inspect(func(l *ledger.Ledger) {
			explainer.Queues = l.Queues(req.GetRun(), classes)
		}); err != nil {
			return nil, err
		}
	}
	explainer.Running = q.live.running(req.GetRun())
	tasks, err := store.Read(q.store, func(r store.Reader) ([]*heddlev1.Task, error) {
		return readPage(r, run.GetNumber(), explainer, from, to)
	})
	reply := &heddlev1.ListTasksResponse{Tasks: tasks}
	if next := from + len(tasks); next < end {
		reply.NextPageToken = strconv.Itoa(next)
	}
	return reply, err
}

// readPage reads tasks up to PageBytes, and gives explainer this view of the store.
func readPage(r store.Reader, run uint64, explainer *ledger.Explainer, from, to int) (tasks []*heddlev1.Task, err error) {
	if explainer.Run, err = r.Run(run); err != nil {
		return nil, err
	}
	states := &stateReader{reader: r, run: run, known: map[int]heddlev1.TaskState{}}
	explainer.State = states.state
	explainer.Now = time.Now()
	for i, size := from, 0; i < to && size < PageBytes; i++ {
		task, err := readTask(r, run, explainer.Work, i)
		if err != nil {
			return nil, err
		}
		if task.status.GetState() == heddlev1.TaskState_TASK_STATE_WAITING {
			wait := explainer.Explain(i, task.record)
			task.status.Waiting, task.status.Reason = wait.Kind, wait.Reason
		}
		tasks = append(tasks, task.status)
		size += proto.Size(task.status)
	}
	return tasks, states.err
}

// stateReader reads each task's state once, however many tasks need it.
type stateReader struct {
	reader store.Reader
	run    uint64
	known  map[int]heddlev1.TaskState
	// err is the first that it met.
	err error
}

func (s *stateReader) state(task int) heddlev1.TaskState {
	if state, ok := s.known[task]; ok {
		return state
	}
	rec, err := s.reader.Task(s.run, task)
	if !errors.Is(err, store.ErrNotFound) {
		s.err = cmp.Or(s.err, err)
	}
	s.known[task] = cmp.Or(rec.GetStatus().GetState(), heddlev1.TaskState_TASK_STATE_WAITING)
	return s.known[task]
}

// Status returns how a task stands, with its attempts but not why it waits.
func (q *Runs) Status(run *record.Run, index int) (*heddlev1.Task, error) {
	work, err := q.work(run)
	if err != nil {
		return nil, err
	}
	task, err := q.readTask(run.GetNumber(), work, index)
	return task.status, err
}

// TaskOf returns how a task stands, and the attempts that it has ended in this run. Both are nil for
// an id that the run's plan has lost.
func (q *Runs) TaskOf(run *record.Run, id string) (*heddlev1.Task, []*record.Attempt, error) {
	work, err := q.work(run)
	if err != nil {
		return nil, nil, err
	}
	index, known := work.Graph.Index(id)
	if !known {
		return nil, nil, nil
	}
	task, err := q.readTask(run.GetNumber(), work, index)
	if task.record.GetKept() != nil {
		return task.status, nil, err
	}
	return task.status, task.ended, err
}
