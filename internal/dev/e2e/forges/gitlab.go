package forges

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

// StartGitLab returns a Server that ends with the test.
func StartGitLab(t testing.TB) *Server { return start(t, false, "/gitlab", gitlabRoutes) }

type gitlab struct{ *Repo }

func gitlabRoutes(s *Server) map[string]handler {
	routes := map[string]handler{
		"GET /api/v4/user": func(c *call) (int, any) { return http.StatusOK, gitlabUser(c.user) },
		"GET /api/v4/personal_access_tokens/self": func(c *call) (int, any) {
			return http.StatusOK, object{"scopes": c.scopes}
		},
		"POST /api/graphql": func(c *call) (int, any) {
			r := s.repos[fmt.Sprint(c.variable("path"))]
			if r == nil || r.access[c.user] == "" {
				return graphQL(c, object{"project": nil})
			}
			return graphQL(c, object{"project": gitlab{r}.graph(c)})
		},
	}
	for pattern, handle := range map[string]func(gitlab, *call) (int, any){
		"GET ":                                       gitlab.about,
		"GET /members/all/{number}":                  gitlab.member,
		"GET /repository/branches/{branch}":          gitlab.branch,
		"GET /repository/commits/{commit}/statuses":  gitlab.listStatuses,
		"GET /repository/commits/{commit}":           gitlab.getCommit,
		"GET /merge_requests/{number}/pipelines":     gitlab.listPipelines,
		"GET /jobs/{job}/trace":                      gitlab.redirectToLog,
		"GET /labels":                                gitlab.listLabels,
		"GET /merge_requests":                        gitlab.listPulls,
		"POST /merge_requests":                       gitlab.createPull,
		"GET /merge_requests/{number}":               gitlab.getPull,
		"PUT /merge_requests/{number}":               gitlab.editPull,
		"GET /merge_requests/{number}/reviewers":     gitlab.listReviewers,
		"GET /merge_requests/{number}/notes":         gitlab.listNotes,
		"POST /merge_requests/{number}/notes":        gitlab.createNote,
		"GET /issues":                                gitlab.listIssues,
		"GET /issues/{number}/resource_label_events": gitlab.listLabelEvents,
		"GET /issues/{number}/notes":                 gitlab.listNotes,
		"POST /issues/{number}/notes":                gitlab.createNote,
	} {
		routes[strings.Replace(pattern, " ", " /api/v4/projects/{path}", 1)] = func(c *call) (int, any) {
			r := s.repos[c.PathValue("path")]
			if r == nil || r.access[c.user] == "" {
				return notFound()
			}
			if t := r.topic(c.number()); strings.Contains(pattern, "/issues/") && (t == nil || t.isPull()) ||
				strings.Contains(pattern, "/merge_requests/") && (t == nil || !t.isPull()) {
				return notFound()
			}
			return handle(gitlab{r}, c)
		}
	}
	return routes
}

func gitlabUser(u *user) object { return object{"id": u.id, "username": u.name, "state": "active"} }

func (g gitlab) about(*call) (int, any) {
	return http.StatusOK, object{"id": g.id, "default_branch": "main"}
}

func (g gitlab) member(c *call) (int, any) {
	for u, access := range g.access {
		if uint64(u.id) == c.number() {
			member := gitlabUser(u)
			member["access_level"] = map[Access]int{Read: 10, Triage: 20, Write: 30, Admin: 40}[access]
			return http.StatusOK, member
		}
	}
	return notFound()
}

func (g gitlab) branch(c *call) (int, any) {
	commit, ok := g.branches[c.PathValue("branch")]
	if !ok {
		return notFound()
	}
	return http.StatusOK, object{"commit": object{"id": commit}}
}

func (g gitlab) listStatuses(c *call) (int, any) {
	return http.StatusOK, paged(g.server, c, g.checks[c.PathValue("commit")], func(k *check) object {
		status := object{
			"id": k.id, "name": k.name,
			"status":     map[Result]string{Pending: "running", Green: "success", Red: "failed"}[k.result],
			"target_url": g.server.store.URL + "/target", "allow_failure": strings.HasPrefix(k.name, "optional"),
		}
		if !k.isJob {
			status["description"] = k.text
		}
		return status
	})
}

// mergedResult is a pipeline on a commit that joins a merge request's target to its source.
type mergedResult struct {
	id      int64
	number  uint64
	commit  string
	parents []string
}

// MergedResult starts such a pipeline on GitLab, and returns its commit.
func (r *Repo) MergedResult(number uint64) string {
	defer r.server.lock()()
	t, id := r.topic(number), r.server.nextID()
	m := &mergedResult{id: id, number: number, commit: fmt.Sprintf("%040x", id), parents: []string{r.branches[t.base], t.commit}}
	r.merged = append(r.merged, m)
	return m.commit
}

func (g gitlab) listPipelines(c *call) (int, any) {
	own := where(g.merged, func(m *mergedResult) bool { return m.number == c.number() })
	slices.Reverse(own)
	return http.StatusOK, paged(g.server, c, own, func(m *mergedResult) object {
		return object{"id": m.id, "sha": m.commit, "ref": fmt.Sprintf("refs/merge-requests/%d/merge", m.number)}
	})
}

func (g gitlab) getCommit(c *call) (int, any) {
	for _, m := range g.merged {
		if m.commit == c.PathValue("commit") {
			return http.StatusOK, object{"id": m.commit, "parent_ids": m.parents}
		}
	}
	return notFound()
}

func gitlabState(t *topic) string {
	if len(t.eventsOf("merged")) > 0 {
		return "merged"
	}
	return map[bool]string{false: "opened", true: "closed"}[t.closed]
}

// matches applies the filters of a list.
func matches(c *call, t *topic) bool {
	query := c.URL.Query()
	is := func(name, value string) bool { return !query.Has(name) || query.Get(name) == value }
	return is("state", gitlabState(t)) && is("source_branch", t.branch) &&
		(!query.Has("labels") || slices.Contains(t.labels, query.Get("labels"))) &&
		(!query.Has("iids[]") || slices.Contains(query["iids[]"], fmt.Sprint(t.number)))
}

func (g gitlab) pull(t *topic) object {
	return object{
		"id": t.number + 1000, "iid": t.number, "title": t.title, "description": t.body, "state": gitlabState(t),
		"draft": g.isDraft(t), "sha": t.commit, "updated_at": t.updated, "detailed_merge_status": "checking",
		"web_url":       fmt.Sprint(strings.TrimSuffix(g.URL, ".git"), "/-/merge_requests/", t.number),
		"source_branch": t.branch, "target_branch": t.base, "source_project_id": t.source.id, "target_project_id": g.id,
	}
}

func (g gitlab) list(c *call, pulls bool, show func(*topic) object) (int, any) {
	topics := where(g.topics, func(t *topic) bool { return t.isPull() == pulls && matches(c, t) })
	slices.Reverse(topics)
	return http.StatusOK, paged(g.server, c, topics, show)
}

func (g gitlab) listPulls(c *call) (int, any) { return g.list(c, true, g.pull) }

func (g gitlab) listIssues(c *call) (int, any) {
	return g.list(c, false, func(t *topic) object {
		return object{
			"id": t.number + 1000, "iid": t.number, "title": t.title, "description": t.body, "labels": t.labels,
			"author": gitlabUser(t.author), "updated_at": t.updated,
		}
	})
}

var quickAction = regexp.MustCompile(`(?m)^/(close|merge)$`)

// obey carries out the quick actions of a text, and returns the rest.
func obey(t *topic, text string) string {
	text = strings.TrimSpace(strings.ReplaceAll(text, "\r", ""))
	t.closed = t.closed || quickAction.MatchString(text)
	return quickAction.ReplaceAllString(text, "")
}

func fitsGitLab(c *call) bool { return utf8.RuneCountInString(c.text("title")) <= 255 }

func (g gitlab) createPull(c *call) (int, any) {
	t := &topic{
		title: c.text("title"), author: c.user, source: g.Repo, branch: c.text("source_branch"), base: c.text("target_branch"),
	}
	switch {
	case !g.mayPush(c.user):
		return http.StatusForbidden, message("403 Forbidden")
	case t.title == "" || !fitsGitLab(c) || g.branches[t.branch] == "" || g.branches[t.base] == "":
		return http.StatusBadRequest, object{"message": object{"base": []string{"is invalid"}}}
	case g.hasOpenLike(t):
		return http.StatusConflict, object{
			"message": []string{"Another open merge request already exists for this source branch"},
		}
	}
	t.body = obey(t, c.text("description"))
	return http.StatusCreated, g.pull(g.open(t))
}

func (g gitlab) getPull(c *call) (int, any) { return http.StatusOK, g.pull(g.topic(c.number())) }

func (g gitlab) editPull(c *call) (int, any) {
	if !fitsGitLab(c) {
		return http.StatusBadRequest, object{"message": object{"title": []string{"is too long"}}}
	}
	t := g.topic(c.number())
	t.title, t.body = cmp.Or(c.text("title"), t.title), cmp.Or(obey(t, c.text("description")), t.body)
	g.record(t, c.user, event{kind: "description"})
	return http.StatusOK, g.pull(t)
}

func (g gitlab) listReviewers(c *call) (int, any) {
	reviews := g.topic(c.number()).eventsOf("requested_changes", "approved")
	last := where(reviews, func(e *event) bool {
		return !slices.ContainsFunc(reviews, func(later *event) bool { return later.by == e.by && later.id > e.id })
	})
	return http.StatusOK, paged(g.server, c, last, func(e *event) object {
		return object{"user": gitlabUser(e.by), "state": map[bool]string{false: e.kind, true: "unreviewed"}[e.settled]}
	})
}

func gitlabNote(e *event) object {
	return object{"id": e.id, "author": gitlabUser(e.by), "body": e.text}
}

func (g gitlab) listNotes(c *call) (int, any) {
	notes := g.topic(c.number()).eventsOf("comment", "line")
	slices.Reverse(notes)
	return http.StatusOK, paged(g.server, c, notes, gitlabNote)
}

func (g gitlab) createNote(c *call) (int, any) {
	t := g.topic(c.number())
	return http.StatusCreated, gitlabNote(g.record(t, c.user, event{kind: "comment", text: obey(t, c.text("body"))}))
}

func (g gitlab) listLabelEvents(c *call) (int, any) {
	return http.StatusOK, paged(g.server, c, g.topic(c.number()).eventsOf("add", "remove"), func(e *event) object {
		return object{
			"id": e.id, "action": e.kind, "created_at": e.at, "user": gitlabUser(e.by), "label": object{"name": e.text},
		}
	})
}

// graph is the project in GraphQL.
func (g gitlab) graph(c *call) object {
	iid, _ := c.variable("iid").(string)
	number, _ := strconv.ParseUint(iid, 10, 64)
	project := object{"issue": nil, "mergeRequest": nil}
	t := g.topic(number)
	if t == nil {
		return project
	}
	notes := where(t.events, func(e *event) bool { return e.kind != "add" && e.kind != "remove" })
	from, _ := strconv.Atoi(fmt.Sprint(c.variable("after")))
	to := min(from+100, len(notes))
	nodes := shown(notes[from:to], func(e *event) object {
		isSystem := e.kind != "comment" && e.kind != "line"
		note := object{
			"id": fmt.Sprint("gid://gitlab/Note/", e.id), "body": e.text, "createdAt": e.at,
			"system": isSystem, "internal": false, "resolved": e.settled && !isSystem,
			"position": nil, "systemNoteMetadata": nil,
			"author": object{"id": fmt.Sprint("gid://gitlab/User/", e.by.id), "username": e.by.name},
		}
		if isSystem {
			note["body"], note["systemNoteMetadata"] = "did something", object{"action": e.kind}
		} else if e.path != "" {
			note["position"] = object{"filePath": e.path, "newLine": e.line, "oldLine": nil}
		}
		return note
	})
	info := object{"hasNextPage": to < len(notes), "endCursor": strconv.Itoa(to)}
	project[map[bool]string{false: "issue", true: "mergeRequest"}[t.isPull()]] = object{
		"notes": object{"nodes": nodes, "pageInfo": info},
	}
	return project
}
