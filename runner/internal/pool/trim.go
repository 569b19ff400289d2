package pool

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/heddle-run/heddle/internal/base/disk"
)

// sizeFile holds the size of a checkout or a store, and the time of the use after which it was measured.
const sizeFile = "size"

// Limits bound the blobs, checkouts, build caches and mirrors together.
type Limits struct {
	Bytes int64
	// Age is how long each is kept unused.
	Age time.Duration
}

// Trim removes what is too old, and then what is over the size. The blobs may
// take half of that, and the checkouts, build caches and mirrors that were used last get
// the rest. What is in use counts, but stays.
func Trim(ctx context.Context, blobs *Blobs, checkouts Pool, caches []Caches, limits Limits, now time.Time) error {
	oldest := now.Add(-limits.Age)
	kept, err := blobs.trim(ctx, limits.Bytes/2, oldest)
	folders := checkouts.list(ctx)
	for _, kind := range caches {
		folders = append(folders, kind.list(ctx)...)
	}
	return errors.Join(err, trimFolders(ctx, folders, limits.Bytes-kept, oldest))
}

// trim returns the size of what is left.
func (b *Blobs) trim(ctx context.Context, limit int64, oldest time.Time) (kept int64, err error) {
	sizes := map[string]int64{}
	for _, folder := range b.folders(storePrefix) {
		var used time.Time
		if pins, err := os.Stat(filepath.Join(folder, pinsDir)); err == nil {
			used = pins.ModTime()
		}
		sizes[folder] = sizeAfter(ctx, folder, used)
		if ctx.Err() != nil {
			return 0, nil
		}
		if (sizes[folder] > limit || !used.IsZero() && used.Before(oldest)) && !isRetired(folder) {
			// Another runner may have removed it meanwhile.
			failure := os.WriteFile(filepath.Join(folder, retiredFile), nil, 0o600)
			if !errors.Is(failure, fs.ErrNotExist) {
				err = errors.Join(err, failure)
			}
		}
	}
	b.leave(func(s *store) bool { return len(s.borrowers) == 0 && isRetired(s.dir) })
	err = errors.Join(err, b.locked(func() (err error) {
		for _, folder := range b.folders(storePrefix) {
			if !isRetired(folder) || isPinned(folder) {
				kept += sizes[folder]
				continue
			}
			err = errors.Join(err, os.Rename(folder, filepath.Join(b.dir, trashPrefix+filepath.Base(folder))))
		}
		return err
	}))
	for _, folder := range b.folders(trashPrefix) {
		err = errors.Join(err, disk.RemoveAll(folder))
	}
	return kept, err
}

// keptFolder is a checkout, a build cache or a mirror.
type keptFolder struct {
	used time.Time
	size int64
	// remove reports whether nobody held it.
	remove func() (bool, error)
}

func (p Pool) list(ctx context.Context) (folders []keptFolder) {
	for number := 0; ; number++ {
		place := p.folder(number)
		lock, err := os.Stat(filepath.Join(place, lockFile))
		if err != nil {
			return folders
		}
		if _, err := os.Lstat(filepath.Join(place, checkoutDir)); err != nil {
			continue
		}
		folders = append(folders, keptFolder{lock.ModTime(), sizeAfter(ctx, place, lock.ModTime()), func() (bool, error) {
			b, err := tryFolder(place)
			if b == nil {
				return false, err
			}
			defer b.Release()
			return true, b.Empty()
		}})
	}
}

func (c Caches) list(ctx context.Context) (folders []keptFolder) {
	for dir, used := range c.lastUses() {
		remove := func() (bool, error) { return removeCache(dir) }
		folders = append(folders, keptFolder{used, sizeAfter(ctx, dir, used), remove})
	}
	return folders
}

func trimFolders(ctx context.Context, folders []keptFolder, limit int64, oldest time.Time) (err error) {
	var total int64
	for _, folder := range folders {
		total += folder.size
	}
	slices.SortFunc(folders, func(a, b keptFolder) int { return a.used.Compare(b.used) })
	for _, folder := range folders {
		if ctx.Err() != nil || total <= limit && !folder.used.Before(oldest) {
			break
		}
		removed, failure := folder.remove()
		if removed {
			total -= folder.size
		}
		err = errors.Join(err, failure)
	}
	return err
}

// sizeAfter walks a folder only once after each use. It takes no lock, which
// would send an attempt to a cold checkout meanwhile.
func sizeAfter(ctx context.Context, dir string, used time.Time) (size int64) {
	var measured int64
	if _, err := fmt.Sscan(readText(dir, sizeFile), &size, &measured); err == nil && measured == used.UnixNano() {
		return size
	}
	size = measure(ctx, dir)
	if ctx.Err() == nil {
		_ = os.WriteFile(filepath.Join(dir, sizeFile), fmt.Append(nil, size, used.UnixNano()), 0o600) // It only saves a walk.
	}
	return size
}

// measure returns the disk space of what can be read below dir.
func measure(ctx context.Context, dir string) (size int64) {
	const blockBytes = 512
	linked := map[uint64]bool{} // A git pack has several names.
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		var stat syscall.Stat_t
		if err == nil && syscall.Lstat(path, &stat) == nil && !linked[stat.Ino] {
			size += stat.Blocks * blockBytes
			if stat.Nlink > 1 {
				linked[stat.Ino] = true
			}
		}
		return ctx.Err()
	})
	return size
}
