package agent

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/logs"
)

const (
	// listingLife spares the tasks of a wide plan seconds each, and soon shows a change of config.
	listingLife     = time.Minute
	listingPatience = 2 * time.Minute
	maxListingBytes = 1 << 20
	maxListings     = 64
)

// lister asks a tool for its models.
type lister func(context.Context) ([]string, error)

// Listings keeps the tools' recent lists of their models. It is safe for concurrent use.
type Listings struct{ recent *lru.Cache[string, *listing] }

type listing struct {
	// lock is held by the attempt that reads or renews the rest. Attempts do not share
	// one call's failure, which may be only that its own attempt was stopped.
	lock    *semaphore.Weighted
	models  []string
	expires time.Time
}

// NewListings returns an empty cache.
func NewListings() *Listings {
	recent, _ := lru.New[string, *listing](maxListings) // It refuses only a size below one.
	return &Listings{recent}
}

// get calls list unless it has a recent answer. Attempts that ask at once wait for the first.
func (l *Listings) get(ctx context.Context, key string, list lister) ([]string, error) {
	entry := &listing{lock: semaphore.NewWeighted(1)}
	if known, found, _ := l.recent.PeekOrAdd(key, entry); found {
		entry = known
	}
	if entry.lock.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	defer entry.lock.Release(1)
	if time.Now().Before(entry.expires) {
		return entry.models, nil
	}
	models, err := list(ctx)
	if err != nil {
		return nil, err
	}
	entry.models = models
	entry.expires = time.Now().Add(listingLife)
	return models, nil
}

func (a *Agent) lister(paths launch.Paths) lister {
	return func(ctx context.Context) ([]string, error) { return a.listModels(ctx, paths) }
}

// listModels asks the tool in the task's folder.
func (a *Agent) listModels(ctx context.Context, paths launch.Paths) (_ []string, err error) {
	tool, launcher := a.Tool, a.Launcher
	if paths.Temp, err = launcher.Temp.New(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, listingPatience, fmt.Errorf("no answer in %s", listingPatience))
	defer cancel()
	keys := a.newKeyring()
	defer keys.close()
	request := a.place(paths, keys)
	prepared, err := adapter.PrepareListing(tool.Adapter(), request)
	if err != nil {
		return nil, asFault(err)
	}
	defer prepared.Tidy()

	traits := adapter.TraitsOf(tool.Adapter())
	command, err := tool.command(paths, traits.Listing)
	if err != nil {
		return nil, err
	}
	stdout, stderr := &logs.Head{Limit: maxListingBytes}, &logs.Head{Limit: maxListingBytes}
	command.Env = environ.Merge(request.Env, prepared.Env)
	command.ReadOnly = request.ReadOnly
	keys.equip(&command, prepared.Access)
	command.Stdout = stdout
	command.Stderr = stderr
	ending, err := launcher.Run(ctx, command)
	switch {
	case err != nil:
		return nil, tool.cannotStart(err)
	case ending.Cause != nil:
		return nil, ending.Cause
	case !ending.Succeeded():
		reason := fmt.Sprintf("`%s %s` failed: %s", tool.Name, strings.Join(traits.Listing, " "), ending)
		said := a.Launcher.Logs.Secrets().Hide(stderr.String())
		if strings.Contains(said, paths.Inside(paths.Dir)) { // The project's own config is at fault, on any runner.
			return nil, fault.WithExcerpt(fault.Agent, reason, said)
		}
		return nil, fault.WithExcerpt(fault.Tool, reason, said)
	case stdout.Cut:
		return nil, fmt.Errorf("it is longer than the limit of %d MiB", maxListingBytes>>20)
	}
	return strings.Fields(ansi.Strip(stdout.String())), nil
}
