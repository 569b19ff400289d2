package workspace

import (
	"context"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/tree"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/checkout"
)

// lineage is where a head comes from: its run's snapshot, and the landings since.
type lineage struct {
	origin   *checkout.Origin
	landings []manifest.Changeset
	// digests are those of the landings, but for an overlay.
	digests []digest.Digest
}

// lineage returns that of the lease's head, which h has provided before. With afresh
// it does not trust what it has unpacked.
func (h *history) lineage(ctx context.Context, from source, afresh bool) (_ lineage, err error) {
	if h.lock.Acquire(ctx, 1) != nil {
		return lineage{}, context.Cause(ctx)
	}
	defer h.lock.Release(1)
	if h.known.origin == nil || afresh || !h.known.origin.Intact() {
		if h.known.origin, err = h.loadOrigin(ctx, from); err != nil {
			return lineage{}, err
		}
	}
	want := int(from.lease.GetHead())
	for len(h.known.landings) < want {
		changes, err := tree.ReadChangeset(from.blobs, h.landings[len(h.known.landings)])
		if err != nil {
			return lineage{}, err
		}
		h.known.landings = append(h.known.landings, changes)
	}
	l := lineage{origin: h.known.origin, landings: h.known.landings[:want:want], digests: h.landings[:want:want]}
	if overlay := from.lease.GetOverlaySha256(); overlay != "" {
		changes, err := from.changeset(ctx, overlay)
		l.landings = append(l.landings, changes)
		return l, err
	}
	return l, nil
}

func (h *history) loadOrigin(ctx context.Context, from source) (*checkout.Origin, error) {
	included, err := checkout.IncludedFiles(from.lease.GetSnapshot(), from.blobs)
	if err != nil {
		return nil, err
	}
	needed := append([]digest.Digest(nil), h.landings[:from.lease.GetHead()]...)
	for _, ref := range included.Refs() {
		needed = append(needed, ref.Digest)
	}
	if err := from.fetch(ctx, needed); err != nil {
		return nil, err
	}
	base := h.latest
	if h.number > 0 {
		if base, err = from.snapshot(ctx); err != nil {
			return nil, err
		}
	}
	return checkout.LoadOrigin(ctx, from.lease.GetSnapshot(), base, from.blobs)
}

// lend returns folder with what it gets from the snapshot.
func (l lineage) lend(folder Folder) Folder {
	if l.origin != nil {
		folder.Paths.GitHistory = l.origin.HistoryDir()
		folder.Secrets = l.origin.Secrets()
	}
	return folder
}

// includedReservations tells of the included files that a task has changed.
func includedReservations(paths []string) []*heddlev1.Reservation {
	if len(paths) == 0 {
		return nil
	}
	return []*heddlev1.Reservation{{
		Concern:    "it changed ignored files that were included, which never land: " + manifest.List(paths),
		Suggestion: "make that change yourself if you want it, or else list them under `scratch`",
	}}
}

func droppedReservations(paths []string) []*heddlev1.Reservation {
	if len(paths) == 0 {
		return nil
	}
	return []*heddlev1.Reservation{{
		Concern:    "it made files that git ignores, so they are not in its change: " + manifest.List(paths),
		Suggestion: "to get them, name them in `writes` and run the task again; if they are throw-away, list them under `scratch`",
	}}
}

// leftInGitReservations is for the likes of `git stash && make test && git stash pop`, whose test has failed.
func leftInGitReservations(places []string) []*heddlev1.Reservation {
	if len(places) == 0 {
		return nil
	}
	return []*heddlev1.Reservation{{
		Concern:    "it left edits in " + words.And(places) + ", and only its working tree lands",
		Suggestion: "read its change, and run the task again if a part is missing",
	}}
}
