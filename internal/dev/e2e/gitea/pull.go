package gitea

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/forges"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

type pull struct {
	Number             uint64
	Title, Body, State string
	Draft              bool
	Head, Base         struct{ Label, SHA string }
}

func (p pull) shown() forges.Pull {
	return forges.Pull{
		Number: p.Number, Title: p.Title, Body: p.Body, Branch: p.Head.Label, Base: p.Base.Label,
		Commit: p.Head.SHA, Draft: p.Draft, Open: p.State == "open",
	}
}

// Pulls returns the first fifty pull requests, open or not, oldest first.
func (r *Repo) Pulls() (pulls []forges.Pull) {
	r.t.Helper()
	var listed []pull
	r.Call(r.Owner, "GET", "/pulls?state=all&sort=oldest&limit=50", nil, &listed)
	for _, p := range listed {
		pulls = append(pulls, p.shown())
	}
	slices.SortFunc(pulls, func(a, b forges.Pull) int { return cmp.Compare(a.Number, b.Number) })
	return pulls
}

// Pull returns one.
func (r *Repo) Pull(number uint64) forges.Pull {
	r.t.Helper()
	var p pull
	r.Call(r.Owner, "GET", fmt.Sprintf("/pulls/%d", number), nil, &p)
	return p.shown()
}

// OpenPull opens a pull request for main. A fork's branch is written USER:BRANCH.
func (r *Repo) OpenPull(user, branch, title, body string) uint64 {
	r.t.Helper()
	var p pull
	r.Call(user, "POST", "/pulls", object{"head": branch, "base": "main", "title": title, "body": body}, &p)
	return p.Number
}

// OpenPullFromFork makes a fork with that branch, and opens a pull request from there.
func (r *Repo) OpenPullFromFork(user, branch string) uint64 {
	r.t.Helper()
	r.Fork(user).Commit(user, branch, map[string]string{"fork.txt": "Mine.\n"})
	return r.OpenPull(user, user+":"+branch, "From a fork", "")
}

// Ready ends a pull request's time as a draft.
func (r *Repo) Ready(user string, number uint64) {
	r.t.Helper()
	if p := r.Pull(number); p.Draft {
		r.Call(user, "PATCH", fmt.Sprintf("/pulls/%d", number), object{"title": strings.TrimPrefix(p.Title, "WIP: ")}, nil)
	}
}

// Review asks for changes, and returns the review's id.
func (r *Repo) Review(user string, number uint64, body string, lines ...forges.Line) int64 {
	r.t.Helper()
	comments := []object{}
	for _, line := range lines {
		comments = append(comments, object{"path": line.Path, "new_position": line.Line, "body": line.Body})
	}
	var review struct{ ID int64 }
	wanted := object{"event": "REQUEST_CHANGES", "body": body, "comments": comments}
	r.Call(user, "POST", fmt.Sprintf("/pulls/%d/reviews", number), wanted, &review)
	return review.ID
}

// Approve is a review that approves.
func (r *Repo) Approve(user string, number uint64) {
	r.t.Helper()
	r.Call(user, "POST", fmt.Sprintf("/pulls/%d/reviews", number), object{"event": "APPROVED"}, nil)
}

// Dismiss dismisses a review.
func (r *Repo) Dismiss(number uint64, review int64) {
	r.t.Helper()
	r.Call(r.Owner, "POST", fmt.Sprintf("/pulls/%d/reviews/%d/dismissals", number, review), object{"message": "No."}, nil)
}

// Merge makes a pull request ready, and merges it once Gitea has checked that it can.
func (r *Repo) Merge(user string, number uint64) {
	r.t.Helper()
	r.Ready(user, number)
	path := fmt.Sprintf("/repos/%s/pulls/%d/merge", r.path, number)
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(100 * time.Millisecond) {
		if err := r.server.Call(user, "POST", path, object{"Do": "merge"}, nil); err == nil || time.Now().After(deadline) {
			rig.Check(r.t, err)
			return
		}
	}
}
