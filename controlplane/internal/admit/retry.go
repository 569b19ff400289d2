package admit

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/query"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/text/errcode"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file reads the run that a submission goes on from. keep.go decides what is kept of it.

// continueRun completes a request from the run that it retries, rebases or revises, and returns that run.
func (a *Admitter) continueRun(req *heddlev1.SubmitRunRequest) (*record.Run, error) {
	earlier, err := a.finishedRun(req.GetRetryOf())
	// A rebase that could not fetch has nothing of its own, so the run before it is meant.
	for err == nil && earlier.GetStatus().GetRebase() && earlier.GetStatus().GetSnapshot() == nil {
		req.Rebase = req.GetRevise() == nil
		req.RetryOf = earlier.GetStatus().GetRetryOf()
		earlier, err = a.finishedRun(req.GetRetryOf())
	}
	if err != nil {
		return nil, err
	}
	status := earlier.GetStatus()
	samePlan := req.GetPlanSha256() == "" || req.GetPlanSha256() == status.GetPlanSha256()
	switch {
	case req.GetRebase() && req.GetRevise() != nil:
		return nil, refusal.Invalid("a run is rebased or revised, and not both at once")
	case req.GetRevise() != nil && (!samePlan || len(req.GetRedo()) > 0):
		return nil, refusal.Invalid("a revision keeps the plan of run %s, and names its tasks itself", status.GetId())
	case (req.GetRebase() || req.GetRevise() != nil) && status.GetSnapshot() == nil:
		return nil, refusal.New(refusal.ErrState,
			"run %s has no snapshot, and so no change to go on from; retry it, or submit a new run", status.GetId())
	}
	req.PlanSha256 = cmp.Or(req.GetPlanSha256(), status.GetPlanSha256())
	if !req.GetRebase() {
		req.Snapshot = status.GetSnapshot()
	}
	return earlier, nil
}

func (a *Admitter) finishedRun(id string) (*record.Run, error) {
	if !a.Blobs.Guard.TouchRun(id) {
		return nil, query.NoRun(id)
	}
	run, err := a.Runs.Run(id)
	if err == nil && run.GetStatus().GetState() == heddlev1.RunState_RUN_STATE_RUNNING {
		err = errcode.RunStillRunning.Wrap(refusal.New(refusal.ErrState, "run %s is still running", id), id)
	}
	return run, err
}

// continuedPlan holds a plan to the workspace of the run that it goes on from. A rebase of
// somebody's clone that brings no snapshot gets a plan for the repository that it delivers to.
func (a *Admitter) continuedPlan(
	p *heddlev1.Plan, req *heddlev1.SubmitRunRequest, earlier *heddlev1.Run,
) (_ *heddlev1.Plan, err error) {
	before, now := earlier.GetWorkspace(), p.GetWorkspace()
	switch {
	case before.GetMode() != now.GetMode():
		return nil, refusal.Invalid("the plan has another workspace mode than run %s; submit it as a new run", earlier.GetId())
	case before.GetRepo() != now.GetRepo():
		return nil, refusal.Invalid("the plan has another repository than run %s; submit it as a new run", earlier.GetId())
	case !req.GetRebase() || (now.GetRepo() == "") == (req.GetSnapshot() != nil):
		return p, nil
	case now.GetRepo() != "":
		return nil, refusal.Invalid("run %s is on a repository, so its rebase takes no snapshot", earlier.GetId())
	case p.GetDeliver() == nil:
		return nil, refusal.Invalid("run %s is on a folder, so its rebase needs a new snapshot of that", earlier.GetId())
	}
	p = plan.OnRepository(p, string(earlier.GetSnapshot().GetSubfolder()))
	req.PlanSha256, err = a.put(p)
	return p, err
}

// retryOf reads all that decides what a run with this Work keeps of an earlier one.
func (a *Admitter) retryOf(earlier *record.Run, work *ledger.Work) (retry Retry, err error) {
	retry = Retry{Earlier: FinishedRun{Record: earlier}, Work: work, Blobs: storedBlobs{a}, Logger: a.Logger}
	err = a.Store.View(func(r store.Reader) (err error) {
		if retry.Earlier.Tasks, err = r.Tasks(earlier.GetNumber()); err != nil {
			return err
		}
		if retry.Earlier.Landings, err = r.Landings(earlier.GetNumber(), 0, store.All); err != nil {
			return err
		}
		return fillSuccesses(r, earlier, retry.Earlier.Tasks, retry.Earlier.Landings)
	})
	if err != nil {
		return retry, err
	}
	retry.Earlier.Attempt = func(task int, number uint32) (*record.Attempt, error) {
		at := cmp.Or(retry.Earlier.Tasks[task].GetKept(), &record.TaskRef{Run: earlier.GetNumber(), Task: uint32(task)})
		return store.Read(a.Store, func(r store.Reader) (*record.Attempt, error) {
			return r.Attempt(at.GetRun(), int(at.GetTask()), number)
		})
	}
	// Not the plan that status shows, whose stand-in would make every task look changed.
	p, err := content.LoadPlan(a.Blobs, earlier.GetStatus().GetPlanSha256())
	if err == nil {
		retry.Earlier.Segments, err = content.LoadSegments(a.Blobs, earlier.GetStatus())
	}
	if err == nil {
		retry.Earlier.Work, err = ledger.Rebuild(p, retry.Earlier.Segments, earlier.GetStatus(), ledger.Records(retry.Earlier.Tasks))
	}
	return retry, err
}

// inherit works out what s keeps of the run that it goes on from. tree is its snapshot's.
func (a *Admitter) inherit(s *ledger.Submission, earlier *record.Run, tree *manifest.Manifest) error {
	req, status := s.Request, earlier.GetStatus()
	retry, err := a.retryOf(earlier, s.Work)
	if err != nil {
		return err
	}
	retry.Redo = req.GetRedo()
	retry.Allow = req.GetAllow()
	retry.ByHand = req.GetByHand()
	retry.Fresh = req.GetFresh()
	retry.Upkeep = s.UpkeepOf != 0
	retry.Submitter = s.Caller.Decider()
	switch {
	case req.GetRebase():
		retry.Base = tree
	case req.GetRevise() != nil:
		agents, err := retry.Agents(req.GetRevise())
		if err != nil {
			return err
		}
		s.Revision = &heddlev1.Revision{
			Tasks: agents, Comment: req.GetRevise().GetComment(), Source: req.GetRevise().GetSource(),
		}
		retry.Revision = s.Revision
	// A plain retry would drop what the agents of an unfinished revision landed before it.
	case status.GetRevision() != nil && status.GetState() != heddlev1.RunState_RUN_STATE_SUCCEEDED &&
		req.GetPlanSha256() == status.GetPlanSha256() && len(req.GetRedo()) == 0:
		s.Revision = status.GetRevision()
		retry.Revision = &heddlev1.Revision{Tasks: slices.DeleteFunc(slices.Clone(s.Revision.GetTasks()), retry.hasSucceeded)}
	}
	s.Work, s.Inherited, err = a.inherited(retry)
	return err
}

// inherited stores what a retry keeps as a blob. The Work has the added tasks that it takes over.
func (a *Admitter) inherited(retry Retry) (work *ledger.Work, kept ledger.Inherited, err error) {
	if work, kept.Inheritance, err = retry.Decide(); err != nil {
		return nil, kept, err
	}
	kept.InheritanceSHA256, err = a.put(kept.Inheritance)
	return work, kept, err
}

func (a *Admitter) put(message proto.Message) (sum string, _ error) {
	return putMessage(storedBlobs{a}, message)
}

func putMessage(blobs Blobs, message proto.Message) (sum string, _ error) {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	if err != nil {
		return "", err
	}
	return blobs.Put(data)
}

// storedBlobs are those of the blob store.
type storedBlobs struct{ *Admitter }

func (s storedBlobs) Changeset(sum string) (manifest.Changeset, error) {
	return content.LoadChangeset(s.Blobs, sum)
}

func (s storedBlobs) Put(data []byte) (string, error) {
	ref, err := s.Blobs.Put(data)
	return ref.Digest.String(), err
}
