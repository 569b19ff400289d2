package evidence

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// head is a running run's tree, derived from the store and safe to forget.
type head struct {
	cached cached

	mu     sync.Mutex
	tree   *manifest.Manifest
	number uint32
	// blobs are all that belong to the run, and so all that its runners may read.
	blobs map[digest.Digest]bool
	// deleted has the paths that some landing removed.
	deleted map[string]bool
	// checkpoints are the changesets that have not landed, and that blobs includes.
	checkpoints map[string]bool
}

// withHead calls use with the latest head of the lease's HeadRun. For the paths in
// the lease's scope, that is the same as the head it started from.
func (e *Examiner) withHead(lease ledger.LiveLease, use func(*head) error) error {
	h := e.heads.get(lease.HeadRun, time.Now())
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := e.advance(h, lease); err != nil {
		return err
	}
	e.heads.weigh(h, h.tree.Len(), time.Now())
	return use(h)
}

func (e *Examiner) advance(h *head, lease ledger.LiveLease) error {
	if h.tree == nil {
		tree, others, err := content.LoadSnapshot(e.blobs, lease.Snapshot)
		if err != nil {
			return err
		}
		h.tree = tree
		h.blobs = map[digest.Digest]bool{digest.Empty: true}
		h.checkpoints = map[string]bool{}
		h.deleted = map[string]bool{}
		for _, d := range append(others, tree.Trees()...) {
			h.blobs[d] = true
		}
		for _, file := range tree.All() {
			h.blobs[file.Digest] = true
		}
	}
	landings, err := store.Read(e.store, func(r store.Reader) ([]*heddlev1.Landing, error) {
		return r.Landings(lease.HeadRunNumber, h.number, store.All)
	})
	if err != nil {
		return err
	}
	for _, landing := range landings {
		changes, err := e.admitChangeset(h, landing.GetChangesetSha256())
		if err != nil {
			return err
		}
		if err := h.tree.Apply(changes); err != nil {
			return err
		}
		for _, entry := range changes {
			if !entry.After.Exists() {
				h.deleted[entry.Path] = true
			}
		}
		h.number = landing.GetNumber()
	}
	for _, sum := range append([]string{lease.Checkpoint}, lease.Offers...) {
		if sum == "" || h.checkpoints[sum] {
			continue
		}
		if _, err := e.admitChangeset(h, sum); err != nil {
			return err
		}
		h.checkpoints[sum] = true
	}
	return nil
}

// admitChangeset loads a changeset, and counts its blobs among the run's.
func (e *Examiner) admitChangeset(h *head, sum string) (manifest.Changeset, error) {
	changes, err := content.LoadChangeset(e.blobs, sum)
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

// BelongToRun refuses the blobs that a lease's runner may not read.
func (e *Examiner) BelongToRun(lease ledger.LiveLease, digests []digest.Digest) error {
	if lease.Snapshot == nil {
		return refusal.New(refusal.ErrDenied, "run %s has no blobs for a runner to read", lease.Run)
	}
	return e.withHead(lease, func(h *head) error {
		for _, d := range digests {
			if !h.blobs[d] {
				return refusal.New(refusal.ErrDenied, "blob %s is not part of run %s", d, lease.Run)
			}
		}
		return nil
	})
}

// WithLinks calls use with a reader of the symlinks at a run's head, or with nil if it has no snapshot.
func (e *Examiner) WithLinks(lease ledger.LiveLease, use func(scope.Readlink) error) error {
	if lease.Snapshot == nil {
		return use(nil)
	}
	var failure error
	// Each link takes the lock by itself, so that other results of the run need not wait for use.
	err := use(func(path string) (target string, exists bool) {
		failure = cmp.Or(failure, e.withHead(lease, func(h *head) error {
			target, exists = h.tree.Readlink(blob.ReadEach(e.blobs, manifest.MaxPathBytes))(path)
			return nil
		}))
		return target, exists
	})
	return cmp.Or(failure, err)
}

// WithoutStaleCopies takes the artifacts that are also files of the workspace out of the
// inputs of a repeated verify, which must see those as they are now.
func (e *Examiner) WithoutStaleCopies(
	lease ledger.LiveLease, inputs []*heddlev1.ArtifactReceipt,
) (kept []*heddlev1.ArtifactReceipt, _ error) {
	check, _ := lease.Work.Repeats(lease.Task)
	if !check.GetVerify() || len(inputs) == 0 {
		return inputs, nil
	}
	err := e.withHead(lease, func(h *head) error {
		kept = slices.DeleteFunc(slices.Clone(inputs), func(input *heddlev1.ArtifactReceipt) bool {
			path := string(input.GetPath())
			return input.GetTask() == check.GetOf() && (h.tree.Get(path).Exists() || h.deleted[path])
		})
		return nil
	})
	return kept, err
}

// Forget lets go of the tree of a run that has finished.
func (e *Examiner) Forget(run string) { e.heads.forget(run) }
