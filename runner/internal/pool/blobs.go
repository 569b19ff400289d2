package pool

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/files/blob"
)

const (
	// storePrefix starts the name of each store's folder, and trashPrefix that of one being removed.
	storePrefix = "blobs"
	trashPrefix = "trash-"
	// storesLock is held while a store is chosen, pinned or taken away.
	storesLock = "stores.lock"
	// A store with a retiredFile is lent to no further attempt.
	retiredFile = "retired"
	// pinsDir has a link to the state folder of each runner that needs the store.
	// Unlike a lock, it outlasts a runner that dies with results undelivered. The
	// folder's time is that of the store's last use.
	pinsDir = "pins"
)

// Blobs is one runner's use of the blob cache in a folder, which other runners
// may share. Nothing is ever taken out of a store, so an attempt can rely on what
// it has fetched. A store is instead retired as a whole, and removed once the last
// attempt that borrowed it has been answered.
type Blobs struct {
	dir, owner string

	mu      sync.Mutex
	open    map[string]*store // by folder
	current *store
}

type store struct {
	*blob.Store
	dir       string
	borrowers map[string]bool
}

// OpenBlobs opens the cache in dir for the runner whose state folder is owner.
// The undelivered attempts, of an earlier process, borrow every store.
func OpenBlobs(dir, owner string, undelivered []string) (*Blobs, error) {
	b := &Blobs{dir: dir, owner: owner, open: map[string]*store{}}
	err := b.locked(func() error {
		for _, folder := range b.folders(storePrefix) {
			if len(undelivered) == 0 {
				_ = os.Remove(b.pin(folder)) // It is there only after a crash.
				continue
			}
			s, err := b.enter(folder)
			if err != nil {
				return err
			}
			for _, attempt := range undelivered {
				s.borrowers[attempt] = true
			}
		}
		return nil
	})
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (b *Blobs) locked(change func() error) error {
	lock := flock.New(filepath.Join(b.dir, storesLock))
	err := os.MkdirAll(b.dir, 0o700)
	if err == nil {
		err = lock.Lock()
	}
	if err == nil {
		err = errors.Join(change(), lock.Unlock())
	}
	if err != nil {
		return fmt.Errorf("open the blob cache: %w", disk.Explain(err, b.dir))
	}
	return nil
}

func (b *Blobs) folders(prefix string) (found []string) {
	entries, _ := os.ReadDir(b.dir) // A folder that cannot be read fails the next write.
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), prefix) {
			found = append(found, filepath.Join(b.dir, entry.Name()))
		}
	}
	return found
}

func (b *Blobs) pin(folder string) string {
	return filepath.Join(folder, pinsDir, digest.Of([]byte(b.owner)).String()[:32])
}

// enter needs the stores' lock.
func (b *Blobs) enter(folder string) (*store, error) {
	if s := b.open[folder]; s != nil {
		return s, nil
	}
	err := os.MkdirAll(filepath.Join(folder, pinsDir), 0o700)
	if err == nil {
		err = os.Symlink(b.owner, b.pin(folder))
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	opened, err := blob.Open(folder)
	if err != nil {
		return nil, err
	}
	b.open[folder] = &store{Store: opened, dir: folder, borrowers: map[string]bool{}}
	return b.open[folder], nil
}

func isRetired(folder string) bool {
	_, err := os.Lstat(filepath.Join(folder, retiredFile))
	return err == nil
}

// Borrow returns the store for an attempt, which stays whole until Return.
func (b *Blobs) Borrow(attempt string) (*blob.Store, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.current == nil || isRetired(b.current.dir) {
		if err := b.locked(b.chooseStore); err != nil {
			return nil, err
		}
	}
	b.current.borrowers[attempt] = true
	touch(filepath.Join(b.current.dir, pinsDir))
	return b.current.Store, nil
}

func (b *Blobs) chooseStore() (err error) {
	for _, folder := range b.folders(storePrefix) {
		if !isRetired(folder) {
			b.current, err = b.enter(folder)
			return err
		}
	}
	folder, err := os.MkdirTemp(b.dir, storePrefix+"-")
	if err == nil {
		b.current, err = b.enter(folder)
	}
	return err
}

// Return says that an attempt's result needs no blob any more.
func (b *Blobs) Return(attempt string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range b.open {
		if s.borrowers[attempt] {
			delete(s.borrowers, attempt)
			touch(filepath.Join(s.dir, pinsDir))
		}
	}
}

// Open implements blob.Source, with every store that is borrowed.
func (b *Blobs) Open(d digest.Digest) (io.ReadCloser, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range b.open {
		if content, err := s.Open(d); !errors.Is(err, blob.ErrNotFound) {
			return content, err
		}
	}
	return blob.Memory{}.Open(d)
}

// Close leaves the stores that undelivered results have borrowed pinned.
func (b *Blobs) Close() {
	b.leave(func(*store) bool { return true })
}

func (b *Blobs) leave(done func(*store) bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for folder, s := range b.open {
		if !done(s) {
			continue
		}
		_ = s.Close() // Nothing in it waits to be written.
		if len(s.borrowers) == 0 {
			_ = os.Remove(b.pin(folder)) // One that stays goes at the next start, or with the state folder.
		}
		delete(b.open, folder)
		if b.current == s {
			b.current = nil
		}
	}
}

// isPinned passes over the pins of runners whose state folders are gone.
func isPinned(folder string) bool {
	pins, err := os.ReadDir(filepath.Join(folder, pinsDir))
	for _, pin := range pins {
		if _, err := os.Stat(filepath.Join(folder, pinsDir, pin.Name())); !errors.Is(err, fs.ErrNotExist) {
			return true
		}
	}
	return err != nil && !errors.Is(err, fs.ErrNotExist)
}

// touch notes a use. Only the choice of what to evict depends on it.
func touch(path string) { _ = os.Chtimes(path, time.Time{}, time.Now()) }
