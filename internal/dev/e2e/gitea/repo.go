package gitea

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/forges"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// Repo is a private repository. A method's first argument is the user who acts, if that matters.
type Repo struct {
	// URL is what git clones, without a login.
	URL   string
	Owner string

	t      testing.TB
	server *Server
	path   string
}

// Repo makes a repository whose branch main has a README.md.
func (s *Server) Repo(t testing.TB, owner, name string) *Repo {
	t.Helper()
	wanted := object{"name": name, "private": true, "auto_init": true, "readme": "Default"}
	rig.Check(t, s.Call(owner, "POST", "/user/repos", wanted, nil))
	return s.existing(t, owner, name)
}

func (s *Server) existing(t testing.TB, owner, name string) *Repo {
	return &Repo{URL: s.URL + "/" + owner + "/" + name + ".git", Owner: owner, t: t, server: s, path: owner + "/" + name}
}

// Call is Server.Call for a path below the repository's own, and fails the test on an error.
func (r *Repo) Call(user, method, path string, body, answer any) {
	r.t.Helper()
	rig.Check(r.t, r.server.Call(user, method, "/repos/"+r.path+path, body, answer))
}

// URLFor is URL with a user's login, for the test's own git.
func (r *Repo) URLFor(user string) string {
	return strings.Replace(r.URL, "://", "://"+user+":"+r.server.Token(user)+"@", 1)
}

// Grant makes a user a collaborator. Only Admin may read other people's permissions.
func (r *Repo) Grant(user string, access forges.Access) {
	r.t.Helper()
	r.server.Token(user)
	r.Call(r.Owner, "PUT", "/collaborators/"+user, object{"permission": access}, nil)
}

// Revoke takes a collaborator's access away.
func (r *Repo) Revoke(user string) {
	r.t.Helper()
	r.Call(r.Owner, "DELETE", "/collaborators/"+user, nil, nil)
}

// Fork returns a user's own copy.
func (r *Repo) Fork(user string) *Repo {
	r.t.Helper()
	var fork struct{ Name string }
	r.Call(user, "POST", "/forks", object{}, &fork)
	return r.server.existing(r.t, user, fork.Name)
}

// Tip returns a branch's commit, or "" if there is no such branch.
func (r *Repo) Tip(branch string) string {
	var refs []struct {
		Ref    string
		Object struct{ SHA string }
	}
	_ = r.server.Call(r.Owner, "GET", "/repos/"+r.path+"/git/refs/heads/"+branch, nil, &refs) // None is an error.
	for _, ref := range refs {
		if ref.Ref == "refs/heads/"+branch {
			return ref.Object.SHA
		}
	}
	return ""
}

// Commit writes files, by path, and returns the new tip. A new branch starts from main.
func (r *Repo) Commit(user, branch string, files map[string]string) string {
	r.t.Helper()
	wanted := object{"branch": branch, "message": "A change by " + user}
	if r.Tip(branch) == "" {
		wanted["branch"], wanted["new_branch"] = "main", branch
	}
	var changes []object
	for path, text := range files {
		content := base64.StdEncoding.EncodeToString([]byte(text))
		changes = append(changes, object{"operation": "upload", "path": path, "content": content})
	}
	wanted["files"] = changes
	var made struct{ Commit struct{ SHA string } }
	r.Call(user, "POST", "/contents", wanted, &made)
	return made.Commit.SHA
}

// Read returns a file's text at a branch or a commit.
func (r *Repo) Read(ref, path string) (text string) {
	r.t.Helper()
	r.Call(r.Owner, "GET", "/raw/"+path+"?ref="+url.QueryEscape(ref), nil, &text)
	return text
}

// Issue opens one, and returns its number.
func (r *Repo) Issue(user, title, body string) uint64 {
	r.t.Helper()
	var issue struct{ Number uint64 }
	r.Call(user, "POST", "/issues", object{"title": title, "body": body}, &issue)
	return issue.Number
}

// DefineLabel makes a label unless it exists, and returns its id.
func (r *Repo) DefineLabel(name string) int64 {
	r.t.Helper()
	type label struct {
		ID   int64
		Name string
	}
	var labels []label
	r.Call(r.Owner, "GET", "/labels", nil, &labels)
	if i := slices.IndexFunc(labels, func(l label) bool { return l.Name == name }); i >= 0 {
		return labels[i].ID
	}
	var made label
	r.Call(r.Owner, "POST", "/labels", object{"name": name, "color": "#336699"}, &made)
	return made.ID
}

// Label puts a label on an issue.
func (r *Repo) Label(user string, number uint64, name string) {
	r.t.Helper()
	r.Call(user, "POST", fmt.Sprintf("/issues/%d/labels", number), object{"labels": []int64{r.DefineLabel(name)}}, nil)
}

// Unlabel takes it off.
func (r *Repo) Unlabel(user string, number uint64, name string) {
	r.t.Helper()
	r.Call(user, "DELETE", fmt.Sprintf("/issues/%d/labels/%d", number, r.DefineLabel(name)), nil, nil)
}

// Edit sets the "title" or the "body" of an issue or a pull request. Gitea's times are whole
// seconds, so the edit gets one to itself.
func (r *Repo) Edit(user string, number uint64, field, text string) {
	r.t.Helper()
	nextSecond := func() { time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second))) }
	nextSecond()
	r.Call(user, "PATCH", fmt.Sprintf("/issues/%d", number), object{field: text}, nil)
	nextSecond()
}

// Close closes an issue or a pull request.
func (r *Repo) Close(user string, number uint64) {
	r.t.Helper()
	r.Call(user, "PATCH", fmt.Sprintf("/issues/%d", number), object{"state": "closed"}, nil)
}

// Comment adds one to an issue or a pull request.
func (r *Repo) Comment(user string, number uint64, text string) {
	r.t.Helper()
	r.Call(user, "POST", fmt.Sprintf("/issues/%d/comments", number), object{"body": text}, nil)
}

// Comments returns those of an issue or a pull request, oldest first.
func (r *Repo) Comments(number uint64) (comments []forges.Comment) {
	r.t.Helper()
	var listed []struct {
		User struct{ Login string }
		Body string
	}
	r.Call(r.Owner, "GET", fmt.Sprintf("/issues/%d/comments", number), nil, &listed)
	for _, comment := range listed {
		comments = append(comments, forges.Comment{Author: comment.User.Login, Body: comment.Body})
	}
	return comments
}

// Status sets a check of a commit.
func (r *Repo) Status(commit, name string, result forges.Result, text string) {
	r.t.Helper()
	r.Call(r.Owner, "POST", "/statuses/"+commit, object{"context": name, "state": result, "description": text}, nil)
}
