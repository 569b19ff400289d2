package bucket

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/files/blob"
)

const (
	packFolder = "packs/"
	// maxPackedBytes is the size of the largest blob that shares an object. A
	// larger one is a pack of its own, and is streamed rather than cached.
	maxPackedBytes = 1 << 20
	// A pack is closed at either of these. The second bounds its record.
	packBytes = 4 << 20
	packBlobs = 4096
)

// Catalog records which packs there are. A pack is added once it is durable,
// and deleted only after it has been removed. Both calls fail for a controller
// that is no longer in charge, which so can delete nothing.
type Catalog interface {
	AddPack(*record.Pack) error
	RemovePacks(names []string) error
}

// Blobs keeps blobs in packs, so that a snapshot of many files takes few
// requests. Which blobs there are, it knows from the catalog without asking the bucket.
type Blobs struct {
	// ctx ends every request when the store's user has stopped.
	ctx      context.Context
	client   *Client
	cache    *Cache
	catalog  Catalog
	fetching singleflight.Group

	mu    sync.RWMutex
	packs map[string]*pack
	index map[digest.Digest]place
}

type pack struct {
	*record.Pack
	size int64
}

// place is where a blob's bytes lie.
type place struct {
	pack         *pack
	offset, size int64
}

func (p *pack) entries() iter.Seq2[digest.Digest, place] {
	return func(yield func(digest.Digest, place) bool) {
		at := place{pack: p}
		for i, size := range p.GetSizes() {
			at.offset += at.size
			at.size = size
			if !yield(digest.Digest(p.GetSha256()[i*len(digest.Digest{}):]), at) {
				return
			}
		}
	}
}

// NewBlobs returns the store that has the catalog's packs, given oldest first.
func NewBlobs(ctx context.Context, client *Client, cache *Cache, catalog Catalog, packs []*record.Pack) *Blobs {
	b := &Blobs{
		ctx:     ctx,
		client:  client,
		cache:   cache,
		catalog: catalog,
		packs:   map[string]*pack{},
		index:   map[digest.Digest]place{},
	}
	for _, rec := range packs {
		b.learn(rec)
	}
	return b
}

func (b *Blobs) learn(rec *record.Pack) {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := &pack{Pack: rec}
	b.packs[rec.GetName()] = p
	for d, at := range p.entries() {
		b.index[d] = at
		p.size += at.size
	}
}

func (b *Blobs) find(d digest.Digest) (place, bool) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	at, ok := b.index[d]
	return at, ok
}

func (b *Blobs) locate(d digest.Digest) (place, error) {
	at, ok := b.find(d)
	if !ok && d != digest.Empty {
		return at, fmt.Errorf("blob %s in %s: %w", d, b.client.Location(), blob.ErrNotFound)
	}
	return at, nil
}

// Size returns the size of a durable blob.
func (b *Blobs) Size(d digest.Digest) (int64, error) {
	at, err := b.locate(d)
	return at.size, err
}

// Open implements blob.Source. A blob that turns out to be lost or damaged
// counts as missing from then on, so that storing it again mends it.
func (b *Blobs) Open(d digest.Digest) (io.ReadCloser, error) {
	if d == digest.Empty {
		return blob.Memory{}.Open(d)
	}
	at, err := b.locate(d)
	if err != nil {
		return nil, err
	}
	content, err := b.openAt(d, at)
	if !errors.Is(err, ErrNoObject) {
		return content, err
	}
	if current, _ := b.find(d); current == at { // Otherwise it has been repacked meanwhile.
		if err := b.client.ConfirmLoss(b.ctx); err != nil {
			return nil, err
		}
		b.withdraw(at.pack)
	}
	return b.Open(d)
}

func (b *Blobs) openAt(d digest.Digest, at place) (io.ReadCloser, error) {
	name := at.pack.GetName()
	damaged := func() error {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.index[d] == at {
			delete(b.index, d)
		}
		return fmt.Errorf("blob %s in %s/%s%s is %w; sending it again replaces it",
			d, b.client.Location(), packFolder, name, blob.ErrDamaged)
	}
	if at.size > maxPackedBytes {
		content, err := b.client.Open(b.ctx, packFolder+name)
		if err != nil {
			return nil, err
		}
		return blob.Verify(content, digest.Ref{Digest: d, Size: at.size}, damaged), nil
	}
	data := b.cache.read(name, at.offset, at.size)
	if digest.Of(data) != d {
		whole, err := b.fetch(at.pack)
		if err != nil {
			return nil, err
		}
		if int64(len(whole)) < at.offset+at.size {
			return nil, damaged()
		}
		data = whole[at.offset:][:at.size]
		if digest.Of(data) != d {
			return nil, damaged()
		}
	}
	return io.NopCloser(bytes.NewReader(data)), nil
}

func (b *Blobs) fetch(p *pack) ([]byte, error) {
	data, err, _ := b.fetching.Do(p.GetName(), func() (any, error) {
		data, err := b.client.Get(b.ctx, packFolder+p.GetName(), p.size)
		if err == nil {
			b.cache.add(p.GetName(), data)
		}
		return data, err
	})
	return data.([]byte), err
}

// withdraw makes the blobs that are looked for in a pack missing.
func (b *Blobs) withdraw(p *pack) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for d, at := range p.entries() {
		if b.index[d] == at {
			delete(b.index, d)
		}
	}
}

// Prefetch brings packs into the cache side by side. A failure is left to the
// reads that follow.
func (b *Blobs) Prefetch(digests []digest.Digest) {
	group, ctx := errgroup.WithContext(b.ctx)
	group.SetLimit(Parallel)
	seen, room := map[*pack]bool{}, b.cache.limit/4
	for _, d := range digests {
		at, ok := b.find(d)
		if !ok || at.size > maxPackedBytes || seen[at.pack] {
			continue
		}
		seen[at.pack] = true
		room -= at.pack.size
		if room < 0 || ctx.Err() != nil {
			break
		}
		if !b.cache.has(at.pack.GetName()) {
			group.Go(func() error {
				_, err := b.fetch(at.pack)
				return err
			})
		}
	}
	_ = group.Wait()
}
