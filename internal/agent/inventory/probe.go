package inventory

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/agent/environ"
)

// Probe asks each known tool on PATH for its version, all at once, in the
// environment that a laptop's runner or else a deployed one would give a task.
func Probe(ctx context.Context, laptop bool) ([]Tool, error) {
	env, err := environ.Policy{Inherit: laptop}.Apply(os.Environ())
	if err != nil {
		return nil, err
	}
	search := Search{Getenv: os.Getenv, Tasks: env}
	for _, name := range slices.Sorted(slices.Values(adapter.Known())) {
		search.Tools = append(search.Tools, Wanted{Name: name, Program: name, Ask: true})
	}
	found := New(search)
	found.Refresh(ctx, time.Now())
	return found.Tools(), nil
}
