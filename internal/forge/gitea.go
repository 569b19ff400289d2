package forge

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"code.gitea.io/sdk/gitea"
)

// giteaDriver serves Forgejo too.
type giteaDriver struct {
	site        *site
	owner, name string
}

func openGitea(s *site, path []string) (driver, error) {
	return &giteaDriver{site: s, owner: path[0], name: path[1]}, nil
}

// api returns a client for one context, which is how the library takes one. It cannot fail
// once it is told not to ask for the server's version.
func (g *giteaDriver) api(ctx context.Context) *gitea.Client {
	client, _ := gitea.NewClient(g.site.web(), gitea.SetHTTPClient(g.site.client), gitea.SetContext(ctx),
		gitea.SetGiteaVersion(""))
	return client
}

// giteaPages reads up to an empty page, since not every list says that there is a next one.
func giteaPages[T any](list func(gitea.ListOptions) ([]T, *gitea.Response, error)) ([]T, error) {
	return allPages(func(page int) ([]T, int, error) {
		items, _, err := list(gitea.ListOptions{Page: page, PageSize: pageSize})
		if len(items) == 0 {
			return nil, 0, err
		}
		return items, page + 1, err
	})
}

// giteaPerson names nobody for a deleted user, or for Actions.
func giteaPerson(user *gitea.User) person {
	if user == nil || user.ID <= 0 {
		return person{}
	}
	return person{name: user.UserName}
}

func (g *giteaDriver) self(ctx context.Context) (person, error) {
	user, _, err := g.api(ctx).GetMyUserInfo()
	return giteaPerson(user), err
}

func (g *giteaDriver) about(ctx context.Context) (about, error) {
	r, _, err := g.api(ctx).GetRepo(g.owner, g.name)
	if err != nil {
		return about{}, err
	}
	may := cmp.Or(r.Permissions, &gitea.Permission{})
	return about{defaultBranch: r.DefaultBranch, archived: r.Archived, mayPush: may.Push, admin: may.Admin}, nil
}

func (g *giteaDriver) checkToken(_ context.Context, self person, about about) error {
	if !about.admin {
		return refusef("%s is that of %s, who cannot read other people's permissions; Gitea tells them only to "+
			"a repository's administrators, so make that account one", g.site.kind.variable, self.name)
	}
	return nil
}

func (g *giteaDriver) mayWrite(ctx context.Context, who person) (bool, error) {
	result, _, err := g.api(ctx).CollaboratorPermission(g.owner, g.name, who.name)
	if isMissing(err) {
		return false, nil
	}
	writers := []gitea.AccessMode{gitea.AccessModeWrite, gitea.AccessModeAdmin, gitea.AccessModeOwner}
	return result != nil && slices.Contains(writers, result.Permission), err
}

func (g *giteaDriver) tip(ctx context.Context, branch string) (string, error) {
	b, _, err := g.api(ctx).GetRepoBranch(g.owner, g.name, branch)
	if err != nil {
		return "", err
	}
	return cmp.Or(b.Commit, &gitea.PayloadCommit{}).ID, nil
}

func giteaPull(p *gitea.PullRequest, _ *gitea.Response, err error) (pull, error) {
	if err != nil {
		return pull{}, err
	}
	head, base := cmp.Or(p.Head, &gitea.PRBranchInfo{}), cmp.Or(p.Base, &gitea.PRBranchInfo{})
	return pull{
		number: uint64(p.Index), url: p.HTMLURL, title: p.Title, body: p.Body,
		branch: head.Name, base: base.Ref, commit: head.Sha, open: p.State == gitea.StateOpen,
		mergesCleanly: p.Mergeable, updated: *cmp.Or(p.Updated, &time.Time{}),
	}, nil
}

// openPull lists them all: Gitea's own search by branch needs the base, and may find a closed one.
func (g *giteaDriver) openPull(ctx context.Context, branch string) (*pull, error) {
	open, err := giteaPages(func(page gitea.ListOptions) ([]*gitea.PullRequest, *gitea.Response, error) {
		options := gitea.ListPullRequestsOptions{ListOptions: page, State: gitea.StateOpen, Sort: "oldest"}
		return g.api(ctx).ListRepoPullRequests(g.owner, g.name, options)
	})
	for _, p := range open {
		if p != nil && p.Head != nil && p.Base != nil && p.Head.Name == branch && p.Head.RepoID == p.Base.RepoID {
			found, err := giteaPull(p, nil, nil)
			return &found, err
		}
	}
	return nil, err
}

func (g *giteaDriver) pull(ctx context.Context, number uint64) (pull, error) {
	return giteaPull(g.api(ctx).GetPullRequest(g.owner, g.name, int64(number)))
}

// recent knows none. Gitea has no quota, and a list is as much work for it as each by itself.
func (g *giteaDriver) recent(context.Context, []uint64) (map[uint64]pull, error) { return nil, nil }

func (g *giteaDriver) createPull(ctx context.Context, p Proposal) (pull, error) {
	options := gitea.CreatePullRequestOption{Head: p.Branch, Base: p.Base, Title: p.Title, Body: p.Description}
	return giteaPull(g.api(ctx).CreatePullRequest(g.owner, g.name, options))
}

func (g *giteaDriver) editPull(ctx context.Context, number uint64, title, body string) error {
	_, _, err := g.api(ctx).EditPullRequest(g.owner, g.name, int64(number), gitea.EditPullRequestOption{
		Title: title, Body: &body,
	})
	return err
}

func (g *giteaDriver) reviews(ctx context.Context, number uint64) ([]review, error) {
	listed, err := giteaPages(func(page gitea.ListOptions) ([]*gitea.PullReview, *gitea.Response, error) {
		return g.api(ctx).ListPullReviews(g.owner, g.name, int64(number), gitea.ListPullReviewsOptions{ListOptions: page})
	})
	var reviews []review
	for _, r := range listed {
		reviews = append(reviews, review{
			id:     strconv.FormatInt(r.ID, 10),
			author: giteaPerson(r.Reviewer),
			// A reviewer's next review dismisses this one too.
			asksForChanges: r.State == gitea.ReviewStateRequestChanges && !r.Dismissed,
			approves:       r.State == gitea.ReviewStateApproved,
			comments:       func(ctx context.Context) ([]comment, error) { return g.reviewComments(ctx, number, r) },
		})
	}
	return reviews, err
}

func (g *giteaDriver) reviewComments(ctx context.Context, number uint64, r *gitea.PullReview) ([]comment, error) {
	listed, _, err := g.api(ctx).ListPullReviewComments(g.owner, g.name, int64(number), r.ID)
	slices.SortFunc(listed, func(a, b *gitea.PullReviewComment) int { return cmp.Compare(a.ID, b.ID) })
	comments := []comment{{author: giteaPerson(r.Reviewer), body: r.Body}}
	for _, c := range listed {
		if c.Resolver == nil {
			line := uint32(cmp.Or(c.LineNum, c.OldLineNum))
			comments = append(comments, comment{author: giteaPerson(c.Reviewer), body: c.Body, path: c.Path, line: line})
		}
	}
	return comments, err
}

func (g *giteaDriver) checks(ctx context.Context, commit string, _ uint64) ([]check, error) {
	// The library cannot page the combined status.
	statuses, err := giteaPages(func(page gitea.ListOptions) ([]*gitea.Status, *gitea.Response, error) {
		return g.api(ctx).ListStatuses(g.owner, g.name, commit, gitea.ListStatusesOption{ListOptions: page})
	})
	var checks []check
	for _, s := range statuses {
		checks = append(checks, check{
			id: s.ID, name: s.Context, outcome: statusOutcome(string(s.State)), text: s.Description,
			isJob: strings.Contains(s.Context, " / "),
		})
	}
	return latest(checks), err
}

// log finds a job by its status, which Gitea names "WORKFLOW / JOB (EVENT)". Version 1.25
// lists runs only to the repository's owners.
func (g *giteaDriver) log(ctx context.Context, commit string, c check) (string, error) {
	options := gitea.ListRepoActionRunsOptions{HeadSHA: commit, ListOptions: gitea.ListOptions{PageSize: pageSize}}
	runs, _, err := g.api(ctx).ListRepoActionRuns(g.owner, g.name, options)
	if err != nil {
		return "", err
	}
	for _, run := range runs.WorkflowRuns {
		options := gitea.ListRepoActionJobsOptions{Status: "failure", ListOptions: gitea.ListOptions{PageSize: pageSize}}
		jobs, _, err := g.api(ctx).ListRepoActionRunJobs(g.owner, g.name, run.ID, options)
		if err != nil {
			return "", err
		}
		for _, job := range jobs.Jobs {
			if job.HeadSha == commit && strings.HasSuffix(c.name, " / "+job.Name+" ("+run.Event+")") {
				log, _, err := g.api(forLog(ctx)).GetRepoActionJobLogs(g.owner, g.name, job.ID)
				return string(log), err
			}
		}
	}
	return "", nil
}

func hasGiteaLabel(labels []*gitea.Label, name string) bool {
	return slices.ContainsFunc(labels, func(l *gitea.Label) bool { return strings.EqualFold(l.Name, name) })
}

func (g *giteaDriver) hasLabel(ctx context.Context, label string) (bool, error) {
	own, err := giteaPages(func(page gitea.ListOptions) ([]*gitea.Label, *gitea.Response, error) {
		return g.api(ctx).ListRepoLabels(g.owner, g.name, gitea.ListLabelsOptions{ListOptions: page})
	})
	if err != nil || hasGiteaLabel(own, label) {
		return err == nil, err
	}
	// The owner may be no organisation, or the token may not read it.
	shared, _ := giteaPages(func(page gitea.ListOptions) ([]*gitea.Label, *gitea.Response, error) {
		return g.api(ctx).ListOrgLabels(g.owner, gitea.ListOrgLabelsOptions{ListOptions: page})
	})
	return hasGiteaLabel(shared, label), nil
}

func (g *giteaDriver) labelled(ctx context.Context, label string) ([]issue, error) {
	listed, err := giteaPages(func(page gitea.ListOptions) ([]*gitea.Issue, *gitea.Response, error) {
		return g.api(ctx).ListRepoIssues(g.owner, g.name, gitea.ListIssueOption{
			ListOptions: page, State: gitea.StateOpen, Type: gitea.IssueTypeIssue, Labels: []string{label},
		})
	})
	var issues []issue
	for _, i := range listed {
		// For a label that does not exist, Gitea lists every issue.
		if hasGiteaLabel(i.Labels, label) {
			issues = append(issues, issue{
				number: uint64(i.Index), title: i.Title, body: i.Body, author: giteaPerson(i.Poster), updated: i.Updated,
			})
		}
	}
	return issues, err
}

// giteaEvent stands in for the library's type, whose label is a list where Gitea sends an object.
type giteaEvent struct {
	Type, Body string
	User       *gitea.User
	Label      struct{ Name string }
	Created    time.Time `json:"created_at"`
}

func (g *giteaDriver) history(ctx context.Context, i issue, label string) (history, error) {
	events, err := giteaPages(func(page gitea.ListOptions) (events []giteaEvent, _ *gitea.Response, err error) {
		body, err := g.site.get(ctx, fmt.Sprintf("%sv1/repos/%s/%s/issues/%d/timeline?page=%d&limit=%d",
			g.site.api, url.PathEscape(g.owner), url.PathEscape(g.name), i.number, page.Page, page.PageSize))
		if err == nil {
			err = json.Unmarshal(body, &events)
		}
		return events, nil, err
	})
	// An edit of the body leaves no event. Apart from those with write access, only the author can make one.
	past := history{untold: i.updated}
	for _, e := range events {
		done := act{by: giteaPerson(e.User), at: e.Created}
		if e.Type == "change_title" {
			past.edits = append(past.edits, done)
		}
		// The body is empty where the label was taken off.
		if e.Type == "label" && e.Body == "1" && strings.EqualFold(e.Label.Name, label) {
			past.labellings = append(past.labellings, done)
		}
	}
	return past, err
}

func (g *giteaDriver) comments(ctx context.Context, number uint64, _ bool) ([]comment, error) {
	// The list's answer for a missing issue is 500, which would be tried again.
	if _, _, err := g.api(ctx).GetIssue(g.owner, g.name, int64(number)); err != nil {
		return nil, err
	}
	// It has no pages.
	options := gitea.ListIssueCommentOptions{ListOptions: gitea.ListOptions{Page: -1}}
	listed, _, err := g.api(ctx).ListIssueComments(g.owner, g.name, int64(number), options)
	var comments []comment
	for _, c := range listed {
		comments = append(comments, comment{author: giteaPerson(c.Poster), body: c.Body})
	}
	return comments, err
}

func (g *giteaDriver) comment(ctx context.Context, number uint64, _ bool, text string) error {
	_, _, err := g.api(ctx).CreateIssueComment(g.owner, g.name, int64(number), gitea.CreateIssueCommentOption{Body: text})
	return err
}
