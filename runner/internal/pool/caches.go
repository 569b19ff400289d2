package pool

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/runner/internal/retry"
)

// What each cache's folder holds, beside its lockFile.
const (
	cacheFilesDir = "files"
	// versionFile has the cache's id, and a word that changes with its files.
	versionFile   = "version"
	changingFile  = "changing"
	exclusiveFile = "exclusive"
)

// exclusivePause is how often a cache that somebody has for themselves is tried again.
const exclusivePause = 20 * time.Millisecond

// Caches is a folder of mirrors, of copies of what setup made, or of build caches: what confined
// tasks have downloaded and compiled below their homes.
type Caches struct{ Dir string }

// Cache is that of one repository, or of one owner and workspace. Any number of attempts hold it at once, until Release.
type Cache struct {
	dir  string
	lock *os.File
}

// Borrow returns the cache for a key, which may be empty.
func (c Caches) Borrow(key string) (*Cache, error) {
	cache := &Cache{dir: filepath.Join(c.Dir, digest.Of([]byte(key)).String()[:32])}
	var err error
	for cache.lock == nil && err == nil {
		cache.lock, err = lockCache(cache.dir, syscall.LOCK_SH)
	}
	if err == nil && cache.Version() == "" {
		if err = cache.Change(func(string) error { return nil }); err != nil {
			cache.Release()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("open a cache: %w", disk.Explain(err, c.Dir))
	}
	return cache, nil
}

// lockCache returns nil if the cache was removed meanwhile.
func lockCache(dir string, how int) (*os.File, error) {
	path := filepath.Join(dir, lockFile)
	lock, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	if errors.Is(err, os.ErrNotExist) {
		return nil, os.MkdirAll(dir, 0o700)
	} else if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(lock.Fd()), how)
	held, _ := lock.Stat()
	if current, _ := os.Stat(path); err != nil || !os.SameFile(held, current) {
		lock.Close()
		return nil, err
	}
	return lock, nil
}

// Files returns the folder with the cache's files. Only Change may alter what lies directly in it.
func (c *Cache) Files() string { return filepath.Join(c.dir, cacheFilesDir) }

// Version differs whenever the files may.
func (c *Cache) Version() string { return readText(c.dir, versionFile) }

// ID differs once the cache has been removed and begun again.
func (c *Cache) ID() string {
	id, _, _ := strings.Cut(c.Version(), " ")
	return id
}

// Change calls change with the folder of the files, for one attempt at a time.
func (c *Cache) Change(change func(files string) error) error {
	changing := flock.New(filepath.Join(c.dir, changingFile))
	if err := changing.Lock(); err != nil {
		return err
	}
	defer func() { _ = changing.Unlock() }()
	id := c.ID()
	if id == "" {
		id = rand.Text()
	}
	next := filepath.Join(c.dir, versionFile+".next")
	return errors.Join(os.MkdirAll(c.Files(), 0o700), change(c.Files()),
		os.WriteFile(next, []byte(id+" "+rand.Text()), 0o600), os.Rename(next, filepath.Join(c.dir, versionFile)))
}

// Exclude waits until the caller is the only one to use the files. That lasts until done is
// called, or after a crash for as long as any process has lock open.
func (c *Cache) Exclude(ctx context.Context) (lock *os.File, done func(), err error) {
	if lock, err = os.OpenFile(filepath.Join(c.dir, exclusiveFile), os.O_RDONLY|os.O_CREATE, 0o600); err != nil {
		return nil, nil, err
	}
	for {
		if err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			return lock, func() { release(lock) }, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) || !retry.Sleep(ctx, exclusivePause) {
			lock.Close()
			return nil, nil, cmp.Or(context.Cause(ctx), err)
		}
	}
}

// Release gives the cache back.
func (c *Cache) Release() { release(c.lock) }

// KeepLatest removes the caches that nobody holds, but for the count that were used last.
func (c Caches) KeepLatest(count int) {
	used := c.lastUses()
	dirs := slices.Collect(maps.Keys(used))
	slices.SortFunc(dirs, func(a, b string) int { return used[b].Compare(used[a]) })
	for _, dir := range dirs[min(count, len(dirs)):] {
		_, _ = removeCache(dir) // Trim tries again, and reports a failure.
	}
}

// lastUses has the time at which each cache was used last, by its folder.
func (c Caches) lastUses() map[string]time.Time {
	entries, _ := os.ReadDir(c.Dir)
	used := map[string]time.Time{}
	for _, entry := range entries {
		dir := filepath.Join(c.Dir, entry.Name())
		if lock, err := os.Stat(filepath.Join(dir, lockFile)); err == nil {
			used[dir] = lock.ModTime()
		}
	}
	return used
}

// removeCache reports whether nobody held the cache, which is then gone.
func removeCache(dir string) (removed bool, _ error) {
	lock, err := lockCache(dir, syscall.LOCK_EX|syscall.LOCK_NB)
	if lock == nil {
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return false, nil
		}
		return false, err
	}
	defer lock.Close()
	// The lock goes last, so that nobody borrows half a cache.
	err = errors.Join(os.RemoveAll(filepath.Join(dir, versionFile)), disk.RemoveAll(filepath.Join(dir, cacheFilesDir)))
	if err != nil {
		return false, err
	}
	trash := filepath.Join(filepath.Dir(dir), trashPrefix+rand.Text())
	return true, errors.Join(os.Rename(dir, trash), disk.RemoveAll(trash))
}
