// Package producers owns a runner's side of the roster: its copy, the keys that it
// has for it, and which endpoints it can reach.
package producers

import (
	"slices"
	"strings"
	"sync"

	"github.com/heddle-run/heddle/internal/agent/keys"
	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/base/mask"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Roster is safe for concurrent use.
type Roster struct {
	// Sole is set before use on a run's own runner. That one keeps serving through
	// an outage, since a run fails at once with nobody to serve it.
	Sole bool

	keys      keys.Dir
	reporting sync.Mutex

	mu        sync.Mutex
	producers []*heddlev1.Producer
	// unreachable has the base URLs that did not answer when they were last tried.
	unreachable map[string]bool
	doubted     []string
	// seen has every key that was ever read, since an attempt may outlast its key.
	seen    []string
	secrets mask.Secrets
}

// New returns an empty roster for a runner whose other secrets are given.
func New(saved keys.Dir, secrets mask.Secrets) *Roster {
	return &Roster{keys: saved, secrets: secrets}
}

// Set replaces the producers. From its return on, their keys are among Secrets.
func (r *Roster) Set(producers []*heddlev1.Producer) {
	r.mu.Lock()
	r.producers = producers
	r.mu.Unlock()
	r.Usable()
}

// Key returns a producer's key, which is empty if it needs none.
func (r *Roster) Key(p *heddlev1.Producer) (string, error) {
	key, err := r.keys.For(p, host.Name())
	r.mu.Lock()
	defer r.mu.Unlock()
	if key != "" && !slices.Contains(r.seen, key) {
		r.seen = append(r.seen, key)
		r.secrets = r.secrets.Named(mask.Secret{Name: p.GetKeyEnv(), Value: key})
	}
	return key, err
}

// Usable reads the keys again, and returns the producers that have theirs and
// are not known to be out of reach.
func (r *Roster) Usable() []*heddlev1.Producer {
	r.mu.Lock()
	producers, unreachable := slices.Clone(r.producers), r.unreachable
	r.mu.Unlock()
	return slices.DeleteFunc(producers, func(p *heddlev1.Producer) bool {
		_, err := r.Key(p)
		return err != nil || unreachable[p.GetBaseUrl()]
	})
}

// Secrets are all the values that must not leave this host.
func (r *Roster) Secrets() mask.Secrets {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.secrets
}

// IsKey reports whether a variable is named as a producer's key, or holds one.
func (r *Roster) IsKey(name, value string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.producers, func(p *heddlev1.Producer) bool { return p.GetKeyEnv() == name }) ||
		slices.ContainsFunc(r.seen, func(key string) bool {
			// A local server's key may be a mere word, which is part of a path too.
			return len(key) >= mask.MinLength && value == key || strings.Contains(value, key) && mask.Unmistakable(key)
		})
}
