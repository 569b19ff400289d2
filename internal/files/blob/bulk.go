package blob

import (
	"bytes"
	"io"
	"os"
	"sync"

	"github.com/heddle-run/heddle/internal/base/digest"
)

// maxOpenPacks bounds the files that one InBulk keeps open.
const maxOpenPacks = 16

// InBulk returns src for reading many blobs, until done is called. A store's packs stay open
// meanwhile, since opening one takes longer than reading a small blob from it.
func InBulk(src Source) (_ Source, done func()) {
	store, isStore := src.(*Store)
	if !isStore {
		return src, func() {}
	}
	b := &bulk{store: store, packs: map[string]*os.File{}}
	return b, b.close
}

type bulk struct {
	store *Store
	mu    sync.Mutex
	packs map[string]*os.File
}

func (b *bulk) Open(d digest.Digest) (io.ReadCloser, error) {
	if at, packed := b.store.packs.find(d); packed {
		if pack := b.pack(at.file); pack != nil {
			data := make([]byte, at.size)
			if _, err := pack.ReadAt(data, at.offset); err == nil && digest.Of(data) == d {
				return io.NopCloser(bytes.NewReader(data)), nil
			}
		}
	}
	return b.store.Open(d) // It knows what to do about damage.
}

// pack returns nil if the file is not to be kept open.
func (b *bulk) pack(path string) *os.File {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, tried := b.packs[path]; !tried && len(b.packs) < maxOpenPacks {
		b.packs[path], _ = os.Open(path)
	}
	return b.packs[path]
}

func (b *bulk) close() {
	for _, pack := range b.packs {
		_ = pack.Close() // It was only read.
	}
}
