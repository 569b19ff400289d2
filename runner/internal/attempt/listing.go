package attempt

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/internal/agent/supervise"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// listingLife spares the tasks of a wide plan seconds each, and soon shows a change of config.
	listingLife     = time.Minute
	listingPatience = 2 * time.Minute
	maxListing      = 1 << 20
)

// listings keeps the tools' recent lists of their models.
type listings struct {
	mu     sync.Mutex
	recent map[string]*listing
}

type listing struct {
	// turn is held by the attempt that reads or renews models.
	turn   turn
	models []string
	// expires belongs to the listings' lock.
	expires time.Time
}

// get calls list unless it has a recent answer. Attempts that ask at once share one call.
func (l *listings) get(ctx context.Context, key string, list func() ([]string, error)) ([]string, error) {
	entry := l.entry(key)
	if err := entry.turn.take(ctx); err != nil {
		return nil, err
	}
	defer entry.turn.give()
	if entry.models == nil {
		models, err := list()
		if err != nil {
			return nil, err
		}
		entry.models = models
		l.mu.Lock()
		entry.expires = time.Now().Add(listingLife)
		l.mu.Unlock()
	}
	return entry.models, nil
}

func (l *listings) entry(key string) *listing {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	for key, entry := range l.recent {
		if now.After(entry.expires) {
			delete(l.recent, key)
		}
	}
	if l.recent == nil {
		l.recent = map[string]*listing{}
	}
	if l.recent[key] == nil {
		l.recent[key] = &listing{turn: make(turn, 1), expires: now.Add(listingPatience)}
	}
	return l.recent[key]
}

// listModels asks the tool in the task's folder, since a project may declare
// models too. So may the task's variables.
func (a *attempt) listModels(ctx context.Context, traits adapter.Traits) ([]string, error) {
	key := fmt.Sprintf("%q %q %q", a.task.GetTool(), a.lease.GetRun(), a.task.GetEnv())
	return a.host.listings.get(ctx, key, func() ([]string, error) {
		temp, err := a.newScratch()
		if err != nil {
			return nil, err
		}
		ctx, cancel := context.WithTimeoutCause(ctx, listingPatience, fmt.Errorf("no answer in %s", listingPatience))
		defer cancel()
		defer adapter.Tidy(a.task.GetTool(), a.dir)()
		var stdout, stderr strings.Builder
		keep := func(b *strings.Builder) writerFunc {
			return func(p []byte) { b.Write(p[:min(len(p), maxListing-b.Len())]) }
		}
		command, err := a.toolCommand(traits.Listing)
		if err != nil {
			return nil, err
		}
		e, err := a.launch(ctx, supervise.Command{
			Path: command[0], Args: command,
			Env:    environ.Merge(a.environment(), traits.ListingEnv, []string{"TMPDIR=" + temp}),
			Stdout: keep(&stdout), Stderr: keep(&stderr),
		})
		switch {
		case err != nil:
			return nil, a.cannotStart(err)
		case e.cause != nil:
			return nil, e.cause
		case !e.succeeded():
			reason := fmt.Sprintf("`%s %s` failed: %s", a.task.GetTool(), strings.Join(traits.Listing, " "), e)
			said := a.host.Roster.Secrets().Hide(stderr.String())
			if strings.Contains(said, a.dir) { // The project's own config is at fault, on any runner.
				return nil, faultf(heddlev1.FailureKind_FAILURE_KIND_AGENT, "%s", withExcerpt(reason, said))
			}
			return nil, faultf(heddlev1.FailureKind_FAILURE_KIND_TOOL, "%s", withExcerpt(reason, said))
		case stdout.Len() == maxListing:
			return nil, fmt.Errorf("it is longer than the limit of %d MiB", maxListing>>20)
		}
		return strings.Fields(ansi.Strip(stdout.String())), nil
	})
}
