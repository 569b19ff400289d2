package submit

import (
	"cmp"
	"context"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/files/project"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file settles where a run's change is delivered.

// findOrigin has a plan that delivers from the user's clone deliver to that clone's remote.
func findOrigin(ctx context.Context, p *heddlev1.Plan) (err error) {
	d, workspace := p.GetDeliver(), p.GetWorkspace()
	if d == nil || d.GetRepo() != "" {
		return nil
	}
	if d.Repo, d.Base, err = project.Upstream(ctx, workspace.GetPath(), workspace.GetRef()); err == nil {
		_, err = repo.Parse(d.GetRepo())
	}
	if err != nil {
		return caller.Invalid("cannot deliver: %w", err)
	}
	return nil
}

// continueDelivery keeps a run on the branch of the one that it goes on from. A corrected plan
// may name another only while nothing has been pushed. The flags always may.
func (s Source) continueDelivery(p *heddlev1.Plan, earlier *heddlev1.Run) {
	if before := earlier.GetDeliver(); before != nil && (p.GetDeliver() == nil || earlier.GetDelivered() != nil) {
		p.Deliver = proto.CloneOf(before)
	}
	opens := s.PullRequest != nil && *s.PullRequest != heddlev1.PullRequestMode_PULL_REQUEST_MODE_UNSPECIFIED
	if p.GetDeliver() == nil && s.Push == "" && !opens {
		return
	}
	fetch := plan.FetchOf(p)
	p.Deliver = cmp.Or(p.GetDeliver(), &heddlev1.Delivery{
		Branch: plan.DefaultBranch(p.GetName()), Repo: fetch.GetRepo(), Base: strings.TrimPrefix(fetch.GetRef(), "refs/heads/"),
	})
	p.Deliver.Branch = cmp.Or(s.Push, p.GetDeliver().GetBranch())
	if s.PullRequest != nil {
		p.Deliver.PullRequest = *s.PullRequest
	}
}

// checkCommitted refuses to deliver from a tree with edits, before any of it is sent. Files that
// were only touched are taken off the snapshot's list.
func checkCommitted(ctx context.Context, p *heddlev1.Plan, dir string, exclude []string, snapshot *heddlev1.Snapshot) error {
	if p.GetDeliver() == nil {
		return nil
	}
	if snapshot.GetBaseCommit() != "" {
		edits, err := project.Edits(ctx, dir, exclude)
		if err != nil {
			return err
		}
		if len(edits) > 0 {
			return errcode.UncommittedEdits.Wrap(
				caller.Invalid("delivery would publish what you have not committed: %s", manifest.List(edits)))
		}
		snapshot.UncommittedSha256 = ""
	}
	if err := plan.CheckDeliverable(p, snapshot); err != nil {
		return caller.Invalid("%w", err)
	}
	return nil
}
