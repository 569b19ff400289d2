// Package transfer owns both ends of BlobService: how blobs are cut into
// messages of a bounded size, and put together and checked again.
package transfer

import (
	"errors"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// messageBytes is the size at which a message is sent, well below gRPC's 4 MiB.
	messageBytes = 512 << 10
	// chunkOverhead bounds what a chunk takes in a message beside its data.
	chunkOverhead = 64
	// pageDigests is how many digests one request names.
	pageDigests = 16384
)

var errMalformed = errors.New("malformed stream of blobs")

// chunkWriter cuts blobs into chunks and gathers these into messages.
type chunkWriter struct {
	send   func([]*heddlev1.BlobChunk) error
	chunks []*heddlev1.BlobChunk
	bytes  int64
}

func (w *chunkWriter) write(src blob.Source, ref digest.Ref) error {
	content, err := src.Open(ref.Digest)
	if err != nil {
		return err
	}
	defer content.Close()
	chunk := &heddlev1.BlobChunk{Sha256: ref.Digest[:], Size: ref.Size}
	for left := ref.Size; ; chunk = new(heddlev1.BlobChunk) {
		// gRPC may keep a message after Send, so the data is never reused.
		chunk.Data = make([]byte, min(left, messageBytes))
		if _, err := io.ReadFull(content, chunk.Data); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("blob %s is shorter than its stated %d bytes", ref.Digest, ref.Size)
		} else if err != nil {
			return err
		}
		left -= int64(len(chunk.Data))
		if left == 0 {
			break
		}
		if err := w.add(chunk); err != nil {
			return err
		}
	}
	// A source may report damage only at the end, so that is read before the
	// last chunk goes out.
	if extra, err := io.CopyN(io.Discard, content, 1); extra > 0 {
		return fmt.Errorf("blob %s is longer than its stated %d bytes", ref.Digest, ref.Size)
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	return w.add(chunk)
}

func (w *chunkWriter) add(chunk *heddlev1.BlobChunk) error {
	w.chunks = append(w.chunks, chunk)
	w.bytes += int64(len(chunk.Data)) + chunkOverhead
	if w.bytes < messageBytes {
		return nil
	}
	return w.flush()
}

func (w *chunkWriter) flush() error {
	if len(w.chunks) == 0 {
		return nil
	}
	chunks := w.chunks
	w.chunks = nil
	w.bytes = 0
	return w.send(chunks)
}

// chunkReader reads the blobs of a stream one after the other.
type chunkReader struct {
	recv   func() ([]*heddlev1.BlobChunk, error)
	chunks []*heddlev1.BlobChunk
	data   []byte // received, not yet read
	owed   int64  // bytes of the current blob not yet received
}

func (r *chunkReader) nextChunk() (*heddlev1.BlobChunk, error) {
	for len(r.chunks) == 0 {
		var err error
		if r.chunks, err = r.recv(); err != nil {
			return nil, err
		}
	}
	chunk := r.chunks[0]
	r.chunks = r.chunks[1:]
	return chunk, nil
}

// next starts the next blob, once the last has been read to its end. It
// returns io.EOF at the end of the stream.
func (r *chunkReader) next() (digest.Ref, io.Reader, error) {
	chunk, err := r.nextChunk()
	if err != nil {
		return digest.Ref{}, nil, err
	}
	d, err := digest.FromBytes(chunk.GetSha256())
	if err != nil {
		return digest.Ref{}, nil, fmt.Errorf("%w: %w", errMalformed, err)
	}
	ref := digest.Ref{Digest: d, Size: chunk.GetSize()}
	if ref.Size > blob.MaxBytes {
		return ref, nil, fmt.Errorf("blob %s has %d bytes, %w of %s", d, ref.Size, blob.ErrTooLarge,
			humanize.IBytes(blob.MaxBytes))
	}
	r.owed = ref.Size
	if err := r.accept(chunk); err != nil {
		return ref, nil, err
	}
	return ref, blob.Verify(io.NopCloser(r), ref, func() error {
		return fmt.Errorf("blob %s arrived %w", d, blob.ErrDamaged)
	}), nil
}

func (r *chunkReader) accept(chunk *heddlev1.BlobChunk) error {
	r.data = chunk.GetData()
	r.owed -= int64(len(r.data))
	if r.owed < 0 {
		return fmt.Errorf("%w: a blob is longer than its stated size", errMalformed)
	}
	return nil
}

// Read reads from the current blob.
func (r *chunkReader) Read(p []byte) (int, error) {
	for len(r.data) == 0 {
		if r.owed == 0 {
			return 0, io.EOF
		}
		chunk, err := r.nextChunk()
		if errors.Is(err, io.EOF) || len(chunk.GetSha256()) > 0 {
			err = fmt.Errorf("%w: a blob is shorter than its stated size", errMalformed)
		}
		if err == nil {
			err = r.accept(chunk)
		}
		if err != nil {
			return 0, err
		}
	}
	n := copy(p, r.data)
	r.data = r.data[n:]
	return n, nil
}
