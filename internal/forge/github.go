package forge

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/go-github/v93/github"
)

type githubDriver struct {
	site        *site
	api         *github.Client
	owner, name string

	// watched are the pull requests that recent has told of. None has changed up to the time newest.
	watched map[uint64]pull
	newest  time.Time
}

func openGitHub(s *site, path []string) (driver, error) {
	base := s.api
	if strings.HasSuffix(base, "/api/") {
		base += "v3/"
	}
	api, err := github.NewClient(github.WithHTTPClient(s.client), github.WithURLs(&base, &base),
		github.WithDisableRateLimitCheck())
	return &githubDriver{site: s, api: api, owner: path[0], name: path[1]}, err
}

func githubPages[T any](list func(github.ListOptions) ([]T, *github.Response, error)) ([]T, error) {
	return allPages(func(page int) ([]T, int, error) {
		items, response, err := list(github.ListOptions{Page: page, PerPage: pageSize})
		if err != nil {
			return nil, 0, err
		}
		return items, nextPage(page, response.NextPage, len(items)), nil
	})
}

func githubPerson(user *github.User) person { return person{name: user.GetLogin()} }

func (g *githubDriver) self(ctx context.Context) (person, error) {
	user, _, err := g.api.Users.Get(ctx, "")
	return githubPerson(user), err
}

func (g *githubDriver) about(ctx context.Context) (about, error) {
	r, _, err := g.api.Repositories.Get(ctx, g.owner, g.name)
	return about{defaultBranch: r.GetDefaultBranch(), archived: r.GetArchived(), mayPush: r.GetPermissions().GetPush()}, err
}

func (g *githubDriver) checkToken(ctx context.Context, self person, _ about) error {
	_, response, err := g.api.Repositories.GetPermissionLevel(ctx, g.owner, g.name, self.name)
	if err != nil {
		return fmt.Errorf("read people's permissions: %w", cause(err))
	}
	// Only a classic token tells its scopes. One of them is public_repo.
	if scopes := response.Header.Values("X-OAuth-Scopes"); len(scopes) > 0 &&
		!slices.ContainsFunc(strings.Split(scopes[0], ", "), func(s string) bool { return s == "repo" || s == "public_repo" }) {
		return refusef("%s lacks the scope repo; give the runner a token that has it", g.site.kind.variable)
	}
	return nil
}

func (g *githubDriver) mayWrite(ctx context.Context, who person) (bool, error) {
	level, _, err := g.api.Repositories.GetPermissionLevel(ctx, g.owner, g.name, url.PathEscape(who.name))
	if isMissing(err) {
		return false, nil
	}
	// Here a maintainer has "write", and one who may only triage has "read".
	return level.GetPermission() == "write" || level.GetPermission() == "admin", err
}

func (g *githubDriver) tip(ctx context.Context, branch string) (string, error) {
	ref, _, err := g.api.Git.GetRef(ctx, g.owner, g.name, "heads/"+branch)
	return ref.GetObject().GetSHA(), err
}

func githubPull(p *github.PullRequest) pull {
	return pull{
		number: uint64(p.GetNumber()), url: p.GetHTMLURL(), title: p.GetTitle(), body: p.GetBody(),
		branch: p.GetHead().GetRef(), base: p.GetBase().GetRef(), commit: p.GetHead().GetSHA(),
		open: p.GetState() == "open", updated: p.GetUpdatedAt().Time,
	}
}

func (g *githubDriver) openPull(ctx context.Context, branch string) (*pull, error) {
	open, err := githubPages(func(page github.ListOptions) ([]*github.PullRequest, *github.Response, error) {
		options := &github.PullRequestListOptions{ListOptions: page, State: "open", Head: g.owner + ":" + branch}
		return g.api.PullRequests.List(ctx, g.owner, g.name, options)
	})
	for _, p := range open {
		if p.GetHead().GetRef() == branch && p.GetHead().GetRepo().GetID() == p.GetBase().GetRepo().GetID() {
			return new(githubPull(p)), nil
		}
	}
	return nil, err
}

func (g *githubDriver) pull(ctx context.Context, number uint64) (pull, error) {
	p, _, err := g.api.PullRequests.Get(ctx, g.owner, g.name, int(number))
	return githubPull(p), err
}

// recent reads one page, of those that changed last. If that reaches back to the last Look, the
// others are as they were. So it does not matter how many pull requests the repository has.
func (g *githubDriver) recent(ctx context.Context, numbers []uint64) (map[uint64]pull, error) {
	page, _, err := g.api.PullRequests.List(ctx, g.owner, g.name, &github.PullRequestListOptions{
		State: "all", Sort: "updated", Direction: "desc", ListOptions: github.ListOptions{PerPage: pageSize},
	})
	if err != nil || len(page) == 0 {
		return nil, err
	}
	known := map[uint64]pull{}
	if page[len(page)-1].GetUpdatedAt().Before(g.newest) {
		maps.Copy(known, g.watched)
	}
	for _, p := range page {
		known[uint64(p.GetNumber())] = githubPull(p)
	}
	g.watched, g.newest = map[uint64]pull{}, page[0].GetUpdatedAt().Time
	for _, number := range numbers {
		p, ok := known[number]
		if !ok {
			if p, err = g.pull(ctx, number); err != nil {
				continue // The caller asks for it again, and says what is wrong.
			}
		}
		p.body = ""
		g.watched[number] = p
	}
	return g.watched, nil
}

func (g *githubDriver) createPull(ctx context.Context, p Proposal) (pull, error) {
	created, _, err := g.api.PullRequests.Create(ctx, g.owner, g.name, github.CreatePullRequest{
		Head: p.Branch, Base: p.Base, Title: &p.Title, Body: &p.Description, Draft: &p.Draft,
	})
	return githubPull(created), err
}

func (g *githubDriver) editPull(ctx context.Context, number uint64, title, body string) error {
	_, _, err := g.api.PullRequests.Edit(ctx, g.owner, g.name, int(number), &github.PullRequest{Title: &title, Body: &body})
	return err
}

func (g *githubDriver) reviews(ctx context.Context, number uint64) ([]review, error) {
	listed, err := githubPages(func(page github.ListOptions) ([]*github.PullRequestReview, *github.Response, error) {
		return g.api.PullRequests.ListReviews(ctx, g.owner, g.name, int(number), &page)
	})
	var reviews []review
	for _, r := range listed {
		reviews = append(reviews, review{
			id:             strconv.FormatInt(r.GetID(), 10),
			author:         githubPerson(r.User),
			asksForChanges: r.GetState() == "CHANGES_REQUESTED",
			approves:       r.GetState() == "APPROVED",
			comments:       func(ctx context.Context) ([]comment, error) { return g.reviewComments(ctx, number, r) },
		})
	}
	return reviews, err
}

// reviewComments reads all of the pull request's, since a review's own list has no line numbers.
func (g *githubDriver) reviewComments(ctx context.Context, number uint64, r *github.PullRequestReview) ([]comment, error) {
	listed, err := githubPages(func(page github.ListOptions) ([]*github.PullRequestComment, *github.Response, error) {
		options := &github.PullRequestListCommentsOptions{ListOptions: page}
		return g.api.PullRequests.ListComments(ctx, g.owner, g.name, int(number), options)
	})
	comments := []comment{{author: githubPerson(r.User), body: r.GetBody()}}
	for _, c := range listed {
		if c.GetPullRequestReviewID() != r.GetID() {
			continue
		}
		found := comment{author: githubPerson(c.User), body: c.GetBody(), path: c.GetPath()}
		if c.GetSubjectType() != "file" {
			found.line = uint32(cmp.Or(c.GetLine(), c.GetOriginalLine()))
		}
		comments = append(comments, found)
	}
	return comments, err
}

// checks joins GitHub's two kinds: check runs, which Actions makes, and statuses.
func (g *githubDriver) checks(ctx context.Context, commit string, _ uint64) ([]check, error) {
	runs, err := githubPages(func(page github.ListOptions) ([]*github.CheckRun, *github.Response, error) {
		options := &github.ListCheckRunsOptions{ListOptions: page}
		result, response, err := g.api.Checks.ListCheckRunsForRef(ctx, g.owner, g.name, commit, options)
		return result.GetCheckRuns(), response, err
	})
	if err != nil {
		return nil, err
	}
	var checks []check
	for _, run := range runs {
		output := run.GetOutput()
		c := check{
			id: run.GetID(), name: run.GetName(), isJob: run.GetApp().GetSlug() == "github-actions",
			text: strings.TrimSpace(output.GetTitle() + "\n\n" + output.GetSummary() + "\n\n" + output.GetText()),
		}
		if run.GetStatus() != "completed" {
			c.outcome = unfinished
		} else if slices.Contains([]string{"failure", "timed_out", "startup_failure"}, run.GetConclusion()) {
			c.outcome = red
		}
		checks = append(checks, c)
	}
	statuses, err := githubPages(func(page github.ListOptions) ([]*github.RepoStatus, *github.Response, error) {
		combined, response, err := g.api.Repositories.GetCombinedStatus(ctx, g.owner, g.name, commit, &page)
		return combined.GetStatuses(), response, err
	})
	for _, s := range statuses {
		checks = append(checks, check{name: s.GetContext(), outcome: statusOutcome(s.GetState()), text: s.GetDescription()})
	}
	return checks, err
}

// log relies on a job's id being that of its check run. The library would only find its URL.
func (g *githubDriver) log(ctx context.Context, _ string, c check) (string, error) {
	address := fmt.Sprintf("%srepos/%s/%s/actions/jobs/%d/logs", g.api.BaseURL(), g.owner, g.name, c.id)
	log, err := g.site.get(forLog(ctx), address)
	return string(log), err
}

func (g *githubDriver) hasLabel(ctx context.Context, label string) (bool, error) {
	labels, err := githubPages(func(page github.ListOptions) ([]*github.Label, *github.Response, error) {
		return g.api.Issues.ListLabels(ctx, g.owner, g.name, &page)
	})
	return slices.ContainsFunc(labels, func(l *github.Label) bool { return strings.EqualFold(l.GetName(), label) }), err
}

func (g *githubDriver) labelled(ctx context.Context, label string) ([]issue, error) {
	// This list's next page has a cursor as well as a number.
	after := ""
	listed, err := githubPages(func(page github.ListOptions) ([]*github.Issue, *github.Response, error) {
		issues, response, err := g.api.Issues.ListByRepo(ctx, g.owner, g.name, &github.IssueListByRepoOptions{
			State: "open", Labels: []string{label}, ListOptions: page,
			ListCursorOptions: github.ListCursorOptions{After: after},
		})
		if err == nil {
			after = response.After
		}
		return issues, response, err
	})
	var issues []issue
	for _, i := range listed {
		if !i.IsPullRequest() {
			issues = append(issues, issue{
				number: uint64(i.GetNumber()), title: i.GetTitle(), body: i.GetBody(), updated: i.GetUpdatedAt().Time,
			})
		}
	}
	return issues, err
}

// GitHub keeps the last hundred edits of a body. The last hundred events have every change of the
// title since the last labelling, if they have that.
const githubHistoryQuery = `query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    issue(number: $number) {
      userContentEdits(first: 100) { totalCount nodes { editedAt editor { __typename login } } }
      lastEditedAt
      editor { __typename login }
      timelineItems(last: 100, itemTypes: [LABELED_EVENT, RENAMED_TITLE_EVENT]) {
        nodes {
          ... on LabeledEvent { createdAt actor { __typename login } label { name } }
          ... on RenamedTitleEvent { createdAt actor { __typename login } }
        }
      }
    }
  }
}`

type githubActor struct {
	Type  string `json:"__typename"`
	Login string
}

// person names an app as the REST API does. In GraphQL it may have the same login as a user.
func (a githubActor) person() person {
	if a.Type == "Bot" {
		return person{name: a.Login + "[bot]"}
	}
	return person{name: a.Login}
}

func (g *githubDriver) history(ctx context.Context, i issue, label string) (history, error) {
	var data struct {
		Repository struct {
			Issue struct {
				LastEditedAt     time.Time
				Editor           githubActor
				UserContentEdits struct {
					TotalCount int
					Nodes      []struct {
						EditedAt time.Time
						Editor   githubActor
					}
				}
				TimelineItems struct {
					Nodes []struct {
						CreatedAt time.Time
						Actor     githubActor
						Label     *struct{ Name string }
					}
				}
			}
		}
	}
	err := g.site.graphQL(ctx, githubHistoryQuery, map[string]any{"owner": g.owner, "name": g.name, "number": i.number}, &data)
	found := data.Repository.Issue
	var past history
	if !found.LastEditedAt.IsZero() {
		past.edits = append(past.edits, act{by: found.Editor.person(), at: found.LastEditedAt})
	}
	if found.UserContentEdits.TotalCount >= pageSize {
		past.edits = append(past.edits, act{at: found.LastEditedAt})
	}
	for _, edit := range found.UserContentEdits.Nodes {
		past.edits = append(past.edits, act{by: edit.Editor.person(), at: edit.EditedAt})
	}
	for _, event := range found.TimelineItems.Nodes {
		done := act{by: event.Actor.person(), at: event.CreatedAt}
		if event.Label == nil {
			past.edits = append(past.edits, done)
		} else if strings.EqualFold(event.Label.Name, label) {
			past.labellings = append(past.labellings, done)
		}
	}
	return past, err
}

func (g *githubDriver) comments(ctx context.Context, number uint64, _ bool) ([]comment, error) {
	listed, err := githubPages(func(page github.ListOptions) ([]*github.IssueComment, *github.Response, error) {
		return g.api.Issues.ListComments(ctx, g.owner, g.name, int(number), &github.IssueListCommentsOptions{ListOptions: page})
	})
	var comments []comment
	for _, c := range listed {
		comments = append(comments, comment{author: githubPerson(c.User), body: c.GetBody()})
	}
	return comments, err
}

func (g *githubDriver) comment(ctx context.Context, number uint64, _ bool, text string) error {
	_, _, err := g.api.Issues.CreateComment(ctx, g.owner, g.name, int(number), github.IssueCommentRequest{Body: text})
	return err
}
