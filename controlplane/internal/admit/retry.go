package admit

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/query"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// continueRun completes a retry's request from the run it retries, and returns that run.
func (a *Admitter) continueRun(req *heddlev1.SubmitRunRequest) (*record.Run, error) {
	if !a.Blobs.Guard.TouchRun(req.GetRetryOf()) {
		return nil, query.NoRun(req.GetRetryOf())
	}
	earlier, err := a.Runs.Run(req.GetRetryOf())
	if err != nil {
		return nil, err
	}
	if earlier.GetStatus().GetState() == heddlev1.RunState_RUN_STATE_RUNNING {
		return nil, errcode.RunStillRunning.Wrap(
			refusal.New(refusal.ErrState, "run %s is still running", req.GetRetryOf()), req.GetRetryOf())
	}
	req.PlanSha256 = cmp.Or(req.GetPlanSha256(), earlier.GetStatus().GetPlanSha256())
	req.Snapshot = earlier.GetStatus().GetSnapshot()
	return earlier, nil
}

// inherit works out what s keeps of the run it retries, and stores that as a blob.
func (a *Admitter) inherit(s *ledger.Submission, earlier *record.Run) (err error) {
	s.EarlierUsage = usage.OfRun(earlier.GetStatus())
	retry := Retry{
		Earlier: FinishedRun{Record: earlier},
		Work:    s.Work,
		Redo:    s.Request.GetRedo(),
		Fresh:   s.Request.GetFresh(),
		Paths:   a.paths,
		Logger:  a.Logger,
	}
	// Not the plan that status shows, whose stand-in would make every task look changed.
	if retry.Earlier.Work, err = content.LoadWork(a.Blobs, earlier); err != nil {
		return err
	}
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
		return err
	}
	if s.Inheritance, err = retry.Inheritance(); err != nil {
		return err
	}
	data, err := proto.Marshal(s.Inheritance)
	if err != nil {
		return err
	}
	ref, err := a.Blobs.Put(data)
	s.InheritanceSHA256 = ref.Digest.String()
	return err
}

func (a *Admitter) paths(changeset string) ([]string, error) {
	changes, err := content.LoadChangeset(a.Blobs, changeset)
	return changes.Paths(), err
}
