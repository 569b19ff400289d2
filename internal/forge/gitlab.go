package forge

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	gitlab "gitlab.com/gitlab-org/api/client-go/v3"
	"golang.org/x/time/rate"
)

type gitlabDriver struct {
	site *site
	api  *gitlab.Client
	// path is the project's, with its groups.
	path string
}

func openGitLab(s *site, path []string) (driver, error) {
	api, err := gitlab.NewClient("added by the site", gitlab.WithBaseURL(s.web()), gitlab.WithHTTPClient(s.client),
		gitlab.WithoutRetries(), gitlab.WithCustomLimiter(rate.NewLimiter(rate.Inf, 0)))
	return &gitlabDriver{site: s, api: api, path: strings.Join(path, "/")}, err
}

func gitlabPages[T any](list func(gitlab.ListOptions) ([]T, *gitlab.Response, error)) ([]T, error) {
	return allPages(func(page int) ([]T, int, error) {
		items, response, err := list(gitlab.ListOptions{Page: int64(page), PerPage: pageSize})
		if err != nil {
			return nil, 0, err
		}
		return items, nextPage(page, int(response.NextPage), len(items)), nil
	})
}

func (g *gitlabDriver) self(ctx context.Context) (person, error) {
	user, _, err := g.api.Users.CurrentUser(gitlab.WithContext(ctx))
	if err != nil {
		return person{}, err
	}
	return person{name: user.Username, id: user.ID}, nil
}

func (g *gitlabDriver) about(ctx context.Context) (about, error) {
	project, _, err := g.api.Projects.GetProject(g.path, nil, gitlab.WithContext(ctx))
	if err != nil {
		return about{}, err
	}
	// The project's own account of permissions leaves out the groups that it is shared with.
	self, err := g.self(ctx)
	if err != nil {
		return about{}, err
	}
	mayPush, err := g.mayWrite(ctx, self)
	return about{defaultBranch: project.DefaultBranch, archived: project.Archived, mayPush: mayPush}, err
}

// checkToken has only the scope to check, since any member can read the others' roles.
func (g *gitlabDriver) checkToken(ctx context.Context, _ person, _ about) error {
	token, _, err := g.api.PersonalAccessTokens.GetSinglePersonalAccessToken(gitlab.WithContext(ctx))
	if Refused(err) {
		return nil // An OAuth token cannot ask.
	}
	if err == nil && !slices.Contains(token.Scopes, "api") && !slices.Contains(token.Scopes, "granular") {
		return refusef("%s lacks the scope api; give the runner a token that has it", g.site.kind.variable)
	}
	return err
}

func (g *gitlabDriver) mayWrite(ctx context.Context, who person) (bool, error) {
	member, _, err := g.api.ProjectMembers.GetInheritedProjectMember(g.path, who.id, gitlab.WithContext(ctx))
	if isMissing(err) {
		return false, nil
	}
	return err == nil && member.AccessLevel >= gitlab.DeveloperPermissions && member.State == "active", err
}

func (g *gitlabDriver) tip(ctx context.Context, branch string) (string, error) {
	b, _, err := g.api.Branches.GetBranch(g.path, branch, gitlab.WithContext(ctx))
	if err != nil {
		return "", err
	}
	return cmp.Or(b.Commit, &gitlab.Commit{}).ID, nil
}

func gitlabPull(m *gitlab.BasicMergeRequest) pull {
	return pull{
		number: uint64(m.IID), url: m.WebURL, title: m.Title, body: m.Description,
		branch: m.SourceBranch, base: m.TargetBranch, commit: m.SHA,
		// One is locked while it is being merged, which can fail.
		open:          m.State == "opened" || m.State == "locked",
		mergesCleanly: m.DetailedMergeStatus == "mergeable", updated: *cmp.Or(m.UpdatedAt, &time.Time{}),
	}
}

func (g *gitlabDriver) list(
	ctx context.Context, options gitlab.ListProjectMergeRequestsOptions,
) ([]*gitlab.BasicMergeRequest, error) {
	return gitlabPages(func(page gitlab.ListOptions) ([]*gitlab.BasicMergeRequest, *gitlab.Response, error) {
		options.ListOptions = page
		return g.api.MergeRequests.ListProjectMergeRequests(g.path, &options, gitlab.WithContext(ctx))
	})
}

func (g *gitlabDriver) openPull(ctx context.Context, branch string) (*pull, error) {
	open, err := g.list(ctx, gitlab.ListProjectMergeRequestsOptions{State: new("opened"), SourceBranch: &branch})
	for _, m := range open {
		if m.SourceProjectID == m.TargetProjectID {
			return new(gitlabPull(m)), nil
		}
	}
	return nil, err
}

func (g *gitlabDriver) pull(ctx context.Context, number uint64) (pull, error) {
	m, _, err := g.api.MergeRequests.GetMergeRequest(g.path, int64(number), nil, gitlab.WithContext(ctx))
	if err != nil {
		return pull{}, err
	}
	return gitlabPull(&m.BasicMergeRequest), nil
}

func (g *gitlabDriver) recent(ctx context.Context, numbers []uint64) (map[uint64]pull, error) {
	found := map[uint64]pull{}
	for some := range slices.Chunk(numbers, pageSize/2) {
		var ids []int64
		for _, number := range some {
			ids = append(ids, int64(number))
		}
		// A list does not renew the merge status unless it is asked to.
		listed, err := g.list(ctx, gitlab.ListProjectMergeRequestsOptions{IIDs: &ids, WithMergeStatusRecheck: new(true)})
		if err != nil {
			return nil, err
		}
		for _, m := range listed {
			found[uint64(m.IID)] = gitlabPull(m)
		}
	}
	return found, nil
}

func (g *gitlabDriver) createPull(ctx context.Context, p Proposal) (pull, error) {
	m, _, err := g.api.MergeRequests.CreateMergeRequest(g.path, &gitlab.CreateMergeRequestOptions{
		SourceBranch: &p.Branch, TargetBranch: &p.Base, Title: &p.Title, Description: &p.Description,
	}, gitlab.WithContext(ctx))
	if err != nil {
		return pull{}, err
	}
	return gitlabPull(&m.BasicMergeRequest), nil
}

func (g *gitlabDriver) editPull(ctx context.Context, number uint64, title, body string) error {
	options := &gitlab.UpdateMergeRequestOptions{Title: &title, Description: &body}
	_, _, err := g.api.MergeRequests.UpdateMergeRequest(g.path, int64(number), options, gitlab.WithContext(ctx))
	return err
}

// checks includes those of a merge request's merged result, which are on a commit of their own.
func (g *gitlabDriver) checks(ctx context.Context, commit string, number uint64) ([]check, error) {
	own, err := g.statuses(ctx, commit)
	if err != nil || number == 0 {
		return own, err
	}
	merged, err := g.mergedResult(ctx, number, commit)
	if err != nil || merged == "" {
		return own, err
	}
	others, err := g.statuses(ctx, merged)
	return append(own, others...), err
}

func (g *gitlabDriver) statuses(ctx context.Context, commit string) ([]check, error) {
	statuses, err := gitlabPages(func(page gitlab.ListOptions) ([]*gitlab.CommitStatus, *gitlab.Response, error) {
		options := &gitlab.GetCommitStatusesOptions{ListOptions: page}
		return g.api.Commits.GetCommitStatuses(g.path, commit, options, gitlab.WithContext(ctx))
	})
	// A job that is only created may wait for ever, behind a manual one.
	outcomes := map[gitlab.BuildStateValue]outcome{
		gitlab.WaitingForResource: unfinished, gitlab.Preparing: unfinished, gitlab.Pending: unfinished,
		gitlab.Running: unfinished, gitlab.Failed: red,
	}
	var checks []check
	for _, s := range statuses {
		c := check{id: s.ID, name: s.Name, text: s.Description, isJob: true}
		if !s.AllowFailure {
			c.outcome = outcomes[gitlab.BuildStateValue(s.Status)]
		}
		checks = append(checks, c)
	}
	return latest(checks), err
}

// mergedResult returns the commit of the latest merged results pipeline, or "". It joins the target to the source.
func (g *gitlabDriver) mergedResult(ctx context.Context, number uint64, commit string) (string, error) {
	pipelines, _, err := g.api.MergeRequests.ListMergeRequestPipelines(g.path, int64(number), gitlab.WithContext(ctx))
	pipelines = slices.DeleteFunc(pipelines, func(p *gitlab.PipelineInfo) bool {
		return p.Ref != fmt.Sprintf("refs/merge-requests/%d/merge", number)
	})
	if len(pipelines) == 0 {
		if Refused(err) {
			return "", nil // The project has GitLab's own CI turned off.
		}
		return "", err
	}
	last := slices.MaxFunc(pipelines, func(a, b *gitlab.PipelineInfo) int { return cmp.Compare(a.ID, b.ID) })
	merged, _, err := g.api.Commits.GetCommit(g.path, last.SHA, nil, gitlab.WithContext(ctx))
	if isMissing(err) {
		return "", nil
	}
	if err != nil || !slices.Contains(merged.ParentIDs, commit) {
		return "", err
	}
	return last.SHA, nil
}

// log relies on a job's id being that of its status. Another service's status has no trace.
func (g *gitlabDriver) log(ctx context.Context, _ string, c check) (string, error) {
	trace, _, err := g.api.Jobs.GetTraceFile(g.path, c.id, gitlab.WithContext(forLog(ctx)))
	if err != nil {
		return "", err
	}
	log, err := io.ReadAll(trace)
	return string(log), err
}

func (g *gitlabDriver) hasLabel(ctx context.Context, label string) (bool, error) {
	labels, err := gitlabPages(func(page gitlab.ListOptions) ([]*gitlab.Label, *gitlab.Response, error) {
		return g.api.Labels.ListLabels(g.path, &gitlab.ListLabelsOptions{ListOptions: page, Search: &label},
			gitlab.WithContext(ctx))
	})
	return slices.ContainsFunc(labels, func(l *gitlab.Label) bool { return l.Name == label }), err
}

func (g *gitlabDriver) labelled(ctx context.Context, label string) ([]issue, error) {
	listed, err := gitlabPages(func(page gitlab.ListOptions) ([]*gitlab.Issue, *gitlab.Response, error) {
		options := &gitlab.ListProjectIssuesOptions{
			ListOptions: page, State: new("opened"), Labels: &gitlab.LabelOptions{label},
		}
		return g.api.Issues.ListProjectIssues(g.path, options, gitlab.WithContext(ctx))
	})
	var issues []issue
	for _, i := range listed {
		// The filter gives "None" and "Any" a meaning of their own.
		if slices.Contains(i.Labels, label) {
			updated := *cmp.Or(i.UpdatedAt, &time.Time{})
			issues = append(issues, issue{number: uint64(i.IID), title: i.Title, body: i.Description, updated: updated})
		}
	}
	return issues, err
}

func (g *gitlabDriver) history(ctx context.Context, i issue, label string) (history, error) {
	events, err := gitlabPages(func(page gitlab.ListOptions) ([]*gitlab.LabelEvent, *gitlab.Response, error) {
		options := &gitlab.ListLabelEventsOptions{ListOptions: page}
		return g.api.ResourceLabelEvents.ListIssueLabelEvents(g.path, int64(i.number), options, gitlab.WithContext(ctx))
	})
	if err != nil {
		return history{}, err
	}
	var past history
	for _, e := range events {
		if e.Action == "add" && e.Label.Name == label && e.CreatedAt != nil {
			past.labellings = append(past.labellings, act{by: person{name: e.User.Username, id: e.User.ID}, at: *e.CreatedAt})
		}
	}
	notes, err := g.notes(ctx, "issue", i.number)
	for _, n := range notes {
		// An edit that also ticks a box is noted only as that.
		if slices.Contains([]string{"title", "description", "task"}, n.SystemNoteMetadata.Action) {
			past.edits = append(past.edits, act{by: n.author(), at: n.CreatedAt})
		}
	}
	return past, err
}

func (g *gitlabDriver) comments(ctx context.Context, number uint64, onPull bool) ([]comment, error) {
	notes, err := gitlabPages(func(page gitlab.ListOptions) ([]*gitlab.Note, *gitlab.Response, error) {
		if onPull {
			options := &gitlab.ListMergeRequestNotesOptions{ListOptions: page}
			return g.api.Notes.ListMergeRequestNotes(g.path, int64(number), options, gitlab.WithContext(ctx))
		}
		options := &gitlab.ListIssueNotesOptions{ListOptions: page}
		return g.api.Notes.ListIssueNotes(g.path, int64(number), options, gitlab.WithContext(ctx))
	})
	var comments []comment
	for _, n := range notes {
		comments = append(comments, comment{author: person{name: n.Author.Username, id: n.Author.ID}, body: n.Body})
	}
	return comments, err
}

func (g *gitlabDriver) comment(ctx context.Context, number uint64, onPull bool, text string) (err error) {
	if onPull {
		options := &gitlab.CreateMergeRequestNoteOptions{Body: &text}
		_, _, err = g.api.Notes.CreateMergeRequestNote(g.path, int64(number), options, gitlab.WithContext(ctx))
	} else {
		options := &gitlab.CreateIssueNoteOptions{Body: &text}
		_, _, err = g.api.Notes.CreateIssueNote(g.path, int64(number), options, gitlab.WithContext(ctx))
	}
	return err
}
