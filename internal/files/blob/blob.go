// Package blob owns content that is addressed by SHA-256: reading it with its
// digest checked, and keeping it durably in a folder.
package blob

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/text/errcode"
)

// MaxBytes is the size of the largest blob.
const MaxBytes = 4 << 30

var (
	// ErrNotFound means that a source does not hold a blob.
	ErrNotFound = errors.New("not found")
	// ErrDamaged means that a blob's bytes do not have its digest.
	ErrDamaged = errors.New("damaged: its bytes do not match its digest")
	// ErrTooLarge means that a blob is over a limit.
	ErrTooLarge = errors.New("over the size limit")
	// ErrUnavailable means that a store cannot be reached for now, and has lost nothing.
	ErrUnavailable = errcode.BlobStoreAway.Wrap(errors.New("is unavailable"))
)

// Source gives out blobs. A reader that reaches io.EOF has delivered the right
// bytes.
type Source interface {
	Open(digest.Digest) (io.ReadCloser, error)
}

// Writer stores several blobs. One goroutine uses it, and ends it with Commit or Abort.
type Writer interface {
	Add(io.Reader) (digest.Ref, error)
	// Commit returns once every blob that was added is durable.
	Commit() error
	// Abort is safe to defer.
	Abort()
}

// Put adds data to a batch, and commits that.
func Put(batch Writer, data []byte) (digest.Ref, error) {
	defer batch.Abort()
	ref, err := batch.Add(bytes.NewReader(data))
	if err != nil {
		return digest.Ref{}, err
	}
	return ref, batch.Commit()
}

// Prefetch tells a source that is far away what will be read next.
func Prefetch(src Source, digests []digest.Digest) {
	if far, ok := src.(interface{ Prefetch([]digest.Digest) }); ok {
		far.Prefetch(digests)
	}
}

// Read returns a whole blob of at most limit bytes.
func Read(src Source, d digest.Digest, limit int64) ([]byte, error) {
	content, err := src.Open(d)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	data, err := io.ReadAll(io.LimitReader(content, min(limit, MaxBytes)+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("blob %s is %w of %d bytes", d, ErrTooLarge, limit)
	}
	return data, nil
}

// ReadEach adapts src to callers that ask for several whole blobs at once, each
// of at most limit bytes.
func ReadEach(src Source, limit int64) func([]digest.Digest) ([][]byte, error) {
	return func(digests []digest.Digest) ([][]byte, error) {
		Prefetch(src, digests)
		blobs := make([][]byte, len(digests))
		for i, d := range digests {
			var err error
			if blobs[i], err = Read(src, d, limit); err != nil {
				return nil, err
			}
		}
		return blobs, nil
	}
}

// Memory is a Source in memory.
type Memory map[digest.Digest][]byte

// Add keeps data, which the caller must not change afterwards.
func (m Memory) Add(data []byte) digest.Ref {
	ref := digest.Ref{Digest: digest.Of(data), Size: int64(len(data))}
	m[ref.Digest] = data
	return ref
}

// Open implements Source.
func (m Memory) Open(d digest.Digest) (io.ReadCloser, error) {
	data, ok := m[d]
	if !ok && d != digest.Empty {
		return nil, fmt.Errorf("blob %s: %w", d, ErrNotFound)
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}

// Verify reads the blob ref from r. If r holds anything else, the reader fails
// with the error from mismatch instead of delivering the last bytes, so a
// caller that stops at the size is protected too.
func Verify(r io.ReadCloser, ref digest.Ref, mismatch func() error) io.ReadCloser {
	return &verifier{ReadCloser: r, want: ref.Digest, left: ref.Size, hash: sha256.New(), mismatch: mismatch}
}

type verifier struct {
	io.ReadCloser
	want     digest.Digest
	left     int64
	hash     hash.Hash
	mismatch func() error
	end      error
}

func (v *verifier) Read(p []byte) (int, error) {
	if v.end != nil {
		return 0, v.end
	}
	n, err := v.ReadCloser.Read(p[:min(int64(len(p)), v.left)])
	v.hash.Write(p[:n])
	v.left -= int64(n)
	if v.left > 0 && !errors.Is(err, io.EOF) {
		return n, err
	}
	if v.left > 0 || digest.Digest(v.hash.Sum(nil)) != v.want {
		v.end = v.mismatch()
		return 0, v.end
	}
	v.end = io.EOF
	return n, nil
}
