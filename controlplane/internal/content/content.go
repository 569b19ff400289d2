// Package content owns the controller's way to its blobs: it keeps a sweep from
// taking one that is being looked at, and reads the plans, trees, changesets and
// outputs that records name.
package content

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/heddle-run/heddle/controlplane/internal/gc"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/files/blob"
)

// Store keeps blobs in a folder or a bucket. A store that is away fails
// with blob.ErrUnavailable, which says nothing about any blob.
type Store interface {
	blob.Source
	// Size succeeds only for a blob that is durable.
	Size(digest.Digest) (int64, error)
	NewWriter() blob.Writer
	Prune(ctx context.Context, sieve blob.Sieve, dryRun bool) (blob.Pruned, error)
}

// Blobs tells a sweep of every blob that is looked at. It serves everyone but
// those who copy and sweep the store.
type Blobs struct {
	Store Store
	Guard *gc.Guard
	// bulk, if set, is a faster way to read Store.
	bulk blob.Source
}

// Open implements blob.Source.
func (b Blobs) Open(d digest.Digest) (io.ReadCloser, error) {
	b.Guard.Touch(d)
	if b.bulk != nil {
		return b.bulk.Open(d)
	}
	return b.Store.Open(d)
}

// Size succeeds only for a blob that is durable.
func (b Blobs) Size(d digest.Digest) (int64, error) {
	b.Guard.Touch(d)
	return b.Store.Size(d)
}

// Put returns once the blob is durable.
func (b Blobs) Put(data []byte) (digest.Ref, error) {
	b.Guard.Touch(digest.Of(data))
	return blob.Put(b.Store.NewWriter(), data)
}

// Prefetch says that these blobs are about to be read.
func (b Blobs) Prefetch(digests []digest.Digest) { blob.Prefetch(b.Store, digests) }

// InBulk returns b for reading many blobs, until done is called.
func (b Blobs) InBulk() (_ Blobs, done func()) {
	source, done := blob.InBulk(b.Store)
	b.bulk = source
	return b, done
}

// Holds returns nil if the blob is durable here, at that size.
func (b Blobs) Holds(ref digest.Ref) error {
	size, err := b.Size(ref.Digest)
	if err == nil && size != ref.Size {
		return fmt.Errorf("blob %s has %d bytes, not %d", ref.Digest, size, ref.Size)
	}
	return err
}

// IsLost reports whether an error says that a blob is gone for good.
func IsLost(err error) bool {
	return errors.Is(err, blob.ErrDamaged) || errors.Is(err, blob.ErrNotFound)
}

// UnlessAway returns cause if it is that the blob store is away, and otherwise
// the refusal that blames the caller for it.
func UnlessAway(cause, otherwise error) error {
	if errors.Is(cause, blob.ErrUnavailable) {
		return cause
	}
	return otherwise
}

// PutAll stores small blobs in one batch, and keeps a sweep that is under way from them. The caller
// has entered the guard.
func (b Blobs) PutAll(contents [][]byte) error {
	batch := b.Store.NewWriter()
	defer batch.Abort()
	for _, content := range contents {
		b.Guard.Touch(digest.Of(content))
		if _, err := batch.Add(bytes.NewReader(content)); err != nil {
			return err
		}
	}
	return batch.Commit()
}
