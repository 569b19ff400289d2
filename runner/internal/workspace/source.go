package workspace

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/blob/transfer"
	"github.com/heddle-run/heddle/internal/files/tree"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/retry"
)

// source is what a lease may ask its controller for. Each call waits for one that is away.
type source struct {
	lease      *heddlev1.Lease
	controller grpc.ClientConnInterface
	blobs      *blob.Store
}

// fetch brings blobs into the store.
func (s source) fetch(ctx context.Context, digests []digest.Digest) error {
	remote := transfer.Remote{Client: heddlev1.NewBlobServiceClient(s.controller), Attempt: s.lease.GetAttempt()}
	err := retry.InParts(ctx, nil, digests, func(part []digest.Digest) error { return remote.Fetch(ctx, s.blobs, part) })
	if err != nil {
		return downloadError{err}
	}
	return nil
}

// downloadError marks a failure to download, which a second try would not mend.
type downloadError struct{ error }

func (e downloadError) Unwrap() error { return e.error }

// spoiledLocally reports whether err is about the runner's own copy of a blob.
// The store has then set that aside, and fetching again mends it.
func spoiledLocally(err error) bool {
	_, remote := errors.AsType[downloadError](err)
	return !remote && (errors.Is(err, blob.ErrDamaged) || errors.Is(err, blob.ErrNotFound))
}

// landings returns those after a number, up to the lease's head. With covered they
// are only those of the tasks that its task needs.
func (s source) landings(ctx context.Context, after uint32, covered bool) ([]*heddlev1.Landing, error) {
	var landings []*heddlev1.Landing
	for after < s.lease.GetHead() {
		request := &heddlev1.GetLandingsRequest{Attempt: s.lease.GetAttempt(), After: after, Covered: covered}
		reply, err := retry.Call(ctx, heddlev1.NewRunnerServiceClient(s.controller).GetLandings, request)
		page := reply.GetLandings()
		if err != nil || len(page) == 0 || page[len(page)-1].GetNumber() <= after {
			return landings, err
		}
		landings = append(landings, page...)
		after = page[len(page)-1].GetNumber()
	}
	return landings, nil
}

// snapshot returns the tree that the run began with, without fetching its files.
func (s source) snapshot(ctx context.Context) (*manifest.Manifest, error) {
	root, err := digest.Parse(s.lease.GetSnapshot().GetTreeSha256())
	if err != nil {
		return nil, err
	}
	blobs, done := blob.InBulk(s.blobs)
	defer done()
	read := blob.ReadEach(blobs, manifest.MaxTreeBytes)
	return manifest.Load(root, func(trees []digest.Digest) ([][]byte, error) {
		if err := s.fetch(ctx, trees); err != nil {
			return nil, err
		}
		return read(trees)
	})
}

// changeset returns the one that a digest in hex names.
func (s source) changeset(ctx context.Context, hex string) (manifest.Changeset, error) {
	d, err := digest.Parse(hex)
	if err != nil {
		return nil, err
	}
	if err := s.fetch(ctx, []digest.Digest{d}); err != nil {
		return nil, err
	}
	return tree.ReadChangeset(s.blobs, d)
}

// diff writes changes as a patch.
func (s source) diff(ctx context.Context, w io.Writer, changes manifest.Changeset) error {
	var contents []digest.Digest
	for _, e := range changes {
		for _, version := range []manifest.File{e.Before, e.After} {
			if version.Exists() {
				contents = append(contents, version.Digest)
			}
		}
	}
	if err := s.fetch(ctx, contents); err != nil {
		return err
	}
	return tree.Diff(ctx, w, changes, s.blobs, tree.DiffOptions{})
}

// fetchFiles makes sure that the store has the content that files write.
func (s source) fetchFiles(ctx context.Context, files manifest.Changeset) error {
	var contents []digest.Digest
	for _, ref := range files.Refs() {
		contents = append(contents, ref.Digest)
	}
	return s.fetch(ctx, contents)
}
