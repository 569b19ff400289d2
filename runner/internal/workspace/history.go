package workspace

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/tree"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// historyKey names a run and the store that has its files.
type historyKey struct {
	run   string
	blobs *blob.Store
}

// history is what is known of one run's heads.
type history struct {
	// attempts counts those that use it, and files those of latest.
	attempts, files atomic.Int64

	// lock is held to read or change the rest.
	lock     *semaphore.Weighted
	landings []digest.Digest
	// latest has `number` landings, and all its files in the store. It is never
	// changed, because attempts share it.
	latest *manifest.Manifest
	number int
	// known has as many of the landings as have been read.
	known lineage
}

// history returns that of a run, for an attempt that calls release when it ends.
func (p *Provider) history(run string, blobs *blob.Store) (_ *history, release func()) {
	key := historyKey{run, blobs}
	h, found := p.histories.Get(key)
	if !found {
		p.dropIdleHistories()
		fresh := &history{lock: semaphore.NewWeighted(1)}
		raced, _, _ := p.histories.PeekOrAdd(key, fresh)
		h = cmp.Or(raced, fresh)
	}
	h.attempts.Add(1)
	return h, sync.OnceFunc(func() { h.attempts.Add(-1) })
}

// dropIdleHistories keeps the latest up to maxCachedFiles. It also keeps those in use, which would stay
// in memory anyway.
func (p *Provider) dropIdleHistories() {
	var files int64
	for _, key := range slices.Backward(p.histories.Keys()) {
		if h, found := p.histories.Peek(key); found {
			files += h.files.Load()
			if files > maxCachedFiles && h.attempts.Load() == 0 {
				p.histories.Remove(key)
			}
		}
	}
}

// head returns the lease's head under its overlay, if it has one, with its files in the
// store. With afresh it does not trust that they still are.
func (h *history) head(ctx context.Context, from source, afresh bool) (*manifest.Manifest, error) {
	head, err := h.landed(ctx, from, afresh)
	if err != nil || from.lease.GetOverlaySha256() == "" {
		return head, err
	}
	overlay, err := from.changeset(ctx, from.lease.GetOverlaySha256())
	if err != nil {
		return nil, err
	}
	head = head.Clone()
	return head, cmp.Or(head.Apply(overlay), from.fetchFiles(ctx, overlay))
}

// landed returns the snapshot with the landings up to the lease's head.
func (h *history) landed(ctx context.Context, from source, afresh bool) (_ *manifest.Manifest, err error) {
	if h.lock.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	defer h.lock.Release(1)
	want := int(from.lease.GetHead())
	if h.latest != nil && h.number == want && !afresh {
		return h.latest, nil
	}
	if err := h.learnLandings(ctx, from); err != nil {
		return nil, err
	}
	var head *manifest.Manifest
	if h.latest != nil {
		head = h.latest.Clone()
	} else if head, err = from.snapshot(ctx); err != nil {
		return nil, err
	}
	changed, err := h.replay(ctx, from, head, want)
	if err != nil {
		return nil, err
	}
	needed, err := manifest.SnapshotBlobs(from.lease.GetSnapshot())
	if err != nil {
		return nil, err
	}
	if h.latest != nil && !afresh {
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
	if err := from.fetch(ctx, needed); err != nil {
		return nil, err
	}
	if h.latest == nil || want > h.number {
		h.latest = head
		h.number = want
		h.files.Store(int64(head.Len()))
	}
	return head, nil
}

// replay takes a copy of the latest head to another, and returns the paths that it touched.
// It goes back too, since leases that run side by side come here in any order.
func (h *history) replay(ctx context.Context, from source, head *manifest.Manifest, want int) (changed []string, _ error) {
	between := slices.Clone(h.landings[min(h.number, want):max(h.number, want)])
	back := want < h.number
	if back {
		slices.Reverse(between)
	}
	if err := from.fetch(ctx, between); err != nil {
		return nil, err
	}
	for _, landing := range between {
		changes, err := tree.ReadChangeset(from.blobs, landing)
		if back {
			for i, e := range changes {
				changes[i].Before, changes[i].After = e.After, e.Before
			}
		}
		if err == nil {
			err = head.Apply(changes)
		}
		if err != nil {
			return nil, fmt.Errorf("landing %s: %w", landing, err)
		}
		changed = append(changed, changes.Paths()...)
	}
	return changed, nil
}

// learnLandings makes h know every landing up to the lease's head.
func (h *history) learnLandings(ctx context.Context, from source) error {
	if err := h.extend(from.lease.GetLatestLandings()); err != nil {
		return err
	}
	listed, err := from.landings(ctx, uint32(len(h.landings)), false)
	if err := cmp.Or(err, h.extend(listed)); err != nil {
		return err
	}
	if len(h.landings) < int(from.lease.GetHead()) {
		return fmt.Errorf("the controller does not list landing %d", len(h.landings)+1)
	}
	return nil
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
