package repos

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/forge"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/mirror"
	"github.com/heddle-run/heddle/runner/internal/retry"
	"github.com/heddle-run/heddle/runner/internal/workspace"
)

// pushTries is how often a branch may move under a push.
const pushTries = 3

// delivery is one attempt of a delivering task.
type delivery struct {
	mirror.Job
	spec   *heddlev1.Delivery
	parcel *heddlev1.Parcel
	files  workspace.Files
	// hosted is nil unless the forge is needed, and there is one.
	hosted *forge.Repo

	done         *heddlev1.Delivered
	reservations []*heddlev1.Reservation
}

// Deliver pushes a run's change, and proposes it. It keeps the run's files in blobs.
func (a *Access) Deliver(
	ctx context.Context, job mirror.Job, blobs *blob.Store,
) (*heddlev1.Delivered, []*heddlev1.Reservation, error) {
	spec := job.Lease.GetTask().GetDeliver()
	d := &delivery{
		Job:   job,
		spec:  spec,
		files: workspace.FilesOf(job.Lease, job.Controller, blobs),
		done:  &heddlev1.Delivered{Repo: spec.GetRepo(), Branch: spec.GetBranch()},
	}
	if err := a.store.Check(spec.GetRepo()); err != nil {
		return nil, nil, err
	}
	if err := repo.CheckBranch(spec.GetBranch()); err != nil {
		return nil, nil, refuse("%v", err)
	}
	reply, err := retry.Call(ctx, heddlev1.NewRunnerServiceClient(job.Controller).GetParcel,
		&heddlev1.GetParcelRequest{Attempt: job.Lease.GetAttempt()})
	if err != nil {
		return nil, nil, fmt.Errorf("ask what to deliver: %w", err)
	}
	d.parcel = reply.GetParcel()
	if len(d.parcel.GetCommits()) > 0 {
		err = d.send(ctx, a)
	}
	if err != nil {
		return nil, nil, err
	}
	if d.done.GetCommit() == "" {
		job.Log.Note("the run changed nothing, so nothing was pushed")
	}
	return d.done, d.reservations, nil
}

func (d *delivery) send(ctx context.Context, a *Access) error {
	if err := d.findForge(a.forges); err != nil {
		return err
	}
	err := a.inMirror(ctx, d.spec.GetRepo(), d.Log, func(m *mirror.Mirror) error { return d.push(ctx, m) })
	if err != nil || d.done.GetCommit() == "" || d.spec.GetPullRequest() == noPullRequest {
		return err
	}
	if d.hosted == nil {
		d.reserve("no pull request was opened, since the runner knows no forge at "+repo.Key(d.spec.GetRepo()),
			"open one from "+d.spec.GetBranch()+" yourself, or name the forge with "+nameTheForge)
		return nil
	}
	return d.propose(ctx)
}

const (
	noPullRequest = heddlev1.PullRequestMode_PULL_REQUEST_MODE_UNSPECIFIED
	nameTheForge  = "`heddle runner --forge KIND=URL`, or on a laptop HEDDLE_FORGE=KIND=URL"
)

// findForge comes first, so that a missing token is not found out with half the work done.
func (d *delivery) findForge(forges *forge.Forges) (err error) {
	if d.spec.GetPullRequest() == noPullRequest && d.parcel.GetUpkeepOf() == 0 {
		return nil
	}
	d.hosted, err = forges.Open(d.spec.GetRepo())
	if err == nil || errors.Is(err, forge.ErrNoForge) && d.parcel.GetUpkeepOf() == 0 {
		return nil
	}
	return refuse("%v", err)
}

func (d *delivery) reserve(concern, suggestion string) {
	d.Log.Note("%s", concern)
	d.reservations = append(d.reservations, &heddlev1.Reservation{Concern: concern, Suggestion: suggestion})
}

func (d *delivery) push(ctx context.Context, m *mirror.Mirror) (err error) {
	if d.done.Base, err = chooseBase(d.spec, m.Refs); err != nil {
		return err
	}
	draft, err := m.NewDraft()
	if err != nil {
		return err
	}
	tip, err := d.makeCommits(ctx, draft)
	if err != nil || tip == d.Lease.GetSnapshot().GetBaseCommit() {
		return err
	}
	branch := d.spec.GetBranch()
	if err := d.checkStillOpen(ctx); err != nil {
		return err
	}
	if _, err := retry.Call(ctx, heddlev1.NewRunnerServiceClient(d.Controller).NotePush,
		&heddlev1.NotePushRequest{Attempt: d.Lease.GetAttempt(), Commit: tip}); err != nil {
		return fmt.Errorf("tell the controller what is to be pushed: %w", err)
	}
	for try := 1; m.Refs.Branches[branch] != tip; try++ {
		if err := d.checkMayReplace(ctx, draft, m.Refs); err != nil {
			return err
		}
		err := draft.Push(ctx, tip, branch)
		if err == nil {
			break
		}
		if !errors.Is(err, mirror.ErrMoved) || try == pushTries {
			return err
		}
	}
	d.done.Commit = tip
	d.Log.Note("%s of %s is at %s", branch, repo.Key(d.spec.GetRepo()), tip)
	return nil
}

// chooseBase returns the branch that a change is for, and refuses to push to that.
func chooseBase(spec *heddlev1.Delivery, refs mirror.Refs) (string, error) {
	const advice = "choose a branch of its own for `deliver.branch` or --push"
	switch branch := spec.GetBranch(); {
	case refs.Default == "": // The first branch of an empty repository becomes its default one.
		return "", refuse("%s has no default branch with a commit; push one first", repo.Key(spec.GetRepo()))
	case strings.EqualFold(branch, refs.Default):
		return "", refuse("%s is the default branch, to which Heddle never pushes; %s", branch, advice)
	case strings.EqualFold(branch, spec.GetBase()):
		return "", refuse("%s is the branch that the run starts from, to which Heddle never pushes; %s", branch, advice)
	case refs.Branches[spec.GetBase()] != "":
		return spec.GetBase(), nil
	}
	return refs.Default, nil
}

// checkMayReplace refuses a push by which a person's commit would be lost.
func (d *delivery) checkMayReplace(ctx context.Context, draft *mirror.Draft, refs mirror.Refs) error {
	branch := d.spec.GetBranch()
	if refs.Branches[branch] == "" {
		return nil
	}
	lost, err := draft.Beyond(ctx, refs.Branches[branch],
		[]string{d.Lease.GetSnapshot().GetBaseCommit(), refs.Branches[d.done.GetBase()], refs.Branches[refs.Default]})
	if err != nil {
		return err
	}
	for _, id := range lost {
		commit, err := draft.Git().Feed(ctx, "", "cat-file", "commit", id)
		if err != nil {
			return err
		}
		if !repo.IsSealed(commit) {
			return refuse("the branch %s has a person's commit, %.12s, and Heddle never pushes over one; "+
				"merge or delete that branch and retry the run, or choose another", branch, id)
		}
	}
	return nil
}

func (d *delivery) checkStillOpen(ctx context.Context) error {
	number := d.parcel.GetUpkeepOf()
	if number == 0 {
		return nil
	}
	open, err := d.hosted.IsOpen(ctx, number)
	if err == nil && !open {
		return refuse("pull request %d has been closed, so nothing was pushed", number)
	}
	return fromForge(ctx, err)
}

func (d *delivery) propose(ctx context.Context) error {
	number, url, err := d.hosted.Propose(ctx, forge.Proposal{
		Branch:      d.spec.GetBranch(),
		Base:        d.done.GetBase(),
		Title:       d.parcel.GetTitle(),
		Description: d.parcel.GetDescription(),
		Draft:       d.spec.GetPullRequest() == heddlev1.PullRequestMode_PULL_REQUEST_MODE_DRAFT,
	})
	if err != nil {
		return fromForge(ctx, fmt.Errorf("the branch %s is pushed, but has no pull request: %w", d.spec.GetBranch(), err))
	}
	d.done.PullRequest = number
	d.done.Url = url
	d.Log.Note("pull request %d is at %s", number, url)
	return nil
}

// fromForge gives a forge's error its kind.
func fromForge(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case forge.Refused(err):
		return refuse("%v", err)
	}
	return fault.Blame(fault.Process, err)
}
