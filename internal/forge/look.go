package forge

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/protobuf/proto"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	maxWatched  = 2000
	maxProblems = 20
	// A Sighting must fit a message. What does not waits for a later Look.
	maxSightingBytes = 2 << 20
)

// watcher remembers enough of a repository's last Looks to ask little at the next.
type watcher struct {
	driver driver
	site   *site

	// mu is held for a whole Look. GitHub asks for requests one at a time.
	mu       sync.Mutex
	pulls    *lru.Cache[uint64, *watchedPull]
	refusals *lru.Cache[labelledNumber, refusedIssue]
}

func newWatcher(d driver, s *site) *watcher {
	w := &watcher{driver: d, site: s}
	w.pulls, _ = lru.New[uint64, *watchedPull](maxWatched)
	w.refusals, _ = lru.New[labelledNumber, refusedIssue](maxWatched)
	return w
}

// look is one Look. It asks for each permission, tip and base's checks once.
type look struct {
	*watcher
	now        time.Time
	writers    map[person]bool
	tips       map[string]string
	baseChecks map[string][]check

	sighting *heddlev1.Sighting
	size     int
}

// Look returns a repository's news. It fails only if the forge itself cannot be asked; what else
// cannot be read is among the problems.
func (r *Repo) Look(ctx context.Context, asked *heddlev1.Look) (*heddlev1.Sighting, error) {
	r.watcher.mu.Lock()
	defer r.watcher.mu.Unlock()
	l := &look{
		watcher: r.watcher, now: r.site.now(), sighting: &heddlev1.Sighting{},
		writers: map[person]bool{}, tips: map[string]string{}, baseChecks: map[string][]check{},
	}
	if err := l.run(ctx, asked); err != nil {
		return nil, r.failed("look for news", err)
	}
	return l.sighting, nil
}

func (l *look) run(ctx context.Context, asked *heddlev1.Look) error {
	if err := l.atPulls(ctx, asked.GetPulls()); err != nil {
		return err
	}
	for _, watch := range asked.GetLabels() {
		err := l.atLabel(ctx, watch)
		if err := l.note(ctx, fmt.Sprintf("the issues with the label %q", watch.GetLabel()), err); err != nil {
			return err
		}
	}
	return nil
}

// note records what could not be read. It returns an error if the rest would fare no better.
func (l *look) note(ctx context.Context, what string, err error) error {
	if _, limited := LimitedUntil(err); err == nil || limited {
		return err
	}
	if len(l.sighting.Problems) == 0 {
		if _, err := l.driver.about(ctx); err != nil {
			return err
		}
	}
	problem := fmt.Sprintf("cannot read %s: %v", what, cause(err))
	if len(l.sighting.Problems) < maxProblems && !slices.Contains(l.sighting.Problems, problem) {
		l.sighting.Problems = append(l.sighting.Problems, problem)
	}
	return ctx.Err()
}

// fits reserves room in the Sighting.
func (l *look) fits(part proto.Message) bool {
	size := proto.Size(part)
	if l.size+size > maxSightingBytes {
		return false
	}
	l.size += size
	return true
}

func (l *look) mayWrite(ctx context.Context, who person) (bool, error) {
	if who.name == "" {
		return false, nil
	}
	return once(l.writers, who, func() (bool, error) { return l.driver.mayWrite(ctx, who) })
}

// once asks unless the answer is known.
func once[K comparable, V any](known map[K]V, key K, ask func() (V, error)) (V, error) {
	if value, ok := known[key]; ok {
		return value, nil
	}
	value, err := ask()
	if err == nil {
		known[key] = value
	}
	return value, err
}

// rested reports whether what was read at a time is due to be read again.
func (l *look) rested(since time.Time) bool { return l.now.Sub(since) >= l.site.kind.rest }
