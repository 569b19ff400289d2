package forges

import (
	"crypto/sha1"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Repo is a private repository. A method's first argument is the user who acts, if that matters.
// The methods are those of a real Gitea's, in package gitea.
type Repo struct {
	URL, Owner string

	server   *Server
	id       int64
	pushed   time.Time
	access   map[*user]Access
	branches map[string]string
	labels   []string
	// GitLab numbers issues and pull requests apart. Here they share a count, but not their calls.
	topics []*topic
	checks map[string][]*check
	merged []*mergedResult
}

// topic is an issue or a pull request.
type topic struct {
	number      uint64
	title, body string
	author      *user
	closed      bool
	updated     time.Time
	labels      []string
	events      []*event

	// source is nil for an issue.
	source               *Repo
	branch, base, commit string
	draft                bool
}

// event is what somebody did on a topic. Its kind is a word of GitLab's.
type event struct {
	id   int64
	kind string
	by   *user
	at   time.Time
	// text is a comment's, a review's, or a label's name.
	text string
	// A line comment has these.
	path   string
	line   int
	review int64
	// settled is a review that is dismissed, or a comment that is resolved.
	settled bool
}

type check struct {
	id         int64
	name, text string
	result     Result
	// isJob is set for one of the forge's own CI, whose text is its log.
	isJob bool
}

func (t *topic) isPull() bool { return t.source != nil }

func (t *topic) eventsOf(kinds ...string) []*event {
	return where(t.events, func(e *event) bool { return slices.Contains(kinds, e.kind) })
}

// Repo makes a repository with a branch main. On GitLab the name may have subgroups.
func (s *Server) Repo(owner, name string) *Repo {
	defer s.lock()()
	r := &Repo{
		URL: s.URL + "/" + owner + "/" + name + ".git", Owner: owner, server: s, id: s.nextID(),
		access: map[*user]Access{s.user(owner): Admin}, branches: map[string]string{}, checks: map[string][]*check{},
	}
	r.push("main")
	s.repos[owner+"/"+name] = r
	return r
}

func (r *Repo) mayPush(u *user) bool { return r.access[u] == Write || r.access[u] == Admin }

func (r *Repo) topic(number uint64) *topic {
	if number == 0 || number > uint64(len(r.topics)) {
		return nil
	}
	return r.topics[number-1]
}

func (r *Repo) open(t *topic) *topic {
	t.number, t.updated = uint64(len(r.topics)+1), r.server.tick()
	if t.isPull() {
		t.commit = t.source.branches[t.branch]
	}
	r.topics = append(r.topics, t)
	return t
}

func (r *Repo) record(t *topic, by *user, e event) *event {
	e.id, e.by, e.at = r.server.nextID(), by, r.server.tick()
	t.events, t.updated = append(t.events, &e), e.at
	return &e
}

// act is record for a test's own call.
func (r *Repo) act(user string, number uint64, e event, change func(*topic)) int64 {
	defer r.server.lock()()
	if change != nil {
		change(r.topic(number))
	}
	return r.record(r.topic(number), r.server.user(user), e).id
}

func (r *Repo) push(branch string) string {
	commit := fmt.Sprintf("%x", sha1.Sum(fmt.Append(nil, r.server.nextID())))
	r.branches[branch], r.pushed = commit, r.server.tick()
	for _, t := range r.topics {
		if t.source == r && t.branch == branch && !t.closed {
			t.commit, t.updated = commit, r.pushed
		}
	}
	return commit
}

// Grant gives a user access.
func (r *Repo) Grant(user string, access Access) {
	defer r.server.lock()()
	r.access[r.server.user(user)] = access
}

// Revoke takes it away.
func (r *Repo) Revoke(user string) {
	defer r.server.lock()()
	delete(r.access, r.server.user(user))
}

// Commit gives a branch a new tip. The files are not kept.
func (r *Repo) Commit(_, branch string, _ map[string]string) string {
	defer r.server.lock()()
	return r.push(branch)
}

// Tip returns a branch's commit.
func (r *Repo) Tip(branch string) string {
	defer r.server.lock()()
	return r.branches[branch]
}

// Issue opens one, and returns its number.
func (r *Repo) Issue(user, title, body string) uint64 {
	defer r.server.lock()()
	return r.open(&topic{title: title, body: body, author: r.server.user(user)}).number
}

// OpenPull opens a pull request for main.
func (r *Repo) OpenPull(user, branch, title, body string) uint64 {
	defer r.server.lock()()
	return r.open(&topic{title: title, body: body, author: r.server.user(user), source: r, branch: branch, base: "main"}).number
}

// OpenPullFromFork makes a fork with that branch, and opens a pull request from there.
func (r *Repo) OpenPullFromFork(user, branch string) uint64 {
	fork := r.server.Repo(user, "fork")
	fork.Commit(user, branch, nil)
	defer r.server.lock()()
	return r.open(&topic{title: "From a fork", author: r.server.user(user), source: fork, branch: branch, base: "main"}).number
}

// Label puts a label on an issue.
func (r *Repo) Label(user string, number uint64, name string) {
	r.act(user, number, event{kind: "add", text: name}, func(t *topic) {
		t.labels = append(t.labels, name)
		if !slices.Contains(r.labels, name) {
			r.labels = append(r.labels, name)
		}
	})
}

// Unlabel takes it off.
func (r *Repo) Unlabel(user string, number uint64, name string) {
	r.act(user, number, event{kind: "remove", text: name}, func(t *topic) {
		t.labels = slices.DeleteFunc(t.labels, func(label string) bool { return label == name })
	})
}

// Edit sets the "title" or the "body" of an issue or a pull request.
func (r *Repo) Edit(user string, number uint64, field, text string) {
	switch {
	case field == "title":
		r.act(user, number, event{kind: "title"}, func(t *topic) { t.title = text })
	case strings.Contains(text, "- [x]"):
		r.act(user, number, event{kind: "task"}, func(t *topic) { t.body = text })
	default:
		r.act(user, number, event{kind: "description"}, func(t *topic) { t.body = text })
	}
}

// Close closes an issue or a pull request.
func (r *Repo) Close(user string, number uint64) {
	r.act(user, number, event{kind: "closed"}, func(t *topic) { t.closed = true })
}

// Merge closes a pull request, and moves its base.
func (r *Repo) Merge(user string, number uint64) {
	r.act(user, number, event{kind: "merged"}, func(t *topic) {
		t.closed = true
		r.push(t.base)
	})
}

// Ready ends a pull request's time as a draft.
func (r *Repo) Ready(user string, number uint64) {
	r.act(user, number, event{kind: "title"}, func(t *topic) {
		t.draft = false
		t.title = strings.TrimPrefix(t.title, "Draft: ")
	})
}

// Comment adds one to an issue or a pull request.
func (r *Repo) Comment(user string, number uint64, text string) {
	r.act(user, number, event{kind: "comment", text: text}, nil)
}

// Comments returns those of an issue or a pull request, oldest first.
func (r *Repo) Comments(number uint64) (comments []Comment) {
	defer r.server.lock()()
	for _, e := range r.topic(number).eventsOf("comment") {
		comments = append(comments, Comment{Author: e.by.name, Body: e.text})
	}
	return comments
}

func (r *Repo) isDraft(t *topic) bool {
	return t.draft || !r.server.isGitHub && strings.HasPrefix(t.title, "Draft:")
}

// Pull returns a pull request.
func (r *Repo) Pull(number uint64) Pull {
	defer r.server.lock()()
	t := r.topic(number)
	return Pull{
		Number: number, Title: t.title, Body: t.body, Branch: t.branch, Base: t.base, Commit: t.commit,
		Draft: r.isDraft(t), Open: !t.closed,
	}
}

// Review asks for changes, and returns the review's id.
func (r *Repo) Review(user string, number uint64, body string, lines ...Line) int64 {
	defer r.server.lock()()
	t, by := r.topic(number), r.server.user(user)
	var parts []*event
	for _, line := range lines {
		parts = append(parts, r.record(t, by, event{kind: "line", text: line.Body, path: line.Path, line: line.Line}))
	}
	if body != "" && !r.server.isGitHub {
		r.record(t, by, event{kind: "comment", text: body})
	}
	review := r.record(t, by, event{kind: "requested_changes", text: body})
	for _, part := range parts {
		part.review = review.id
	}
	return review.id
}

// Reply adds a line comment to a review, which may be somebody else's.
func (r *Repo) Reply(user string, number uint64, review int64, line Line) {
	r.act(user, number, event{kind: "line", text: line.Body, path: line.Path, line: line.Line, review: review}, nil)
}

// Approve is a review that approves.
func (r *Repo) Approve(user string, number uint64) { r.act(user, number, event{kind: "approved"}, nil) }

// Dismiss dismisses a review. On GitLab, its author is asked to review again.
func (r *Repo) Dismiss(number uint64, review int64) {
	r.settle(number, func(e *event) bool { return e.id == review })
}

// Resolve resolves the threads on a file.
func (r *Repo) Resolve(number uint64, path string) {
	r.settle(number, func(e *event) bool { return e.path == path })
}

func (r *Repo) settle(number uint64, which func(*event) bool) {
	r.act(r.Owner, number, event{kind: "reviewer"}, func(t *topic) {
		for _, e := range where(t.events, which) {
			e.settled = true
		}
	})
}

// Status sets a check of a commit, as another service would.
func (r *Repo) Status(commit, name string, result Result, text string) {
	r.setCheck(commit, &check{name: name, result: result, text: text})
}

// Job sets a check of the forge's own CI.
func (r *Repo) Job(commit, name string, result Result, log string) {
	r.setCheck(commit, &check{name: name, result: result, text: log, isJob: true})
}

func (r *Repo) setCheck(commit string, c *check) {
	defer r.server.lock()()
	c.id = r.server.nextID()
	r.checks[commit] = append(where(r.checks[commit], func(old *check) bool { return old.name != c.name }), c)
}
