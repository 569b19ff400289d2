package bucket

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/files/blob"
)

// parallelPacks bounds the memory of one writer.
const parallelPacks = 4

// writer sends each pack as soon as it is full, so some of its blobs may be
// stored even if it is aborted.
type writer struct {
	blobs   *Blobs
	ctx     context.Context
	cancel  context.CancelFunc
	sending *errgroup.Group
	added   map[digest.Digest]bool
	buffer  bytes.Buffer
	// open is the pack that is being filled, and data its content.
	open *record.Pack
	data []byte
}

// NewWriter starts storing blobs.
func (b *Blobs) NewWriter() blob.Writer { return b.newWriter() }

func (b *Blobs) newWriter() *writer {
	w := &writer{blobs: b, added: map[digest.Digest]bool{}, open: &record.Pack{}}
	w.ctx, w.cancel = context.WithCancel(b.ctx)
	w.sending, w.ctx = errgroup.WithContext(w.ctx)
	w.sending.SetLimit(parallelPacks)
	return w
}

func (w *writer) Add(r io.Reader) (digest.Ref, error) {
	if w.ctx.Err() != nil {
		if err := w.sending.Wait(); err != nil {
			return digest.Ref{}, err
		}
	}
	w.buffer.Reset()
	if _, err := w.buffer.ReadFrom(io.LimitReader(r, maxPackedBytes+1)); err != nil {
		return digest.Ref{}, err
	}
	data := w.buffer.Bytes()
	if len(data) > maxPackedBytes {
		ref, err := w.addLarge(io.MultiReader(&w.buffer, r))
		return ref, disk.Explain(err, w.blobs.cache.dir)
	}
	ref := digest.Ref{Digest: digest.Of(data), Size: int64(len(data))}
	if w.takes(ref.Digest) {
		w.addSmall(ref.Digest, data)
	}
	return ref, nil
}

func (w *writer) takes(d digest.Digest) bool {
	if _, held := w.blobs.find(d); held || w.added[d] || d == digest.Empty {
		return false
	}
	w.added[d] = true
	return true
}

func (w *writer) addSmall(d digest.Digest, data []byte) {
	w.open.Sha256 = append(w.open.Sha256, d[:]...)
	w.open.Sizes = append(w.open.Sizes, int64(len(data)))
	w.data = append(w.data, data...)
	if len(w.data) >= packBytes || len(w.open.GetSizes()) == packBlobs {
		w.closePack()
	}
}

func (w *writer) closePack() {
	rec, data := w.open, w.data
	if len(data) == 0 {
		return
	}
	w.open, w.data = &record.Pack{}, nil
	w.sending.Go(func() error {
		if err := w.send(rec, bytes.NewReader(data), int64(len(data))); err != nil {
			return err
		}
		w.blobs.cache.add(rec.GetName(), data)
		return nil
	})
}

// addLarge goes through the local disk, since a request needs the size first,
// and may have to be repeated.
func (w *writer) addLarge(r io.Reader) (digest.Ref, error) {
	file, err := os.CreateTemp(w.blobs.cache.dir, "upload-")
	if err != nil {
		return digest.Ref{}, err
	}
	_ = os.Remove(file.Name()) // The next start empties the folder anyway.
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(file, hash), io.LimitReader(r, blob.MaxBytes+1))
	if size > blob.MaxBytes {
		err = fmt.Errorf("the content is %w of %s", blob.ErrTooLarge, humanize.IBytes(blob.MaxBytes))
	}
	ref := digest.Ref{Digest: digest.Digest(hash.Sum(nil)), Size: size}
	if err != nil || !w.takes(ref.Digest) {
		_ = file.Close()
		return ref, err
	}
	w.sending.Go(func() error {
		defer file.Close()
		return w.send(&record.Pack{Sha256: ref.Digest[:], Sizes: []int64{size}}, io.NewSectionReader(file, 0, size), size)
	})
	return ref, nil
}

func (w *writer) send(rec *record.Pack, content io.ReadSeeker, size int64) error {
	// In the order of time, so that a pack that mends another is learned after it.
	rec.Name = fmt.Sprintf("%016x-%s", time.Now().UnixNano(), rand.Text())
	if err := w.blobs.client.Put(w.ctx, packFolder+rec.GetName(), content, size); err != nil {
		return err
	}
	if err := w.blobs.catalog.AddPack(rec); err != nil {
		return err
	}
	w.blobs.learn(rec)
	return nil
}

func (w *writer) Commit() error {
	defer w.cancel()
	w.closePack()
	return w.sending.Wait()
}

func (w *writer) Abort() {
	w.cancel()
	_ = w.sending.Wait()
}
