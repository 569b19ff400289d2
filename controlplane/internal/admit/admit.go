// Package admit owns what gets into the ledger: a submission that has passed
// preflight, what a retry keeps, and the unfinished runs of a store.
package admit

import (
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/query"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	maxKeyBytes = 1024
	maxWarnings = 5
)

var runIDPattern = regexp.MustCompile(`^[a-z0-9]{8,32}$`)

// Admitter checks submissions on its callers' goroutines, and enters the loop to start them.
type Admitter struct {
	Loop   *loop.Loop
	Store  *store.Store
	Blobs  content.Blobs
	Runs   *query.Runs
	Logger hclog.Logger
	Laptop bool
	// Trace decides how a run is traced. Its error says why it is not.
	Trace func(*heddlev1.SubmitRunRequest) (ledger.Trace, error)
}

// Origin is what the controller knows of a run that it starts by itself.
type Origin struct {
	// Trigger is the one that fires, with the issue that has its label, if any.
	Trigger   string
	Issue     uint64
	IssueText string
	// UpkeepOf is the pull request that the run is a round for. Spent is what its runs have
	// used so far, which the budget covers too.
	UpkeepOf uint64
	Spent    *heddlev1.Usage
	// Record, if set, is called in the commit that starts the run. Its error starts nothing.
	Record func(l *ledger.Ledger, now time.Time) error
}

// Submit checks a submission and starts its run, or returns the run that it started
// before. The caller has entered the guard. upload is closed in the same commit.
func (a *Admitter) Submit(
	caller ledger.Caller, req *heddlev1.SubmitRunRequest, upload string,
) (*heddlev1.SubmitRunResponse, error) {
	return a.submit(caller, req, Origin{}, upload)
}

// Start is Submit for a trigger or for upkeep, which upload nothing.
func (a *Admitter) Start(
	caller ledger.Caller, req *heddlev1.SubmitRunRequest, origin Origin,
) (*heddlev1.SubmitRunResponse, error) {
	defer a.Blobs.Guard.Enter()()
	return a.submit(caller, req, origin, "")
}

func checkRequest(req *heddlev1.SubmitRunRequest) error {
	uncompiled := req.GetRepo()+req.GetRef()+req.GetPlanText()+req.GetPlanPath() != "" || len(req.GetVars()) > 0
	switch {
	case !runIDPattern.MatchString(req.GetId()):
		return refusal.Invalid("the run id %.40q is not 8 to 32 lowercase letters and digits", req.GetId())
	case max(len(req.GetIdempotencyKey()), len(req.GetMachineId()), len(req.GetEnvironmentDigest())) > maxKeyBytes:
		return refusal.Invalid("an idempotency key, a machine id or a digest may have at most %d bytes", maxKeyBytes)
	case req.GetTimeout().AsDuration() < 0:
		return refusal.Invalid("the run's timeout is negative")
	case uncompiled && req.GetRepo() == "":
		return refusal.Invalid("a plan that is not compiled needs `repo`, the URL of the repository to work on")
	case uncompiled && (req.GetPlanSha256() != "" || req.GetRetryOf() != "" || req.GetSnapshot() != nil):
		return refusal.Invalid("`repo` starts a new run, so it goes with none of plan_sha256, snapshot and retry_of")
	case (req.GetRebase() || req.GetRevise() != nil) && req.GetRetryOf() == "":
		return refusal.Invalid("a rebase or a revision needs retry_of, the run to go on from")
	case req.GetRevise() != nil:
		return checkRevision(req.GetRevise())
	}
	return nil
}

func (a *Admitter) submit(
	caller ledger.Caller, req *heddlev1.SubmitRunRequest, origin Origin, upload string,
) (*heddlev1.SubmitRunResponse, error) {
	if req.GetId() == "" && req.GetRepo() != "" {
		req.Id = link.NewRunID()
	}
	if err := checkRequest(req); err != nil {
		return nil, err
	}
	submission, err := a.preflight(caller, req, origin)
	if err != nil {
		return nil, err
	}
	var untraced error
	submission.Trace, untraced = a.Trace(req)

	var neighbours []ledger.LiveRun
	var atLimit string
	var fixedNames map[string]bool
	approvers := approversOf(submission.Work)
	run, err := loop.Decide(a.Loop, func(l *ledger.Ledger, now time.Time) (*record.Run, error) {
		l.Retention.CloseUpload(upload)
		// Looking here, between commits, leaves no moment in which a run is
		// neither in the ledger nor in the store.
		run, err := store.Read(a.Store, func(r store.Reader) (*record.Run, error) {
			return submittedBefore(r, caller, req)
		})
		if !errors.Is(err, store.ErrNotFound) {
			return run, err
		}
		if origin.Record != nil {
			if err := origin.Record(l, now); err != nil {
				return nil, err
			}
		}
		run = l.Runs.Submit(now, submission)
		neighbours = l.Runs.Neighbours(run)
		atLimit = l.Runs.AtLimit(run.GetStatus().GetId(), now)
		if len(approvers) > 0 {
			fixedNames = l.Members.FixedNames()
		}
		return run, nil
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
	if fixedNames != nil {
		warnings = append(warnings, approverWarnings(approvers, fixedNames)...)
	}
	if untraced != nil {
		warnings = append(warnings, "the run is not traced: "+untraced.Error())
	}
	if atLimit != "" && submission.Work.CallsModels() {
		warnings = append(warnings, "each agent of this run "+atLimit)
	}
	if found := run.GetStatus(); found.GetId() != req.GetId() && !sameRequest(found, req) {
		warnings = append(warnings, fmt.Sprintf("the idempotency key belongs to run %s, "+
			"which was submitted with another plan or other files; "+
			"nothing new was started, so use another key to run these", found.GetId()))
	}
	return &heddlev1.SubmitRunResponse{Run: run.GetStatus(), Warnings: warnings}, nil
}

func sameRequest(run *heddlev1.Run, req *heddlev1.SubmitRunRequest) bool {
	if url := run.GetWorkspace().GetRepo(); url != "" && req.GetSnapshot() == nil {
		// It may have fetched and compiled since.
		return run.GetPlanSha256() == req.GetPlanSha256() || url == req.GetRepo()
	}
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

// overlapWarnings names the live runs from the same workspace that may write
// the same paths. Each has a snapshot of its own, so they meet only at apply.
func overlapWarnings(work *ledger.Work, neighbours []ledger.LiveRun) (warnings []string) {
	if len(neighbours) == 0 || !work.IsSnapshot() {
		return nil
	}
	ours := scope.NewIndex[string]()
	for _, task := range work.Specs() {
		relative, _ := scope.Scope(task.GetWrites()).Split()
		ours.Add(task.GetId(), relative)
	}
	for _, other := range neighbours {
		if !other.Work.IsSnapshot() || len(warnings) == maxWarnings {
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
