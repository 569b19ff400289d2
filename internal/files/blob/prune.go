package blob

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/disk"
)

// Sieve says which blobs a Prune may take. Its answers may change from
// unwanted to wanted while the Prune goes on.
type Sieve interface {
	Wanted(digest.Digest) bool
	// Drop calls forget unless one of digests has become wanted, and lets none
	// become so until forget has returned. It reports whether it did.
	Drop(digests []digest.Digest, forget func()) bool
}

// Pruned counts what a Prune took.
type Pruned struct {
	Blobs int
	Bytes int64
}

// Add counts more.
func (p *Pruned) Add(blobs int, size int64) {
	p.Blobs += blobs
	p.Bytes += size
}

// WorthRepacking keeps a large pack from being copied for the sake of a few bytes.
func WorthRepacking(unwanted, total int64) bool {
	const small = 1 << 20
	return total <= small || unwanted >= total/10
}

// Prune removes the blobs that are not wanted, or with dryRun only counts
// them. No other process may be using the store.
func (s *Store) Prune(ctx context.Context, sieve Sieve, dryRun bool) (pruned Pruned, err error) {
	if !dryRun {
		s.removeAbandoned(tempDir)
		s.removeAbandoned(damagedDir)
	}
	// Loose blobs go first, which makes room for the copies of packs.
	err = s.eachLoose(ctx, func(ref digest.Ref) (err error) {
		remove := func() { err = os.Remove(s.loosePath(ref.Digest)) }
		if !sieve.Wanted(ref.Digest) && (dryRun || sieve.Drop([]digest.Digest{ref.Digest}, remove)) && err == nil {
			pruned.Add(1, ref.Size)
		}
		return ignoreAbsence(err)
	})
	if err == nil {
		err = s.eachPack(ctx, func(path string, entries []packEntry) error {
			return s.prunePack(path, entries, sieve, dryRun, &pruned)
		})
	}
	if err != nil {
		return pruned, fmt.Errorf("remove unused blobs: %w", disk.Explain(err, s.dir))
	}
	return pruned, nil
}

// Each visits every blob, those of one pack in a row.
func (s *Store) Each(ctx context.Context, visit func(digest.Ref) error) error {
	if err := s.eachLoose(ctx, visit); err != nil {
		return err
	}
	return s.eachPack(ctx, func(_ string, entries []packEntry) error {
		for _, entry := range entries {
			if current, _ := s.packs.find(entry.digest); current != entry.at {
				continue
			}
			if err := visit(digest.Ref{Digest: entry.digest, Size: entry.at.size}); err != nil {
				return err
			}
		}
		return nil
	})
}

func ignoreAbsence(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (s *Store) eachLoose(ctx context.Context, visit func(digest.Ref) error) error {
	entries, err := os.ReadDir(s.path(looseDir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		d, err := digest.Parse(entry.Name())
		if err != nil {
			continue
		}
		info, err := entry.Info()
		if err == nil {
			err = visit(digest.Ref{Digest: d, Size: info.Size()})
		}
		if err := errors.Join(ignoreAbsence(err), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) eachPack(ctx context.Context, visit func(path string, entries []packEntry) error) error {
	if err := s.packs.refresh(); err != nil {
		return err
	}
	for _, path := range s.packs.list() {
		index, err := readIndex(path)
		if err == nil && index != nil {
			err = visit(path, entriesOf(path, index))
		}
		if err := errors.Join(ignoreAbsence(err), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// prunePack copies what is wanted of a pack, and then removes it.
func (s *Store) prunePack(path string, entries []packEntry, sieve Sieve, dryRun bool, pruned *Pruned) error {
	var wanted []packEntry
	var unwanted []digest.Digest
	var total, wantedBytes int64
	for _, entry := range entries {
		total += entry.at.size
		switch current, _ := s.packs.find(entry.digest); {
		case current != entry.at: // It is damaged here, or another pack has it too.
		case sieve.Wanted(entry.digest):
			wanted = append(wanted, entry)
			wantedBytes += entry.at.size
		default:
			unwanted = append(unwanted, entry.digest)
		}
	}
	if len(wanted) == len(entries) || !WorthRepacking(total-wantedBytes, total) {
		return nil
	}
	if !dryRun {
		if err := s.repack(wanted); err != nil {
			return err
		}
		if !sieve.Drop(unwanted, func() { s.packs.forget(path, entries) }) {
			return nil
		}
		if err := removePack(path); err != nil {
			return err
		}
	}
	pruned.Add(len(unwanted), total-wantedBytes)
	return nil
}

// repack stores blobs a second time, and has the index point at the copies.
func (s *Store) repack(entries []packEntry) error {
	batch := s.NewBatch()
	defer batch.Abort()
	for _, entry := range entries {
		data, err := readPacked(entry.at)
		if err == nil {
			// Damage is carried over, and found by whoever reads the blob.
			err = batch.addSmall(entry.digest, data)
		}
		if err != nil {
			return err
		}
	}
	if err := batch.Commit(); err != nil {
		return err
	}
	return s.packs.refresh()
}

func removePack(path string) error {
	if err := os.Remove(path); err != nil {
		return err
	}
	entries, err := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), filepath.Base(path)+".") {
			_ = os.Remove(filepath.Join(filepath.Dir(path), entry.Name()))
		}
	}
	return err
}
