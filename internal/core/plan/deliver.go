package plan

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/text/yamlfile"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const maxUpkeepRounds = 100

// DeliveryTask returns the task that a run gains once it has passed.
func DeliveryTask(delivery *heddlev1.Delivery) *heddlev1.TaskSpec {
	task := repoTask(DeliveryID)
	task.Work = &heddlev1.TaskSpec_Deliver{Deliver: delivery}
	return task
}

// ParsePullRequest reads how a pull request is to be opened.
func ParsePullRequest(text string) (heddlev1.PullRequestMode, error) {
	if strings.EqualFold(text, "none") {
		return heddlev1.PullRequestMode_PULL_REQUEST_MODE_UNSPECIFIED, nil
	}
	if mode, err := words.Parse[heddlev1.PullRequestMode](text); err == nil {
		return mode, nil
	}
	return 0, fmt.Errorf("must be draft, ready or none, not %.40q", text)
}

func (c *compiler) readDeliver() {
	n := c.top.own("deliver")
	asked := c.opts.PullRequest != nil && *c.opts.PullRequest != heddlev1.PullRequestMode_PULL_REQUEST_MODE_UNSPECIFIED
	switch {
	case n == nil && c.opts.Push == "" && !asked:
		return
	case n == nil:
		c.deliver = &section{line: c.top.line}
	case n.Kind == yamlfile.Scalar:
		c.report.Addf(n.Line, "deliver is a map: write deliver: {branch: heddle/nightly, pull_request: draft}")
		return
	default:
		c.deliver, _ = newSection(c.report, "deliver", n, deliverKeys)
	}
	r := &reader{compiler: c, section: c.deliver, owner: "deliver", task: noTask}
	d := &heddlev1.Delivery{
		Branch: cmp.Or(c.opts.Push, r.text("branch"), DefaultBranch(c.plan.GetName())),
		Repo:   c.fetch.GetRepo(),
		Base:   strings.TrimPrefix(c.fetch.GetRef(), "refs/heads/"),
	}
	if c.opts.Issue != 0 {
		d.Branch += fmt.Sprint("-", c.opts.Issue)
	}
	d.PullRequest, _ = parsed(r, "pull_request", ParsePullRequest)
	if c.opts.PullRequest != nil {
		d.PullRequest = *c.opts.PullRequest
	}
	if rounds, ok := parsed(r, "rounds", yamlfile.ParseCount); ok {
		d.Rounds = &rounds
	}
	c.plan.Deliver = d
}

// DefaultBranch is the one that a plan delivers to if it names none.
func DefaultBranch(planName string) string {
	parts := strings.FieldsFunc(strings.ToLower(planName), func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
	return "heddle/" + cmp.Or(fmt.Sprintf("%.40s", strings.Join(parts, "-")), "plan")
}

// checkDeliver leaves the repository alone if that is empty: only the submitter knows a clone's origin.
func (c *checker) checkDeliver(p *heddlev1.Plan) {
	d := p.GetDeliver()
	if d == nil {
		return
	}
	if p.GetWorkspace().GetMode() != heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT {
		c.rule(noTask, "deliver", errors.New("is only for a snapshot workspace, since no other has a change to push"))
	}
	c.rule(noTask, "branch", asSentence(repo.CheckBranch(d.GetBranch())))
	if d.GetBranch() == d.GetBase() {
		c.rule(noTask, "branch", fmt.Errorf("is %s, which the run starts from; name another to push to", d.GetBase()))
	}
	if _, known := heddlev1.PullRequestMode_name[int32(d.GetPullRequest())]; !known {
		c.rule(noTask, "pull_request", errors.New("must be draft, ready or none"))
	}
	if d.GetRounds() > maxUpkeepRounds {
		c.rule(noTask, "rounds", fmt.Errorf("is above the limit of %d", maxUpkeepRounds))
	}
	c.rule(noTask, "deliver", checkText(d.GetBase(), maxNameBytes))
}

// checkDestination is for a plan that is submitted.
func (c *checker) checkDestination(p *heddlev1.Plan) {
	if d := p.GetDeliver(); d != nil {
		_, err := repo.Parse(d.GetRepo())
		c.rule(noTask, "deliver", asSentence(err))
		if own := p.GetWorkspace().GetRepo(); own != "" && own != d.GetRepo() {
			c.rule(noTask, "deliver", errors.New("must go to the workspace's own repository"))
		}
	}
}

// CheckDeliverable refuses a snapshot that is not just a commit, if its plan delivers. A branch
// would publish edits that their author has not chosen to.
func CheckDeliverable(p *heddlev1.Plan, snapshot *heddlev1.Snapshot) error {
	switch {
	case p.GetDeliver() == nil:
		return nil
	case snapshot.GetBaseCommit() == "":
		return errors.New("the workspace has no commit for a branch to start from; commit it, or leave delivery out")
	case snapshot.GetUncommittedSha256() != "" || snapshot.GetSubmodulesSha256() != "":
		return errcode.UncommittedEdits.Wrap(errors.New("the workspace has uncommitted edits, which delivery would publish"))
	}
	return nil
}
