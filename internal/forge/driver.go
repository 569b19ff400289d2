package forge

import (
	"context"
	"fmt"
	"time"
)

// driver is one repository, in its forge's calls. It reports facts, and decides nothing.
type driver interface {
	self(ctx context.Context) (person, error)
	about(ctx context.Context) (about, error)
	// checkToken refuses a token that lacks a scope, or cannot read other people's permissions.
	checkToken(ctx context.Context, self person, about about) error
	// mayWrite is false for one whom the forge does not know.
	mayWrite(ctx context.Context, who person) (bool, error)
	tip(ctx context.Context, branch string) (string, error)

	// openPull returns the open pull request of a branch of this very repository, or nil.
	openPull(ctx context.Context, branch string) (*pull, error)
	pull(ctx context.Context, number uint64) (pull, error)
	// recent returns those of these pull requests that it can tell of without a call for each.
	// It is not called concurrently.
	recent(ctx context.Context, numbers []uint64) (map[uint64]pull, error)
	createPull(ctx context.Context, p Proposal) (pull, error)
	editPull(ctx context.Context, number uint64, title, body string) error

	// reviews returns those that were submitted, oldest first.
	reviews(ctx context.Context, number uint64) ([]review, error)
	// checks returns the latest result of each. number is that of the commit's pull request, or zero.
	checks(ctx context.Context, commit string, number uint64) ([]check, error)
	// log returns a check's log, or "" if the forge has none.
	log(ctx context.Context, commit string, c check) (string, error)

	hasLabel(ctx context.Context, label string) (bool, error)
	// labelled returns the open issues with a label, and no pull request.
	labelled(ctx context.Context, label string) ([]issue, error)
	history(ctx context.Context, i issue, label string) (history, error)
	comments(ctx context.Context, number uint64, onPull bool) ([]comment, error)
	comment(ctx context.Context, number uint64, onPull bool, text string) error
}

// person is zero if the forge does not say who it was.
type person struct {
	name string
	// id is set only where the forge's calls need it.
	id int64
}

type about struct {
	defaultBranch            string
	archived, mayPush, admin bool
}

type pull struct {
	number               uint64
	url, title, body     string
	branch, base, commit string
	open                 bool
	// mergesCleanly is the forge's word that there is no conflict. False says nothing.
	mergesCleanly bool
	updated       time.Time
}

type review struct {
	id     string
	author person
	// An approval withdraws its author's earlier requests.
	asksForChanges, approves bool
	// comments returns its text, apart from what is resolved. That may take a call.
	comments func(ctx context.Context) ([]comment, error)
}

type comment struct {
	author person
	body   string
	// path is empty unless the comment is on a file.
	path string
	line uint32
}

type outcome int

const (
	// harmless is green, skipped, cancelled or allowed to fail.
	harmless outcome = iota
	unfinished
	red
)

type check struct {
	id      int64
	name    string
	outcome outcome
	// text is what its status says.
	text string
	// isJob is false if the forge surely has no log of it.
	isJob bool
}

type issue struct {
	number      uint64
	title, body string
	author      person
	updated     time.Time
}

type act struct {
	by person
	at time.Time
}

// history is who has had a hand in an issue.
type history struct {
	labellings []act
	// edits are those of its title or its body.
	edits []act
	// untold is the last time at which its author may have edited it without the forge's telling.
	untold time.Time
}

const (
	pageSize = 100
	maxPages = 100
)

// allPages joins a list's pages. One returns its items and the next page's number, or zero.
func allPages[T any](one func(page int) ([]T, int, error)) ([]T, error) {
	var all []T
	page := 1
	for range maxPages {
		items, next, err := one(page)
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
		if page = next; page == 0 {
			return all, nil
		}
	}
	return nil, fmt.Errorf("a list has more than %d pages", maxPages)
}

// nextPage looks past a full last page. Its ETag stays the same when it gains a next one.
func nextPage(page, told, items int) int {
	if told == 0 && items == pageSize {
		return page + 1
	}
	return told
}

// latest keeps the newest check of each name, in the order in which the names came.
func latest(checks []check) []check {
	var kept []check
	places := map[string]int{}
	for _, c := range checks {
		if i, seen := places[c.name]; !seen {
			places[c.name] = len(kept)
			kept = append(kept, c)
		} else if c.id > kept[i].id {
			kept[i] = c
		}
	}
	return kept
}

// statusOutcome reads a commit status, whose states GitHub and Gitea share.
func statusOutcome(state string) outcome {
	return map[string]outcome{"pending": unfinished, "failure": red, "error": red}[state]
}
