package forges

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// StartGitHub returns a Server that ends with the test.
func StartGitHub(t testing.TB) *Server { return start(t, true, "", githubRoutes) }

type github struct{ *Repo }

func githubRoutes(s *Server) map[string]handler {
	routes := map[string]handler{
		"GET /api/v3/user": func(c *call) (int, any) { return http.StatusOK, githubUser(c.user) },
		"POST /api/graphql": func(c *call) (int, any) {
			r := s.repos[fmt.Sprint(c.variable("owner"), "/", c.variable("name"))]
			number, _ := c.variable("number").(float64)
			if r == nil || r.access[c.user] == "" || r.topic(uint64(number)) == nil {
				return http.StatusOK, object{
					"errors": []object{{"type": "NOT_FOUND", "message": "Could not resolve to an Issue"}},
				}
			}
			return graphQL(c, object{"repository": object{"issue": githubHistory(r.topic(uint64(number)))}})
		},
	}
	for pattern, handle := range map[string]func(github, *call) (int, any){
		"GET ":                                 github.about,
		"GET /collaborators/{user}/permission": github.permission,
		"GET /git/ref/heads/{branch...}":       github.ref,
		"GET /pulls":                           github.listPulls,
		"POST /pulls":                          github.createPull,
		"GET /pulls/{number}":                  github.getPull,
		"PATCH /pulls/{number}":                github.editPull,
		"GET /pulls/{number}/reviews":          github.listReviews,
		"GET /pulls/{number}/comments":         github.listLineComments,
		"GET /commits/{commit}/check-runs":     github.listCheckRuns,
		"GET /commits/{commit}/status":         github.combinedStatus,
		"GET /actions/jobs/{job}/logs":         github.redirectToLog,
		"GET /labels":                          github.listLabels,
		"GET /issues":                          github.listIssues,
		"GET /issues/{number}/comments":        github.listComments,
		"POST /issues/{number}/comments":       github.createComment,
	} {
		routes[strings.Replace(pattern, " ", " /api/v3/repos/{owner}/{name}", 1)] = func(c *call) (int, any) {
			r := s.repos[c.PathValue("owner")+"/"+c.PathValue("name")]
			if r == nil || r.access[c.user] == "" || strings.Contains(pattern, "{number}") && r.topic(c.number()) == nil ||
				strings.Contains(pattern, "/pulls/") && !r.topic(c.number()).isPull() {
				return notFound()
			}
			return handle(github{r}, c)
		}
	}
	return routes
}

func githubUser(u *user) object { return object{"id": u.id, "login": u.name} }

func invalid(why string) (int, any) {
	return http.StatusUnprocessableEntity, object{
		"message": "Validation Failed", "errors": []object{{"code": "custom", "message": why}},
	}
}

func (g github) about(c *call) (int, any) {
	may := object{"pull": true, "push": g.mayPush(c.user), "admin": g.access[c.user] == Admin}
	return http.StatusOK, object{"id": g.id, "default_branch": "main", "pushed_at": g.pushed, "permissions": may}
}

func (g github) permission(c *call) (int, any) {
	if !g.mayPush(c.user) {
		return http.StatusForbidden, message("Must have push access to view collaborator permission.")
	}
	u := g.server.users[c.PathValue("user")]
	if u == nil {
		return notFound()
	}
	role := cmp.Or(g.access[u], "none")
	return http.StatusOK, object{"permission": strings.Replace(string(role), "triage", "read", 1), "role_name": role}
}

func (g github) ref(c *call) (int, any) {
	commit, ok := g.branches[c.PathValue("branch")]
	if !ok {
		return notFound()
	}
	return http.StatusOK, object{"object": object{"type": "commit", "sha": commit}}
}

func githubState(t *topic) string { return map[bool]string{false: "open", true: "closed"}[t.closed] }

// pull holds its repositories whole, so any push changes its ETag.
func (g github) pull(t *topic) object {
	end := func(r *Repo, branch, commit string) object {
		return object{"ref": branch, "sha": commit, "repo": object{"id": r.id, "pushed_at": r.pushed}}
	}
	return object{
		"number": t.number, "title": t.title, "body": t.body, "draft": t.draft, "state": githubState(t),
		"html_url": fmt.Sprint(strings.TrimSuffix(g.URL, ".git"), "/pull/", t.number), "updated_at": t.updated,
		"head": end(t.source, t.branch, t.commit), "base": end(g.Repo, t.base, ""),
	}
}

func hasState(c *call, t *topic) bool {
	state := cmp.Or(c.URL.Query().Get("state"), "open")
	return state == "all" || state == githubState(t)
}

func (g github) listPulls(c *call) (int, any) {
	query := c.URL.Query()
	pulls := where(g.topics, func(t *topic) bool {
		// A head without its owner filters nothing.
		head := query.Get("head")
		return t.isPull() && hasState(c, t) && (!strings.Contains(head, ":") || head == t.source.Owner+":"+t.branch)
	})
	direction := "desc"
	if query.Get("sort") == "updated" {
		slices.SortStableFunc(pulls, func(a, b *topic) int { return a.updated.Compare(b.updated) })
		direction = "asc"
	}
	if cmp.Or(query.Get("direction"), direction) == "desc" {
		slices.Reverse(pulls)
	}
	return http.StatusOK, paged(g.server, c, pulls, g.pull)
}

func fitsGitHub(c *call) bool {
	return utf8.RuneCountInString(c.text("title")) <= 256 && utf8.RuneCountInString(c.text("body")) <= 65536
}

func (g github) createPull(c *call) (int, any) {
	t := &topic{
		title: c.text("title"), body: c.text("body"), author: c.user, draft: c.fields["draft"] == true,
		source: g.Repo, branch: c.text("head"), base: c.text("base"),
	}
	if t.title == "" || !fitsGitHub(c) || g.branches[t.branch] == "" || g.branches[t.base] == "" {
		return invalid("A field is invalid.")
	}
	if g.hasOpenLike(t) {
		return invalid("A pull request already exists for " + t.branch)
	}
	return http.StatusCreated, g.pull(g.open(t))
}

func (r *Repo) hasOpenLike(t *topic) bool {
	return slices.ContainsFunc(r.topics, func(old *topic) bool {
		return !old.closed && old.source == t.source && old.branch == t.branch && old.base == t.base
	})
}

func (g github) getPull(c *call) (int, any) {
	pull := g.pull(g.topic(c.number()))
	pull["mergeable"] = nil
	return http.StatusOK, pull
}

func (g github) editPull(c *call) (int, any) {
	if !fitsGitHub(c) {
		return invalid("A field is too long.")
	}
	t := g.topic(c.number())
	t.title, t.body = cmp.Or(c.text("title"), t.title), cmp.Or(c.text("body"), t.body)
	g.record(t, c.user, event{kind: "description"})
	return http.StatusOK, g.pull(t)
}

func (g github) listReviews(c *call) (int, any) {
	return http.StatusOK, paged(g.server, c, g.topic(c.number()).eventsOf("requested_changes", "approved"),
		func(e *event) object {
			state := map[string]string{"requested_changes": "CHANGES_REQUESTED", "approved": "APPROVED"}[e.kind]
			if e.settled {
				state = "DISMISSED"
			}
			return object{"id": e.id, "user": githubUser(e.by), "body": e.text, "state": state}
		})
}

func (g github) listLineComments(c *call) (int, any) {
	return http.StatusOK, paged(g.server, c, g.topic(c.number()).eventsOf("line"), func(e *event) object {
		return object{
			"id": e.id, "pull_request_review_id": e.review, "user": githubUser(e.by), "body": e.text,
			"path": e.path, "line": e.line, "original_line": e.line, "subject_type": "line",
		}
	})
}

func (g github) listCheckRuns(c *call) (int, any) {
	jobs := where(g.checks[c.PathValue("commit")], func(k *check) bool { return k.isJob })
	return http.StatusOK, object{"total_count": len(jobs), "check_runs": paged(g.server, c, jobs, func(k *check) object {
		run := object{"id": k.id, "name": k.name, "app": object{"slug": "github-actions"}, "status": "in_progress"}
		if k.result != Pending {
			run["status"], run["conclusion"] = "completed", k.result
		}
		return run
	})}
}

func (g github) combinedStatus(c *call) (int, any) {
	statuses := where(g.checks[c.PathValue("commit")], func(k *check) bool { return !k.isJob })
	return http.StatusOK, object{"total_count": len(statuses), "statuses": paged(g.server, c, statuses, func(k *check) object {
		return object{
			"id": k.id, "context": k.name, "state": k.result, "description": k.text, "target_url": g.server.store.URL + "/target",
		}
	})}
}

func (r *Repo) redirectToLog(c *call) (int, any) {
	for _, checks := range r.checks {
		for _, k := range checks {
			if k.isJob && fmt.Sprint(k.id) == c.PathValue("job") {
				r.server.logs["/"+c.PathValue("job")] = k.text
				c.header.Set("Location", r.server.store.URL+"/"+c.PathValue("job"))
				return http.StatusFound, nil
			}
		}
	}
	return notFound()
}

func (r *Repo) listLabels(c *call) (int, any) {
	return http.StatusOK, paged(r.server, c, r.labels, func(name string) object { return object{"name": name} })
}

// listIssues has pull requests too.
func (g github) listIssues(c *call) (int, any) {
	topics := where(g.topics, func(t *topic) bool {
		return hasState(c, t) && slices.Contains(t.labels, c.URL.Query().Get("labels"))
	})
	slices.Reverse(topics)
	return http.StatusOK, paged(g.server, c, topics, func(t *topic) object {
		issue := object{
			"number": t.number, "title": t.title, "body": t.body, "user": githubUser(t.author), "updated_at": t.updated,
		}
		if t.isPull() {
			issue["pull_request"] = object{"url": g.URL}
		}
		return issue
	})
}

func githubComment(e *event) object {
	return object{"id": e.id, "user": githubUser(e.by), "body": e.text}
}

func (g github) listComments(c *call) (int, any) {
	return http.StatusOK, paged(g.server, c, g.topic(c.number()).eventsOf("comment"), githubComment)
}

func (g github) createComment(c *call) (int, any) {
	if c.text("body") == "" || !fitsGitHub(c) {
		return invalid("The body is invalid.")
	}
	comment := g.record(g.topic(c.number()), c.user, event{kind: "comment", text: c.text("body")})
	return http.StatusCreated, githubComment(comment)
}

func githubHistory(t *topic) object {
	actor := func(u *user) object {
		if name, isApp := strings.CutSuffix(u.name, "[bot]"); isApp {
			return object{"__typename": "Bot", "login": name}
		}
		return object{"__typename": "User", "login": u.name}
	}
	edits := shown(t.eventsOf("description", "task"),
		func(e *event) object { return object{"editedAt": e.at, "editor": actor(e.by)} })
	slices.Reverse(edits)
	edits = edits[:min(len(edits), 100)]
	timeline := shown(t.eventsOf("add", "title"), func(e *event) object {
		if e.kind == "title" {
			return object{"__typename": "RenamedTitleEvent", "createdAt": e.at, "actor": actor(e.by)}
		}
		return object{"__typename": "LabeledEvent", "createdAt": e.at, "actor": actor(e.by), "label": object{"name": e.text}}
	})
	issue := object{
		"lastEditedAt": nil, "editor": nil,
		"userContentEdits": object{"totalCount": len(edits), "nodes": edits},
		"timelineItems":    object{"nodes": timeline[max(0, len(timeline)-100):]},
	}
	if len(edits) > 0 {
		issue["lastEditedAt"], issue["editor"] = edits[0]["editedAt"], edits[0]["editor"]
	}
	return issue
}
