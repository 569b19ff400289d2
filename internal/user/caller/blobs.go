package caller

import (
	"context"
	"io"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/blob/transfer"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Blobs is the controller's content, by digest.
type Blobs struct {
	conn   *Conn
	remote transfer.Remote
}

// Blobs has the patience of c.
func (c *Conn) Blobs() Blobs {
	return Blobs{conn: c, remote: transfer.Remote{Client: heddlev1.NewBlobServiceClient(c.wire)}}
}

// Download calls each for every digest in order, and again for one that a
// restart cut off.
func (b Blobs) Download(ctx context.Context, digests []digest.Digest, each func(digest.Ref, io.Reader) error) error {
	return b.conn.Repeat(ctx, func() error {
		return LostIfMissing(b.remote.Download(ctx, digests, func(ref digest.Ref, content io.Reader) error {
			err := each(ref, content)
			if err == nil {
				_, err = io.Copy(io.Discard, content)
			}
			if err == nil {
				digests = digests[1:]
			}
			return err
		}))
	})
}

// Read returns small blobs: plans, trees and changesets.
func (b Blobs) Read(ctx context.Context, digests []digest.Digest) (blobs [][]byte, err error) {
	err = b.Download(ctx, digests, func(_ digest.Ref, content io.Reader) error {
		data, err := io.ReadAll(content)
		if err == nil {
			blobs = append(blobs, data)
		}
		return err
	})
	return blobs, err
}

// With fetches blobs into a store that lasts as long as use does.
func (b Blobs) With(ctx context.Context, digests []digest.Digest, use func(blob.Source) error) error {
	dir, remove, err := disk.TempDir()
	if err != nil {
		return err
	}
	defer remove()
	store, err := blob.Open(dir)
	if err != nil {
		return err
	}
	defer store.Close()
	if err := b.conn.Repeat(ctx, func() error { return LostIfMissing(b.remote.Fetch(ctx, store, digests)) }); err != nil {
		return err
	}
	return use(store)
}

// Upload sends what the controller lacks of refs, for the request with this id.
func (b Blobs) Upload(ctx context.Context, id string, from blob.Source, refs []digest.Ref) error {
	remote := b.remote
	remote.For = id
	return b.conn.PatientFor(SubmitPatience).Repeat(ctx, func() error { return remote.Upload(ctx, from, refs) })
}
