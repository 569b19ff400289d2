package admit

import (
	"cmp"
	"errors"
	"fmt"
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/feature"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const maxSnapshotBytes = 16 << 10

// preflight checks the whole submission. The client has done the same, but the
// controller takes no client's word.
func (a *Admitter) preflight(
	caller ledger.Caller, req *heddlev1.SubmitRunRequest, origin Origin,
) (s ledger.Submission, err error) {
	s = ledger.Submission{Caller: caller, Request: req, Trigger: origin.Trigger, Issue: origin.Issue, UpkeepOf: origin.UpkeepOf}
	var earlier *record.Run
	if req.GetRetryOf() != "" {
		if earlier, err = a.continueRun(req); err != nil {
			return s, err
		}
		if req.GetRevise() != nil && origin.UpkeepOf == 0 && !caller.Owns(earlier.GetOwner()) {
			return s, refusal.New(refusal.ErrDenied, "run %s belongs to %s; ask them or an admin to revise it",
				earlier.GetStatus().GetId(), earlier.GetStatus().GetOwner())
		}
		s.Trigger = earlier.GetStatus().GetTrigger()
		s.Issue = earlier.GetStatus().GetIssue()
		s.EarlierUsage = cmp.Or(origin.Spent, usage.OfRun(earlier.GetStatus()))
	}
	p, err := a.planOf(req, origin)
	if err == nil && earlier != nil {
		p, err = a.continuedPlan(p, req, earlier.GetStatus())
	}
	if err == nil {
		err = a.amendPlan(p, req, earlier)
	}
	if err == nil && earlier != nil {
		err = a.checkNotOvertaken(s, earlier, p.GetDeliver())
	}
	if err != nil {
		return s, err
	}

	fetches := plan.FetchOf(p) != nil && (earlier == nil || req.GetSnapshot() == nil)
	if fetches || p.GetWorkspace().GetMode() != heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT {
		req.Snapshot = nil
	} else if req.Snapshot == nil {
		req.Snapshot = &heddlev1.Snapshot{} // It is refused as one that is not whole.
	}
	var tree *manifest.Manifest
	if s.Work, tree, err = a.prepare(p, req.GetSnapshot()); err != nil {
		return s, err
	}
	if err := cmp.Or(a.checkGrant(p), a.checkApprovers(p)); err != nil {
		return s, err
	}
	switch {
	case earlier != nil && !fetches:
		err = a.inherit(&s, earlier, tree)
	case len(req.GetRedo()) > 0 && req.GetRebase():
		err = refusal.Invalid("a rebase onto a repository names no tasks; retry them once it has ended")
	}
	// What a rebase keeps, and so needs no producer, is known only after its fetch.
	if err != nil || fetches && req.GetRebase() {
		return s, err
	}
	return s, a.checkRoster(s.Work.Plan, toRun(s.Work, s.Inheritance))
}

// planOf returns a request's plan. One that has yet to be compiled is stored, and named in the request.
func (a *Admitter) planOf(req *heddlev1.SubmitRunRequest, origin Origin) (_ *heddlev1.Plan, err error) {
	if req.GetRepo() == "" {
		return a.loadPlan(req.GetPlanSha256())
	}
	p := plan.Uncompiled(&heddlev1.Fetch{Repo: req.GetRepo(), Ref: req.GetRef(), Source: &heddlev1.PlanSource{
		Path:        req.GetPlanPath(),
		Text:        req.GetPlanText(),
		Vars:        req.GetVars(),
		Issue:       origin.Issue,
		IssueText:   origin.IssueText,
		NeedsBudget: origin.Trigger != "",
	}})
	// Before it is stored, since a URL may hold a password.
	if err := plan.Validate(p, nil); err != nil {
		return nil, refusal.Invalid("%v", err)
	}
	req.PlanSha256, err = a.put(p)
	return p, err
}

func (a *Admitter) loadPlan(sum string) (*heddlev1.Plan, error) {
	p, err := content.LoadPlan(a.Blobs, sum)
	if err != nil {
		return nil, unusable("plan", err, "upload it first")
	}
	if err := feature.CheckKnown(p); err != nil {
		return nil, refusal.Invalid("%v; upgrade the controller, or leave that out", err)
	}
	return p, nil
}

// prepare checks a plan against its snapshot, which is nil if it has none, or none yet.
func (a *Admitter) prepare(p *heddlev1.Plan, snapshot *heddlev1.Snapshot) (_ *ledger.Work, tree *manifest.Manifest, err error) {
	var readlink scope.Readlink
	var unread error
	if snapshot != nil {
		if tree, err = a.wholeSnapshot(snapshot); err != nil {
			return nil, nil, unusable("snapshot", err, "submit the run again")
		}
		if err := plan.CheckDeliverable(p, snapshot); err != nil {
			return nil, nil, refusal.Invalid("%w", err)
		}
		readlink = tree.Readlink(func(links []digest.Digest) ([][]byte, error) {
			targets, err := blob.ReadEach(a.Blobs, manifest.MaxPathBytes)(links)
			unread = cmp.Or(unread, err)
			return targets, err
		})
	}
	if err := cmp.Or(plan.Validate(p, readlink), plan.CheckInPlace(p)); err != nil {
		return nil, nil, content.UnlessAway(unread, refusal.Invalid("%v", err))
	}
	work, err := ledger.Prepare(p)
	if err != nil {
		return nil, nil, refusal.Invalid("%v", err)
	}
	return work, tree, nil
}

// errNotWhole is in a refusal that sending the same again can mend.
var errNotWhole = errors.New("is not whole")

// unusable refuses a part of a submission. advice is for one that has not arrived whole.
func unusable(part string, err error, advice string) error {
	if content.IsLost(err) {
		return refusal.Invalid("the %s %w: %v; %s", part, errNotWhole, err, advice)
	}
	return content.UnlessAway(err, refusal.Invalid("the %s is refused: %v", part, err))
}

// wholeSnapshot loads a snapshot's tree, and checks that every blob is here.
func (a *Admitter) wholeSnapshot(snapshot *heddlev1.Snapshot) (*manifest.Manifest, error) {
	if proto.Size(snapshot) > maxSnapshotBytes {
		return nil, fmt.Errorf("a Snapshot message may have at most %d bytes", maxSnapshotBytes)
	}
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

// checkGrant refuses a repository that no runner could fetch or push.
func (a *Admitter) checkGrant(p *heddlev1.Plan) error {
	url := cmp.Or(p.GetWorkspace().GetRepo(), p.GetDeliver().GetRepo())
	if url == "" {
		return nil
	}
	var granted bool
	if err := a.Loop.Inspect(func(l *ledger.Ledger) { granted = l.Runs.CanReach(url) }); err != nil || granted {
		return err
	}
	return errcode.RepoNotGranted.Wrap(refusal.Invalid("no runner was granted the repository %s", url), url)
}

// toRun lists the tasks of a run that a retry does not keep.
func toRun(work *ledger.Work, kept *record.Inheritance) iter.Seq[*heddlev1.TaskSpec] {
	return func(yield func(*heddlev1.TaskSpec) bool) {
		for i, task := range work.Specs() {
			if kept.GetTasks()[uint32(i)].GetKept() == nil && !yield(task) {
				return
			}
		}
	}
}

// checkRoster refuses a task of a plan that no producer could ever run.
func (a *Admitter) checkRoster(p *heddlev1.Plan, tasks iter.Seq[*heddlev1.TaskSpec]) error {
	var producers []*heddlev1.Producer
	if err := a.Loop.Inspect(func(l *ledger.Ledger) { producers = l.Roster.List() }); err != nil {
		return err
	}
	for task := range tasks {
		if err := roster.CheckTask(task, p.GetProfile(), producers); err != nil {
			return refusal.Invalid("task %s: %v", task.GetId(), err)
		}
	}
	return nil
}
