package attempt

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxCachedRuns bounds the manifests in memory. Their blobs stay on disk.
const maxCachedRuns = 8

// heads remembers the latest head of the runs that were served last.
type heads struct {
	mu sync.Mutex
	// runs ends with the one used last.
	runs []*history
}

// history is what is known of one run, and in one store.
type history struct {
	run   string
	blobs *blob.Store
	// turn is held to read or change the rest.
	turn     turn
	landings []digest.Digest
	// head has `number` landings, and all its files in the store. It is never
	// changed, because attempts share it.
	head   *manifest.Manifest
	number int
}

func (h *heads) of(run string, blobs *blob.Store) *history {
	h.mu.Lock()
	defer h.mu.Unlock()
	found := &history{run: run, blobs: blobs, turn: make(turn, 1)}
	if i := slices.IndexFunc(h.runs, func(r *history) bool { return r.run == run && r.blobs == blobs }); i >= 0 {
		found = h.runs[i]
		h.runs = slices.Delete(h.runs, i, i+1)
	} else if len(h.runs) == maxCachedRuns {
		h.runs = slices.Delete(h.runs, 0, 1)
	}
	h.runs = append(h.runs, found)
	return found
}

// fetchHead returns the lease's head, with its files in the store. With afresh
// it does not trust that they still are.
func (a *attempt) fetchHead(ctx context.Context, afresh bool) (*manifest.Manifest, error) {
	h, want := a.host.heads.of(a.lease.GetRun(), a.blobs), int(a.lease.GetHead())
	if err := h.turn.take(ctx); err != nil {
		return nil, err
	}
	defer h.turn.give()
	if h.head != nil && h.number == want && !afresh {
		return h.head, nil
	}
	if err := a.fetchLandings(ctx, h); err != nil {
		return nil, err
	}
	var head *manifest.Manifest
	var err error
	from := 0
	if h.head != nil {
		head, from = h.head.Clone(), h.number
	} else if head, err = a.fetchSnapshot(ctx); err != nil {
		return nil, err
	}
	changed, err := a.replay(ctx, head, h.landings, from, want)
	if err != nil {
		return nil, err
	}
	needed, err := manifest.SnapshotBlobs(a.lease.GetSnapshot())
	if err != nil {
		return nil, err
	}
	if h.head != nil && !afresh {
		for _, path := range changed {
			if file := head.Get(path); file.Exists() {
				needed = append(needed, file.Digest)
			}
		}
	} else {
		for _, file := range head.All() {
			needed = append(needed, file.Digest)
		}
	}
	if err := a.fetch(ctx, needed); err != nil {
		return nil, err
	}
	if h.head == nil || want > h.number {
		h.head, h.number = head, want
	}
	return head, nil
}

// replay takes tree from one head to another, and returns the paths that it touched.
// It goes back too, since leases that run side by side come here in any order.
func (a *attempt) replay(ctx context.Context, tree *manifest.Manifest, landings []digest.Digest, from, to int) (changed []string, _ error) {
	between := slices.Clone(landings[min(from, to):max(from, to)])
	if to < from {
		slices.Reverse(between)
	}
	if err := a.fetch(ctx, between); err != nil {
		return nil, err
	}
	for _, landing := range between {
		changes, err := readChangeset(a.blobs, landing)
		if to < from {
			for i, e := range changes {
				changes[i].Before, changes[i].After = e.After, e.Before
			}
		}
		if err == nil {
			err = tree.Apply(changes)
		}
		if err != nil {
			return nil, fmt.Errorf("landing %s: %w", landing, err)
		}
		changed = append(changed, changes.Paths()...)
	}
	return changed, nil
}

// extend takes those of landings that follow on from the known ones.
func (h *history) extend(landings []*heddlev1.Landing) error {
	for _, landing := range landings {
		d, err := digest.Parse(landing.GetChangesetSha256())
		if err != nil {
			return err
		}
		if int(landing.GetNumber()) == len(h.landings)+1 {
			h.landings = append(h.landings, d)
		}
	}
	return nil
}

// fetchLandings makes h know every landing up to the lease's head.
func (a *attempt) fetchLandings(ctx context.Context, h *history) error {
	if err := h.extend(a.lease.GetLatestLandings()); err != nil {
		return err
	}
	listed, err := a.listLandings(ctx, uint32(len(h.landings)), false)
	if err = cmp.Or(err, h.extend(listed)); err == nil && len(h.landings) < int(a.lease.GetHead()) {
		return fmt.Errorf("the controller does not list landing %d", len(h.landings)+1)
	}
	return err
}
