package workspace

import (
	"context"

	"google.golang.org/grpc"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Files are those of a lease's run, for a task that needs no folder.
type Files struct{ from source }

// FilesOf returns files that are fetched into blobs.
func FilesOf(lease *heddlev1.Lease, controller grpc.ClientConnInterface, blobs *blob.Store) Files {
	return Files{source{lease: lease, controller: controller, blobs: blobs}}
}

// Blobs has what was fetched.
func (f Files) Blobs() blob.Source { return f.from.blobs }

// Fetch brings blobs from the controller.
func (f Files) Fetch(ctx context.Context, digests []digest.Digest) error {
	return f.from.fetch(ctx, digests)
}

// Snapshot returns the tree that the run began with, without fetching its files.
func (f Files) Snapshot(ctx context.Context) (*manifest.Manifest, error) { return f.from.snapshot(ctx) }

// Changeset returns the one that a digest in hex names.
func (f Files) Changeset(ctx context.Context, hex string) (manifest.Changeset, error) {
	return f.from.changeset(ctx, hex)
}
