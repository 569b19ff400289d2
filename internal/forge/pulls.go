package forge

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	maxReviewBytes  = 64 << 10
	maxReviews      = 10
	maxFailedChecks = 20
	// maxLogs is how many of a commit's red checks bring their log.
	maxLogs = 5
	// checkPace is the most that unfinished checks rest. Each change of theirs costs a call.
	checkPace = time.Minute
	// patience is how long a commit's first check, or the base's run of a red one, is waited for.
	patience = 15 * time.Minute
)

// watchedPull is what was last read of a pull request.
type watchedPull struct {
	reviews struct {
		found []*heddlev1.Review
		read  time.Time
		// updated is the pull request's time at the last two readings. It has whole seconds, so
		// only a second reading is sure to have all that happened in that one.
		updated [2]time.Time
	}
	checks watchedChecks
}

type watchedChecks struct {
	commit                    string
	found                     []*heddlev1.FailedCheck
	firstSeen, firstRed, read time.Time
	finished                  bool
	logs                      map[int64]string
}

func (l *look) atPulls(ctx context.Context, watches []*heddlev1.PullWatch) error {
	if len(watches) == 0 {
		return nil
	}
	var numbers []uint64
	for _, watch := range watches {
		numbers = append(numbers, watch.GetNumber())
	}
	recent, err := l.driver.recent(ctx, numbers)
	if err != nil {
		return l.note(ctx, "the pull requests", err)
	}
	for _, watch := range watches {
		p, known := recent[watch.GetNumber()]
		var err error
		if !known {
			p, err = pullOrGone(ctx, l.driver, watch.GetNumber())
		}
		if err == nil {
			err = l.atPull(ctx, watch, p)
		}
		if err := l.note(ctx, fmt.Sprintf("pull request %d", watch.GetNumber()), err); err != nil {
			return err
		}
	}
	return nil
}

func (l *look) atPull(ctx context.Context, watch *heddlev1.PullWatch, p pull) error {
	state := &heddlev1.PullState{Number: p.number, Closed: !p.open, Commit: p.commit, Base: p.base, Branch: p.branch}
	if !p.open {
		l.pulls.Remove(p.number)
		l.sighting.Pulls = append(l.sighting.Pulls, state)
		return nil
	}
	tip, err := once(l.tips, p.base, func() (string, error) { return l.driver.tip(ctx, p.base) })
	if err != nil {
		return err
	}
	state.BaseCommit, state.ConflictUnknown = tip, !p.mergesCleanly
	w, ok := l.pulls.Get(p.number)
	if !ok {
		w = &watchedPull{}
		l.pulls.Add(p.number, w)
	}
	if err := l.readReviews(ctx, w, p, watch.GetKnownReviews()); err != nil {
		return err
	}
	full := proto.CloneOf(state)
	for _, found := range w.reviews.found {
		if !slices.Contains(watch.GetKnownReviews(), found.Id) && len(full.Reviews) < maxReviews {
			full.Reviews = append(full.Reviews, found)
		}
	}
	// A token that cannot read checks still serves for reviews.
	if err := l.readChecks(ctx, &w.checks, watch, tip); err == nil {
		full.FailedChecks = w.checks.found
	} else if err := l.note(ctx, "the checks", err); err != nil {
		return err
	}
	if l.fits(full) {
		state = proto.CloneOf(full)
	}
	l.sighting.Pulls = append(l.sighting.Pulls, state)
	return nil
}

func (l *look) readReviews(ctx context.Context, w *watchedPull, p pull, known []string) error {
	last := &w.reviews
	settled := last.updated[0].Equal(p.updated) && last.updated[1].Equal(p.updated)
	if settled && !l.rested(last.read) {
		return nil
	}
	reviews, err := l.driver.reviews(ctx, p.number)
	if err != nil {
		return err
	}
	var found []*heddlev1.Review
	for i, r := range reviews {
		withdraws := func(later review) bool { return later.approves && later.author == r.author }
		if !r.asksForChanges || slices.Contains(known, r.id) || slices.ContainsFunc(reviews[i:], withdraws) {
			continue
		}
		request, err := l.request(ctx, r)
		if err != nil {
			return err
		}
		if request.GetBody() != "" || len(request.GetComments()) > 0 {
			found = append(found, request)
		}
	}
	last.found = found
	last.read = l.now
	last.updated = [2]time.Time{p.updated, last.updated[0]}
	return nil
}

// request returns what people with write access say in a review, or nil if its author is none of them.
func (l *look) request(ctx context.Context, r review) (*heddlev1.Review, error) {
	if may, err := l.mayWrite(ctx, r.author); err != nil || !may {
		return nil, err
	}
	comments, err := r.comments(ctx)
	if err != nil {
		return nil, err
	}
	request := &heddlev1.Review{Id: r.id, Author: r.author.name}
	room := maxReviewBytes
	for _, c := range comments {
		// Anybody's reply to a line comment can be a part of the review.
		may, err := l.mayWrite(ctx, c.author)
		if err != nil {
			return nil, err
		}
		body := strings.TrimSpace(c.body)
		if !may || body == "" || strings.HasPrefix(body, markStart) || room <= 0 {
			continue
		}
		body = cut(body, maxReviewBytes/4)
		room -= len(c.path) + len(body)
		if c.path == "" {
			request.Body = strings.TrimSpace(request.Body + "\n\n" + body)
		} else {
			request.Comments = append(request.Comments, &heddlev1.LineComment{Path: c.path, Line: c.line, Body: body})
		}
	}
	return request, nil
}

func (l *look) readChecks(ctx context.Context, w *watchedChecks, watch *heddlev1.PullWatch, baseTip string) error {
	commit := watch.GetCommit()
	if w.commit != commit {
		*w = watchedChecks{commit: commit, firstSeen: l.now, logs: map[int64]string{}}
	}
	if due := l.rested(w.read) || !w.finished && l.now.Sub(w.read) >= checkPace; commit == "" || !due {
		return nil
	}
	checks, err := l.driver.checks(ctx, commit, watch.GetNumber())
	if err != nil {
		return err
	}
	finished := !anyCheck(checks, unfinished, "") && (len(checks) > 0 || l.now.Sub(w.firstSeen) >= patience)
	var found []*heddlev1.FailedCheck
	if finished && anyCheck(checks, red, "") {
		if found, err = l.failures(ctx, w, checks, baseTip); err != nil {
			return err
		}
		finished = len(found) > 0
	}
	w.found = found
	w.finished = finished
	w.read = l.now
	return nil
}

// failures returns the red checks, or none while the base's own run may yet excuse one.
func (l *look) failures(ctx context.Context, w *watchedChecks, checks []check, baseTip string) ([]*heddlev1.FailedCheck, error) {
	onBase, err := once(l.baseChecks, baseTip, func() ([]check, error) { return l.driver.checks(ctx, baseTip, 0) })
	if err != nil {
		return nil, err
	}
	if w.firstRed.IsZero() {
		w.firstRed = l.now
	}
	checks = slices.DeleteFunc(checks, func(c check) bool { return c.outcome != red })
	undecided := func(c check) bool { return anyCheck(onBase, unfinished, plainName(c.name)) }
	if slices.ContainsFunc(checks, undecided) && l.now.Sub(w.firstRed) < patience {
		return nil, nil
	}
	var own, shared []*heddlev1.FailedCheck
	for _, c := range checks {
		failure := &heddlev1.FailedCheck{Name: cut(c.name, 256), Log: cut(c.text, maxLogBytes/4)}
		if anyCheck(onBase, red, plainName(c.name)) {
			failure.RedOnBase = true
			shared = append(shared, failure)
			continue
		}
		if c.isJob && len(own) < maxLogs {
			log, err := once(w.logs, c.id, func() (string, error) { return l.logOf(ctx, w.commit, c) })
			if _, limited := LimitedUntil(err); limited {
				return nil, err
			}
			if log != "" {
				failure.Log = log
			}
		}
		own = append(own, failure)
	}
	all := append(own, shared...)
	return all[:min(len(all), maxFailedChecks)], nil
}

// logOf is empty for a log that has expired, or that the token may not read.
func (l *look) logOf(ctx context.Context, commit string, c check) (string, error) {
	log, err := l.driver.log(ctx, commit, c)
	if Refused(err) {
		return "", nil
	}
	return lastLines(strings.ReplaceAll(log, l.site.token, "***")), err
}

// anyCheck looks among those of a plain name, or among all if that is empty.
func anyCheck(checks []check, o outcome, name string) bool {
	return slices.ContainsFunc(checks, func(c check) bool {
		return c.outcome == o && (name == "" || plainName(c.name) == name)
	})
}

// plainName drops the event that Gitea adds to a job's name, which differs on the base.
func plainName(name string) string {
	return strings.TrimSuffix(strings.TrimSuffix(name, " (pull_request)"), " (push)")
}
