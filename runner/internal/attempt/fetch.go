package attempt

import (
	"context"
	"errors"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/retry"
)

// This file has what an attempt asks its controller for. Each call waits for one that is away.

// listLandings returns the landings after a number, up to the lease's head. With
// covered they are only those of the tasks that its task needs.
func (a *attempt) listLandings(ctx context.Context, after uint32, covered bool) (landings []*heddlev1.Landing, _ error) {
	for after < a.lease.GetHead() {
		var reply *heddlev1.GetLandingsResponse
		err := retry.Do(ctx, nil, func() (err error) {
			reply, err = a.host.service().GetLandings(ctx, &heddlev1.GetLandingsRequest{Attempt: a.lease.GetAttempt(), After: after, Covered: covered})
			return err
		})
		page := reply.GetLandings()
		if err != nil || len(page) == 0 || page[len(page)-1].GetNumber() <= after {
			return landings, err
		}
		landings, after = append(landings, page...), page[len(page)-1].GetNumber()
	}
	return landings, nil
}

func (a *attempt) fetchSnapshot(ctx context.Context) (*manifest.Manifest, error) {
	root, err := digest.Parse(a.lease.GetSnapshot().GetTreeSha256())
	if err != nil {
		return nil, err
	}
	read := blob.ReadEach(a.blobs, manifest.MaxTreeBytes)
	return manifest.Load(root, func(trees []digest.Digest) ([][]byte, error) {
		if err := a.fetch(ctx, trees); err != nil {
			return nil, err
		}
		return read(trees)
	})
}

// downloadError marks a failure to download, which a second try would not mend.
type downloadError struct{ error }

func (e downloadError) Unwrap() error { return e.error }

// fetch brings blobs into the store.
func (a *attempt) fetch(ctx context.Context, digests []digest.Digest) error {
	remote := a.host.remote(a.lease.GetAttempt())
	if err := retry.InParts(ctx, nil, digests, func(part []digest.Digest) error { return remote.Fetch(ctx, a.blobs, part) }); err != nil {
		return downloadError{err}
	}
	return nil
}

// spoiledLocally reports whether err is about the runner's own copy of a blob.
// The store has then set that aside, and fetching again mends it.
func spoiledLocally(err error) bool {
	_, remote := errors.AsType[downloadError](err)
	return !remote && (errors.Is(err, blob.ErrDamaged) || errors.Is(err, blob.ErrNotFound))
}

func readChangeset(from blob.Source, d digest.Digest) (manifest.Changeset, error) {
	data, err := blob.Read(from, d, manifest.MaxChangesetBytes)
	if err != nil {
		return nil, err
	}
	return manifest.UnmarshalChangeset(data)
}
