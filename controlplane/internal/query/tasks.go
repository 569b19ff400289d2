package query

import (
	"errors"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// work returns a run's plan: the ledger's while the run lasts, then from its blob.
func (q *Runs) work(run *record.Run) (*ledger.Work, error) {
	sum := run.GetStatus().GetPlanSha256()
	if work, cached := q.finishedWork.Get(sum); cached {
		return work, nil
	}
	work, err := loop.Decide(q.loop, func(l *ledger.Ledger, _ time.Time) (*ledger.Work, error) {
		return l.Runs.Work(run.GetStatus().GetId()), nil
	})
	if work != nil || err != nil {
		return work, err
	}
	if work, err = content.LoadWork(q.blobs, run); err == nil {
		q.finishedWork.Add(sum, work)
	}
	if !content.IsLost(err) {
		return work, err
	}
	// Every task of a finished run has a record, so its results outlive its plan.
	tasks, err := store.Read(q.store, func(r store.Reader) (map[int]*record.Task, error) { return r.Tasks(run.GetNumber()) })
	if err != nil {
		return nil, err
	}
	return ledger.StandIn(int(run.GetStatus().GetCounts().GetTotal()), tasks)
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
		return nil, 0, NoTask(run, taskID)
	}
	return run, index, nil
}

// NoTask refuses an id that names no task of a run.
func NoTask(run *record.Run, id string) error {
	return refusal.New(refusal.ErrNotFound, "run %[1]s has no task %.80[2]q; `heddle status %[1]s` lists them", run.GetStatus().GetId(), id)
}

// storedTask is all that the store has of a task.
type storedTask struct {
	// status has every attempt, the running one included.
	status *heddlev1.Task
	ended  []*record.Attempt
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
			return nil, NoTask(run, id)
		}
		end = from + 1
	}

	reply := &heddlev1.ListTasksResponse{}
	readPage := func(waits map[int]ledger.Wait) error {
		return q.store.View(func(r store.Reader) error {
			for i, size := from, 0; i < min(end, from+PageSize) && size < PageBytes; i++ {
				task, err := readTask(r, run.GetNumber(), work, i)
				if err != nil {
					return err
				}
				if task.status.GetState() == heddlev1.TaskState_TASK_STATE_WAITING {
					task.status.Waiting, task.status.Reason = waits[i].Kind, waits[i].Reason
				}
				reply.Tasks = append(reply.Tasks, task.status)
				size += proto.Size(task.status)
			}
			return nil
		})
	}
	if run.GetStatus().GetState() == heddlev1.RunState_RUN_STATE_RUNNING {
		// Only the ledger knows why a task waits. Reading the page while the two agree leaves no task without its reason.
		if stopped := q.loop.Inspect(func(l *ledger.Ledger) { err = readPage(l.Waits(req.GetRun(), from, min(end, from+PageSize))) }); stopped != nil {
			return nil, stopped
		}
	} else {
		err = readPage(nil)
	}
	if next := from + len(reply.Tasks); next < end {
		reply.NextPageToken = strconv.Itoa(next)
	}
	return reply, err
}

// Status returns how a task stands, with its attempts but not why it waits.
func (q *Runs) Status(run *record.Run, index int) (*heddlev1.Task, error) {
	work, err := q.work(run)
	if err != nil {
		return nil, err
	}
	task, err := store.Read(q.store, func(r store.Reader) (storedTask, error) { return readTask(r, run.GetNumber(), work, index) })
	return task.status, err
}
