// Package harness owns the in-place tasks of the agent, or the person, that
// submitted a run: taking one into a folder of the project, and handing it in.
package harness

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/core/feature"
	"github.com/heddle-run/heddle/internal/core/profile"
	"github.com/heddle-run/heddle/internal/files/realpath"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/inplace"
)

// claimInterval is how often a task is tried again whose real paths another run
// holds. This run's journal does not tell when they come free.
const claimInterval = time.Second

// standstillGrace lets sessions that were started together each take their task,
// before one of them concludes that nobody will.
const standstillGrace = 3 * time.Second

// Taken is an open lease.
type Taken struct {
	Lease string `json:"lease"`
	Run   string `json:"run"`
	Task  string `json:"task"`
	// Dir is the folder to work in.
	Dir    string `json:"dir"`
	Prompt string `json:"prompt"`
	// PromptFile holds the prompt too.
	PromptFile string    `json:"prompt_file"`
	Gate       bool      `json:"gate"`
	Deadline   time.Time `json:"deadline"`
}

// LeaseName is what a lease is called. It leads to its run even when it has ended.
func LeaseName(run, attempt string) string { return run + "-" + attempt }

func splitLease(name string) (run, attempt string, err error) {
	run, attempt, ok := strings.Cut(strings.TrimSpace(name), "-")
	if !ok || run == "" || attempt == "" {
		return "", "", errcode.LeaseNotFound.Wrap(caller.Invalid("%.80q is not a lease", name))
	}
	return run, attempt, nil
}

// TakeOptions says which task to take.
type TakeOptions struct {
	// Task is empty for the one that has been ready for longest.
	Task string
	// Harness is what the caller calls itself. It may be empty.
	Harness string
	// Attended says that a person is there, who can see to other tasks meanwhile.
	Attended bool
}

// ErrNotYet matches the error of a Take that may succeed later.
var ErrNotYet = errors.New("no task can be taken yet")

// notYet leaves the cause's own kind behind, since to be early is no fault of the input.
func notYet(cause error) error {
	return caller.Mark(errors.New(cause.Error()), ErrNotYet, caller.ErrConflict)
}

// tooLate is a conflict that is no fault of the input either.
func tooLate(format string, args ...any) error {
	return caller.Mark(fmt.Errorf(format, args...), caller.ErrConflict)
}

// Await goes on from a Take that was too early, until it has a task or ctx ends.
// If the task that it names cannot come before the caller has done another, or none can
// before a question has its answer, the error is a *runs.NeedsYouError.
func Await(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, options TakeOptions) (*Taken, error) {
	lastChange := time.Now()
	for {
		latest, err := awaitChange(ctx, conn, run)
		if err != nil {
			return nil, err
		}
		if latest.GetLastSeq() != run.GetLastSeq() {
			lastChange = time.Now()
		}
		run = latest
		taken, err := Take(ctx, conn, run, options)
		if !errors.Is(err, ErrNotYet) {
			return taken, err
		}
		if options.Attended || time.Since(lastChange) < standstillGrace {
			continue
		}
		if err := othersComeFirst(ctx, conn, run, options.Task); err != nil {
			return nil, err
		}
	}
}

// othersComeFirst is runs.Standstill, unless the task is ready itself. It then
// waits for a real path, which another run will free. Whoever names no task is content with any.
func othersComeFirst(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, task string) error {
	if task == "" && !run.GetAsked() {
		return nil
	}
	err := runs.Standstill(ctx, conn, run, run.GetLastSeq())
	needed, ok := errors.AsType[*runs.NeedsYouError](err)
	if ok && len(needed.Asking) == 0 && (task == "" || slices.Contains(needed.IDs(), task)) {
		return nil
	}
	return err
}

// awaitChange returns the run once something has happened that may let a task be
// taken, or rule that out.
func awaitChange(ctx context.Context, conn *caller.Conn, run *heddlev1.Run) (*heddlev1.Run, error) {
	brief, cancel := context.WithTimeout(ctx, claimInterval)
	defer cancel()
	for event, err := range runs.Watch(brief, conn, run, run.GetLastSeq()) {
		if err != nil && brief.Err() == nil {
			return nil, err
		}
		if err != nil || runs.CallsHarness(event) {
			break
		}
	}
	return runs.Get(ctx, conn.Patient(), run.GetId())
}

// Take leases one of a run's in-place tasks, and readies its folder.
func Take(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, options TakeOptions) (*Taken, error) {
	listed, err := runs.InPlaceTasks(ctx, conn, run.GetId(), options.Task)
	if err != nil {
		return nil, err
	}
	var refusal error
	for _, task := range listed {
		if task.GetAttempt() != nil {
			continue
		}
		taken, err := take(ctx, conn, run, task, options.Harness)
		// Another session was quicker, or its real paths are held.
		if !errors.Is(err, ErrNotYet) {
			return taken, err
		}
		refusal = err
	}
	if refusal != nil {
		return nil, refusal
	}
	return nil, whyNone(ctx, conn, run, options.Task, listed)
}

// whyNone explains that there is nothing to take, and whether waiting could help.
func whyNone(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, id string, held []*heddlev1.InPlaceTask) error {
	switch {
	case run.GetInPlace() != heddlev1.InPlaceMode_IN_PLACE_MODE_HARNESS:
		return caller.NotFound("run %s has no task for a harness: those are the tasks whose role has no tool, "+
			"under --in-place harness", run.GetId())
	case !runs.Running(run):
		return errcode.AlreadyEnded.Wrap(
			tooLate("run %s has ended, so there is nothing to take", run.GetId()), run.GetId())
	case id != "" && held != nil:
		return errcode.TaskTaken.Wrap(caller.Conflict("%s", holding(held[0])))
	}
	tasks, err := runs.Tasks(ctx, conn, run.GetId())
	if err != nil {
		return err
	}
	tasks = slices.DeleteFunc(tasks, func(t *heddlev1.Task) bool {
		return t.GetKind() != heddlev1.TaskKind_TASK_KIND_IN_PLACE || id != "" && t.GetId() != id
	})
	waiting := slices.IndexFunc(tasks, func(t *heddlev1.Task) bool {
		return t.GetState() == heddlev1.TaskState_TASK_STATE_WAITING
	})
	switch {
	case len(tasks) == 0:
		return errcode.NotInPlace.Wrap(caller.NotFound("run %s has no in-place task %.80q", run.GetId(), id))
	case waiting < 0 && held != nil:
		return errcode.TaskTaken.Wrap(caller.Conflict("nothing is left to take: %s", holding(held[0])))
	case waiting < 0:
		return errcode.AlreadyEnded.Wrap(tooLate("nothing is left to take: its in-place tasks have ended"), run.GetId())
	case tasks[waiting].GetWaiting() == heddlev1.WaitKind_WAIT_KIND_HARNESS:
		// It has just become ready, or the run is someone else's. The controller knows which.
		_, err := conn.TaskService().TakeTask(ctx, &heddlev1.TakeTaskRequest{
			RequestId: rand.Text(), MachineId: host.MachineID(), Run: run.GetId(),
		})
		if errors.Is(err, caller.ErrDenied) {
			return err
		}
	}
	return notYet(fmt.Errorf("task %s cannot be taken yet: it %s", tasks[waiting].GetId(), tasks[waiting].GetReason()))
}

func holding(task *heddlev1.InPlaceTask) string {
	return fmt.Sprintf("task %s has been taken already; finish or release its lease %s",
		task.GetTask(), LeaseName(task.GetRun(), task.GetAttempt().GetId()))
}

// Holding names a lease of the run that the caller holds, since what it wants to
// take may be waiting for just that. It is empty if there is none.
func Holding(ctx context.Context, conn *caller.Conn, run string) string {
	listed, _ := runs.InPlaceTasks(ctx, conn, run, "") // It is only a hint.
	if i := slices.IndexFunc(listed, func(t *heddlev1.InPlaceTask) bool { return t.GetAttempt() != nil }); i >= 0 {
		return holding(listed[i])
	}
	return ""
}

func take(
	ctx context.Context, conn *caller.Conn, run *heddlev1.Run, task *heddlev1.InPlaceTask, harness string,
) (_ *Taken, err error) {
	if err := profile.CheckName(harness); err != nil {
		return nil, caller.Invalid("the harness's name %w", err)
	}
	request := &heddlev1.TakeTaskRequest{
		RequestId: rand.Text(), Run: run.GetId(), Task: task.GetTask(), Harness: harness, MachineId: host.MachineID(),
		Features: feature.Supported(),
	}
	for _, asked := range task.GetRealPaths() {
		resolved, err := realpath.Resolve(asked)
		if err != nil {
			return nil, err
		}
		request.RealPaths = append(request.RealPaths, &heddlev1.RealPath{Asked: asked, Resolved: resolved})
	}
	if request.Folder, err = makeFolder(run, task.GetTask()); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = disk.RemoveAll(request.GetFolder()) // Nobody has worked there yet.
		}
	}()
	reply, err := conn.TaskService().TakeTask(ctx, request)
	if errors.Is(err, caller.ErrInvalid) {
		return nil, notYet(err)
	} else if err != nil {
		return nil, err
	}

	lease := reply.GetLease()
	brief, err := inplace.Prepare(ctx, inplace.Link{Controller: conn.Wire(), Keys: conn.Keys()}, lease, request.GetFolder())
	taken := &Taken{
		Lease:      LeaseName(run.GetId(), lease.GetAttempt()),
		Run:        run.GetId(),
		Task:       task.GetTask(),
		Dir:        brief.Dir,
		Prompt:     brief.Prompt,
		PromptFile: filepath.Join(request.GetFolder(), "prompt.md"),
		Gate:       task.GetGate(),
		Deadline:   reply.GetDeadline().AsTime(),
	}
	if err == nil && brief.Failed == nil {
		if err = save(request.GetFolder(), taken); err == nil {
			return taken, nil
		}
	}
	// An interrupt must not leave a lease that nobody knows of.
	ctx = context.WithoutCancel(ctx)
	if err != nil {
		_, released := conn.TaskService().ReleaseTask(ctx, &heddlev1.ReleaseTaskRequest{Attempt: lease.GetAttempt()})
		return nil, errors.Join(fmt.Errorf("task %s was not taken: %w", task.GetTask(), err), released)
	}
	_, err = conn.TaskService().FinishTask(ctx, &heddlev1.FinishTaskRequest{Result: brief.Failed, RequestId: rand.Text()})
	return nil, errors.Join(fmt.Errorf("the attempt at task %s has failed: %s",
		task.GetTask(), brief.Failed.GetFailure().GetMessage()), err)
}

// NoteSkill journals that the holder of a lease has loaded or dropped a skill.
func NoteSkill(ctx context.Context, conn *caller.Conn, lease string, skill *heddlev1.SkillUse, dropped bool) error {
	_, attempt, err := splitLease(lease)
	if err == nil {
		err = conn.Connect(ctx)
	}
	if err == nil {
		_, err = heddlev1.NewRunnerServiceClient(conn.Wire()).NoteSkill(ctx, &heddlev1.NoteSkillRequest{
			Attempt: attempt, Skill: skill, Dropped: dropped,
		})
	}
	return err
}
