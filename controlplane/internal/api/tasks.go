package api

import (
	"context"
	"errors"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// pageBytes is the size at which a page of runs or tasks is closed.
const pageBytes = 1 << 20

// work returns a run's plan: the ledger's while the run lasts, then from its blob.
func (a *API) work(run *record.Run) (*ledger.Work, error) {
	sum := run.GetStatus().GetPlanSha256()
	if work, cached := a.finishedWork.Get(sum); cached {
		return work, nil
	}
	work, err := decide(a, func(l *ledger.Ledger, _ time.Time) (*ledger.Work, error) {
		return l.Runs.Work(run.GetStatus().GetId()), nil
	})
	if work != nil || err != nil {
		return work, err
	}
	if work, err = loadWork(a.blobs, run); err == nil {
		a.finishedWork.Add(sum, work)
	}
	if !isLost(err) {
		return work, err
	}
	// Every task of a finished run has a record, so its results outlive its plan.
	tasks, err := read(a, func(r store.Reader) (map[int]*record.Task, error) { return r.Tasks(run.GetNumber()) })
	if err != nil {
		return nil, err
	}
	return ledger.StandIn(int(run.GetStatus().GetCounts().GetTotal()), tasks)
}

// task returns a run, and the place of one task in its plan.
func (a *API) task(runID, taskID string) (*record.Run, int, error) {
	run, err := a.run(runID)
	if err != nil {
		return nil, 0, err
	}
	work, err := a.work(run)
	if err != nil {
		return nil, 0, err
	}
	index, ok := work.Graph.Index(taskID)
	if !ok {
		return nil, 0, noTask(run, taskID)
	}
	return run, index, nil
}

func noTask(run *record.Run, id string) error {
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

// ListTasks implements RunService.
func (a *API) ListTasks(_ context.Context, req *heddlev1.ListTasksRequest) (*heddlev1.ListTasksResponse, error) {
	run, err := a.run(req.GetRun())
	if err != nil {
		return nil, err
	}
	work, err := a.work(run)
	if err != nil {
		return nil, err
	}
	from, err := parsePageToken(req.GetPageToken())
	if err != nil {
		return nil, err
	}
	end := work.Graph.Len()
	from = min(from, end)
	if id := req.GetTask(); id != "" {
		var ok bool
		if from, ok = work.Graph.Index(id); !ok {
			return nil, noTask(run, id)
		}
		end = from + 1
	}

	reply := &heddlev1.ListTasksResponse{}
	readPage := func(waits map[int]ledger.Wait) error {
		return a.Store.View(func(r store.Reader) error {
			for i, size := from, 0; i < min(end, from+pageSize) && size < pageBytes; i++ {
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
		if stopped := a.Loop.Inspect(func(l *ledger.Ledger) { err = readPage(l.Waits(req.GetRun(), from, min(end, from+pageSize))) }); stopped != nil {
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
