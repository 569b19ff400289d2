package blob

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/disk"
)

const (
	// maxPackedBytes is the size of the largest blob that goes into a pack.
	maxPackedBytes = 256 << 10
	// minPackBlobs is the fewest blobs that are worth a pack: each pack saves
	// flushes, but costs memory in every process that looks for a blob.
	minPackBlobs = 8
)

var errBatchEnded = errors.New("the batch of blobs has already ended")

// Batch stores several blobs with few flushes. One goroutine uses it, and ends
// it with Commit or Abort.
type Batch struct {
	store  *Store
	added  map[digest.Digest]bool
	buffer bytes.Buffer
	held   Memory // small blobs, while they are too few for a pack
	pack   *packWriter
	staged []stagedFile
	// failure is kept, so that a batch that lost a blob can never commit.
	failure error
}

// stagedFile is complete and flushed, and lacks only its name.
type stagedFile struct{ temp, final string }

// NewBatch starts a batch.
func (s *Store) NewBatch() *Batch {
	return &Batch{store: s, added: map[digest.Digest]bool{}, held: Memory{}}
}

// NewWriter is NewBatch for a caller that may have another kind of store.
func (s *Store) NewWriter() Writer { return s.NewBatch() }

// Add reads one blob to its end. The blob is not in the store before Commit.
func (b *Batch) Add(r io.Reader) (digest.Ref, error) {
	if b.failure != nil {
		return digest.Ref{}, b.failure
	}
	b.buffer.Reset()
	if _, err := b.buffer.ReadFrom(io.LimitReader(r, maxPackedBytes+1)); err != nil {
		return digest.Ref{}, err
	}
	data := b.buffer.Bytes()
	if len(data) > maxPackedBytes {
		ref, err := b.stage(io.MultiReader(&b.buffer, r), b.isNew)
		return ref, disk.Explain(err, b.store.dir)
	}
	ref := digest.Ref{Digest: digest.Of(data), Size: int64(len(data))}
	if b.isNewSmall(ref.Digest) {
		b.failure = disk.Explain(b.addSmall(ref.Digest, data), b.store.dir)
	}
	return ref, b.failure
}

func (b *Batch) isNew(d digest.Digest) bool { return !b.added[d] && !b.store.Has(d) }

// isNewSmall asks the disk only until a pack has been begun. One more copy there costs less than the question.
func (b *Batch) isNewSmall(d digest.Digest) bool {
	if _, packed := b.store.packs.find(d); b.pack != nil && !packed {
		return d != digest.Empty && !b.added[d]
	}
	return b.isNew(d)
}

func (b *Batch) addSmall(d digest.Digest, data []byte) error {
	b.added[d] = true
	if b.pack != nil {
		return b.pack.add(d, data)
	}
	b.held[d] = bytes.Clone(data)
	if len(b.held) < minPackBlobs {
		return nil
	}
	file, err := b.createTemp()
	if err != nil {
		return err
	}
	b.pack = newPackWriter(file)
	for d, data := range b.held {
		if err := b.pack.add(d, data); err != nil {
			return err
		}
	}
	clear(b.held)
	return nil
}

func (b *Batch) createTemp() (*os.File, error) {
	return os.OpenFile(filepath.Join(b.store.dir, tempDir, rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

// stage writes a loose blob, and keeps it if its digest is wanted.
func (b *Batch) stage(r io.Reader, wanted func(digest.Digest) bool) (digest.Ref, error) {
	file, err := b.createTemp()
	if err != nil {
		return digest.Ref{}, err
	}
	defer file.Close()
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(file, hash), io.LimitReader(r, MaxBytes+1))
	if size > MaxBytes {
		err = fmt.Errorf("the content is %w of %s", ErrTooLarge, humanize.IBytes(MaxBytes))
	}
	ref := digest.Ref{Digest: digest.Digest(hash.Sum(nil)), Size: size}
	if err == nil && wanted(ref.Digest) {
		if err = file.Sync(); err == nil {
			b.added[ref.Digest] = true
			b.staged = append(b.staged, stagedFile{file.Name(), b.store.loosePath(ref.Digest)})
			return ref, nil
		}
	}
	_ = os.Remove(file.Name())
	return ref, err
}

// Commit returns once every blob that was added is durable.
func (b *Batch) Commit() error {
	defer b.Abort()
	if b.failure != nil {
		return b.failure
	}
	err := b.stageSmall()
	if err == nil {
		err = b.publish()
	}
	return disk.Explain(err, b.store.dir)
}

func (b *Batch) stageSmall() error {
	for _, data := range b.held {
		if _, err := b.stage(bytes.NewReader(data), func(digest.Digest) bool { return true }); err != nil {
			return err
		}
	}
	if b.pack == nil {
		return nil
	}
	name, err := b.pack.finish()
	if err != nil {
		return err
	}
	b.staged = append(b.staged, stagedFile{b.pack.file.Name(), filepath.Join(b.store.dir, packDir, name)})
	return b.pack.file.Sync()
}

func (b *Batch) publish() error {
	if len(b.staged) == 0 {
		return nil
	}
	b.store.unflushed.add(b.staged, 1)
	defer b.store.unflushed.add(b.staged, -1)
	folders := map[string]bool{}
	for ; len(b.staged) > 0; b.staged = b.staged[1:] {
		if err := os.Rename(b.staged[0].temp, b.staged[0].final); err != nil {
			return err
		}
		folders[filepath.Dir(b.staged[0].final)] = true
	}
	for folder := range folders {
		if err := disk.SyncDir(folder); err != nil {
			return err
		}
	}
	if b.pack != nil {
		return b.store.packs.announce()
	}
	return nil
}

// Abort drops what has not been committed. It is safe to defer.
func (b *Batch) Abort() {
	if b.pack != nil {
		_ = b.pack.file.Close()
		_ = os.Remove(b.pack.file.Name())
	}
	for _, file := range b.staged {
		_ = os.Remove(file.temp)
	}
	*b = Batch{failure: errBatchEnded}
}
