// Package admit owns what gets into the ledger: a submission that has passed
// preflight, what a retry keeps, and the unfinished runs of a store.
package admit

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/query"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/feature"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	maxKeyBytes      = 1024
	maxSnapshotBytes = 16 << 10
	maxWarnings      = 5
)

var runIDPattern = regexp.MustCompile(`^[a-z0-9]{8,32}$`)

// Admitter checks submissions on its callers' goroutines, and enters the loop to start them.
type Admitter struct {
	Loop   *loop.Loop
	Store  *store.Store
	Blobs  content.Blobs
	Runs   *query.Runs
	Logger hclog.Logger
}

// Submit checks a submission and starts its run, or returns the run that it started
// before. The caller has entered the guard. upload is closed in the same commit.
func (a *Admitter) Submit(
	caller ledger.Caller, req *heddlev1.SubmitRunRequest, upload string,
) (*heddlev1.SubmitRunResponse, error) {
	switch {
	case !runIDPattern.MatchString(req.GetId()):
		return nil, refusal.Invalid("the run id %.40q is not 8 to 32 lowercase letters and digits", req.GetId())
	case max(len(req.GetIdempotencyKey()), len(req.GetMachineId())) > maxKeyBytes:
		return nil, refusal.Invalid("an idempotency key or a machine id may have at most %d bytes", maxKeyBytes)
	case proto.Size(req.GetSnapshot()) > maxSnapshotBytes:
		return nil, refusal.Invalid("a Snapshot message may have at most %d bytes", maxSnapshotBytes)
	case req.GetTimeout().AsDuration() < 0:
		return nil, refusal.Invalid("the run's timeout is negative")
	}
	submission, err := a.preflight(caller, req)
	if err != nil {
		return nil, err
	}

	var neighbours []ledger.LiveRun
	run, err := loop.Decide(a.Loop, func(l *ledger.Ledger, now time.Time) (*record.Run, error) {
		l.Retention.CloseUpload(upload)
		// Looking here, between commits, leaves no moment in which a run is
		// neither in the ledger nor in the store.
		run, err := store.Read(a.Store, func(r store.Reader) (*record.Run, error) {
			return submittedBefore(r, caller, req)
		})
		if errors.Is(err, store.ErrNotFound) {
			run, err = l.Runs.Submit(now, submission), nil
			neighbours = l.Runs.Neighbours(run)
		}
		return run, err
	})
	if err != nil {
		return nil, err
	}
	if run.GetOwner() != caller.ID {
		return nil, refusal.New(refusal.ErrExists, "the run id %s is taken; choose another", req.GetId())
	}
	a.Logger.Info("run submitted", "run", run.GetStatus().GetId(), "owner", caller.Name,
		"tasks", run.GetStatus().GetCounts().GetTotal())
	warnings := overlapWarnings(submission.Work, neighbours)
	if found := run.GetStatus(); found.GetId() != req.GetId() && !sameRequest(found, req) {
		warnings = append(warnings, fmt.Sprintf("the idempotency key belongs to run %s, "+
			"which was submitted with another plan or other files; "+
			"nothing new was started, so use another key to run these", found.GetId()))
	}
	return &heddlev1.SubmitRunResponse{Run: run.GetStatus(), Warnings: warnings}, nil
}

func sameRequest(run *heddlev1.Run, req *heddlev1.SubmitRunRequest) bool {
	return run.GetPlanSha256() == req.GetPlanSha256() && run.GetRetryOf() == req.GetRetryOf() &&
		run.GetSnapshot().GetTreeSha256() == req.GetSnapshot().GetTreeSha256()
}

func submittedBefore(r store.Reader, caller ledger.Caller, req *heddlev1.SubmitRunRequest) (*record.Run, error) {
	run, err := r.RunByID(req.GetId())
	if errors.Is(err, store.ErrNotFound) && req.GetIdempotencyKey() != "" {
		return r.RunByIdempotencyKey(caller.ID, req.GetIdempotencyKey())
	}
	return run, err
}

// preflight checks the whole submission. The client has done the same, but the
// controller takes no client's word.
func (a *Admitter) preflight(caller ledger.Caller, req *heddlev1.SubmitRunRequest) (s ledger.Submission, err error) {
	s = ledger.Submission{Caller: caller, Request: req}
	var earlier *record.Run
	if req.GetRetryOf() != "" {
		if earlier, err = a.continueRun(req); err != nil {
			return s, err
		}
	}
	p, err := content.LoadPlan(a.Blobs, req.GetPlanSha256())
	if err != nil {
		return s, unusable("plan", err, "upload it first")
	}
	if err := feature.CheckKnown(p); err != nil {
		return s, refusal.Invalid("%v; upgrade the controller, or leave that out", err)
	}
	if mode := earlier.GetStatus().GetWorkspace().GetMode(); earlier != nil && mode != p.GetWorkspace().GetMode() {
		return s, refusal.Invalid("the plan has another workspace mode than run %s; submit it as a new run",
			req.GetRetryOf())
	}

	var readlink scope.Readlink
	var unread error
	if p.GetWorkspace().GetMode() == heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT {
		tree, err := a.wholeSnapshot(req.GetSnapshot())
		if err != nil {
			return s, unusable("snapshot", err, "submit the run again")
		}
		readlink = tree.Readlink(func(links []digest.Digest) ([][]byte, error) {
			targets, err := blob.ReadEach(a.Blobs, manifest.MaxPathBytes)(links)
			unread = cmp.Or(unread, err)
			return targets, err
		})
	} else {
		req.Snapshot = nil
	}
	if err := cmp.Or(plan.Validate(p, readlink), plan.CheckInPlace(p)); err != nil {
		return s, content.UnlessAway(unread, refusal.Invalid("%v", err))
	}
	if s.Work, err = ledger.Prepare(p); err != nil {
		return s, refusal.Invalid("%v", err)
	}
	if earlier != nil {
		if err := a.inherit(&s, earlier); err != nil {
			return s, err
		}
	}
	return s, a.checkRoster(s)
}

// unusable refuses a part of a submission. advice is for one that has not arrived whole.
func unusable(part string, err error, advice string) error {
	if content.IsLost(err) {
		return refusal.Invalid("the %s is not whole: %v; %s", part, err, advice)
	}
	return content.UnlessAway(err, refusal.Invalid("the %s is refused: %v", part, err))
}

// wholeSnapshot loads a snapshot's tree, and checks that every blob is here.
func (a *Admitter) wholeSnapshot(snapshot *heddlev1.Snapshot) (*manifest.Manifest, error) {
	tree, others, err := content.LoadSnapshot(a.Blobs, snapshot)
	if err != nil {
		return nil, err
	}
	if err := tree.CheckContent(); err != nil {
		return nil, err
	}
	for path, file := range tree.All() {
		if err := a.Blobs.Holds(file.Ref()); err != nil {
			return nil, fmt.Errorf("%s: %w", manifest.Quote(path), err)
		}
	}
	for _, d := range others {
		if _, err := a.Blobs.Size(d); err != nil {
			return nil, err
		}
	}
	return tree, nil
}

// overlapWarnings names the live runs from the same workspace that may write
// the same paths. Each has a snapshot of its own, so they meet only at apply.
func overlapWarnings(work *ledger.Work, neighbours []ledger.LiveRun) (warnings []string) {
	isSnapshot := func(w *ledger.Work) bool {
		return w.Plan.GetWorkspace().GetMode() == heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT
	}
	if len(neighbours) == 0 || !isSnapshot(work) {
		return nil
	}
	ours := scope.NewIndex[string]()
	for _, task := range work.Specs() {
		relative, _ := scope.Scope(task.GetWrites()).Split()
		ours.Add(task.GetId(), relative)
	}
	for _, other := range neighbours {
		if !isSnapshot(other.Work) || len(warnings) == maxWarnings {
			continue
		}
		for _, task := range other.Work.Specs() {
			if c, overlaps := ours.Conflict(task.GetWrites()); overlaps {
				warnings = append(warnings, fmt.Sprintf("task %s writes %s, which overlaps %s of task %s in run %s, "+
					"still running from this workspace; applying both may conflict",
					c.Key, c.Held, c.Wanted, task.GetId(), other.ID))
				break
			}
		}
	}
	return warnings
}

// checkRoster refuses a plan with a task that no producer could ever run. A task
// that a retry keeps will not run.
func (a *Admitter) checkRoster(s ledger.Submission) error {
	var producers []*heddlev1.Producer
	if err := a.Loop.Inspect(func(l *ledger.Ledger) { producers = l.Roster.List() }); err != nil {
		return err
	}
	for i, task := range s.Work.Specs() {
		if s.Inheritance.GetTasks()[uint32(i)].GetKept() != nil {
			continue
		}
		if err := roster.CheckTask(task, s.Work.Plan.GetProfile(), producers); err != nil {
			return refusal.Invalid("task %s: %v", task.GetId(), err)
		}
	}
	return nil
}
