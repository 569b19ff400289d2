package api

import (
	"sync"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// head is a running run's tree, derived from the store and safe to forget.
type head struct {
	mu     sync.Mutex
	tree   *manifest.Manifest
	number uint32
	// blobs are all that belong to the run, and so all that its runners may read.
	blobs map[digest.Digest]bool
	// checkpoints are the changesets of failed attempts that blobs includes.
	checkpoints map[string]bool
}

// withHead calls use with the latest head of the lease's run. For the paths in
// the lease's scope, that is the same as the head it started from.
func (a *API) withHead(lease ledger.LiveLease, use func(*head) error) error {
	h, cached := a.heads.Get(lease.Run)
	if !cached {
		h = &head{}
		if earlier, raced, _ := a.heads.PeekOrAdd(lease.Run, h); raced {
			h = earlier
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := a.advance(h, lease); err != nil {
		return err
	}
	return use(h)
}

func (a *API) advance(h *head, lease ledger.LiveLease) error {
	if h.tree == nil {
		tree, others, err := loadSnapshot(a.blobs, lease.Snapshot)
		if err != nil {
			return err
		}
		h.tree, h.blobs, h.checkpoints = tree, map[digest.Digest]bool{digest.Empty: true}, map[string]bool{}
		for _, d := range append(others, tree.Trees()...) {
			h.blobs[d] = true
		}
		for _, file := range tree.All() {
			h.blobs[file.Digest] = true
		}
	}
	landings, err := read(a, func(r store.Reader) ([]*heddlev1.Landing, error) {
		return r.Landings(lease.RunNumber, h.number, store.All)
	})
	if err != nil {
		return err
	}
	for _, landing := range landings {
		changes, err := a.admitChangeset(h, landing.GetChangesetSha256())
		if err != nil {
			return err
		}
		if err := h.tree.Apply(changes); err != nil {
			return err
		}
		h.number = landing.GetNumber()
	}
	if lease.Checkpoint != "" && !h.checkpoints[lease.Checkpoint] {
		if _, err := a.admitChangeset(h, lease.Checkpoint); err != nil {
			return err
		}
		h.checkpoints[lease.Checkpoint] = true
	}
	return nil
}

// admitChangeset loads a changeset, and counts its blobs among the run's.
func (a *API) admitChangeset(h *head, sum string) (manifest.Changeset, error) {
	changes, err := loadChangeset(a.blobs, sum)
	if err != nil {
		return nil, err
	}
	own, err := digest.Parse(sum)
	h.blobs[own] = true
	for _, entry := range changes {
		h.blobs[entry.Before.Digest], h.blobs[entry.After.Digest] = true, true
	}
	return changes, err
}
