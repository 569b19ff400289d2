package blob

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/disk"
)

// The folders of a store.
const (
	looseDir   = "loose"
	packDir    = "packs"
	tempDir    = "tmp"
	damagedDir = "damaged"
)

// abandonedAfter is the age at which an unfinished file is taken to be left by
// a crash rather than in use by another process.
const abandonedAfter = 24 * time.Hour

// Store keeps blobs in a folder. Goroutines and processes may share it.
type Store struct {
	dir       string
	packs     *packSet
	unflushed nameCounts
}

// nameCounts holds the files whose names may be visible but are not yet flushed.
// Several batches may bring the same one.
type nameCounts struct {
	mu     sync.Mutex
	counts map[string]int
}

func (n *nameCounts) add(files []stagedFile, by int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, file := range files {
		n.counts[file.final] += by
		if n.counts[file.final] == 0 {
			delete(n.counts, file.final)
		}
	}
}

func (n *nameCounts) has(path string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.counts[path] > 0
}

// Open opens the store in dir, creating it if need be.
func Open(dir string) (*Store, error) {
	s := &Store{dir: dir, unflushed: nameCounts{counts: map[string]int{}}}
	err := s.createFolders()
	if err == nil {
		s.packs, err = openPackSet(s.path(packDir))
	}
	if err != nil {
		return nil, fmt.Errorf("open the blob store: %w", disk.Explain(err, dir))
	}
	s.removeAbandoned(tempDir)
	return s, nil
}

func (s *Store) createFolders() error {
	created := false
	for _, name := range []string{looseDir, packDir, tempDir, damagedDir} {
		if info, err := os.Stat(s.path(name)); err == nil && info.IsDir() {
			continue
		}
		if err := os.MkdirAll(s.path(name), 0o700); err != nil {
			return err
		}
		created = true
	}
	if !created {
		return nil
	}
	return errors.Join(disk.SyncDir(s.dir), disk.SyncDir(filepath.Dir(s.dir)))
}

func (s *Store) removeAbandoned(folder string) {
	entries, _ := os.ReadDir(s.path(folder))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > abandonedAfter {
			_ = os.Remove(filepath.Join(s.dir, folder, entry.Name()))
		}
	}
}

// Close releases the store. Readers that are open stay usable.
func (s *Store) Close() error { return s.packs.close() }

func (s *Store) path(folder string) string { return filepath.Join(s.dir, folder) }

func (s *Store) loosePath(d digest.Digest) string {
	return filepath.Join(s.dir, looseDir, d.String())
}

// Has reports whether the store holds d durably. It does not check the bytes.
func (s *Store) Has(d digest.Digest) bool {
	_, err := s.Size(d)
	return err == nil
}

// Size returns the size of a blob.
func (s *Store) Size(d digest.Digest) (int64, error) {
	if d == digest.Empty {
		return 0, nil
	}
	at, err := s.locate(d)
	if err == nil && s.unflushed.has(at.file) {
		// The caller may record the blob before its writer has flushed its name.
		err = disk.SyncDir(filepath.Dir(at.file))
	}
	return at.size, err
}

// location is where a blob's bytes lie.
type location struct {
	file         string
	offset, size int64
	packed       bool
}

func (s *Store) locate(d digest.Digest) (location, error) {
	if at, ok := s.packs.find(d); ok {
		return at, nil
	}
	path := s.loosePath(d)
	info, err := os.Stat(path)
	if err == nil {
		return location{file: path, size: info.Size()}, nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = s.packs.refresh()
	}
	if err != nil {
		return location{}, fmt.Errorf("look for blob %s: %w", d, err)
	}
	if at, ok := s.packs.find(d); ok {
		return at, nil
	}
	return location{}, fmt.Errorf("blob %s in %s: %w", d, s.dir, ErrNotFound)
}

// Open implements Source. A blob that turns out to be damaged is set aside, so
// that storing it again mends it.
func (s *Store) Open(d digest.Digest) (io.ReadCloser, error) {
	if d == digest.Empty {
		return Memory{}.Open(d)
	}
	at, err := s.locate(d)
	if err != nil {
		return nil, err
	}
	if at.packed {
		return s.openPacked(d, at)
	}
	file, err := os.Open(at.file)
	if err != nil {
		return nil, fmt.Errorf("read blob %s: %w", d, err)
	}
	return Verify(file, digest.Ref{Digest: d, Size: at.size}, func() error {
		opened, _ := file.Stat()
		if current, err := os.Stat(at.file); err == nil && os.SameFile(opened, current) {
			_ = os.Rename(at.file, filepath.Join(s.dir, damagedDir, d.String()))
		}
		return damaged(d, at)
	}), nil
}

func (s *Store) openPacked(d digest.Digest, at location) (io.ReadCloser, error) {
	data, err := readPacked(at)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read blob %s: %w", d, err)
	}
	if err == nil && digest.Of(data) == d {
		return io.NopCloser(bytes.NewReader(data)), nil
	}
	if current, _ := s.packs.find(d); current != at { // It has been moved out of that pack meanwhile.
		return s.Open(d)
	}
	s.packs.setAside(d, at)
	if s.Has(d) { // Another process found the damage first and mended it.
		return s.Open(d)
	}
	return nil, damaged(d, at)
}

func damaged(d digest.Digest, at location) error {
	return fmt.Errorf("blob %s in %s is %w; it has been set aside, and sending it again replaces it", d, at.file,
		ErrDamaged)
}
