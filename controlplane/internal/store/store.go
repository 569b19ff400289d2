// Package store owns the controller's bbolt file. It applies Changes and reads
// records, and decides nothing.
package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"runtime/debug"
	"sync"

	bolt "go.etcd.io/bbolt"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/base/disk"
)

var (
	// ErrConflict means that a Change was decided against an older revision.
	ErrConflict = errors.New("the store has changed since this write was decided")
	// ErrDamaged means that the file does not hold what was written to it.
	ErrDamaged = errors.New("is damaged")
)

var (
	metaBucket  = []byte("meta")
	formatKey   = []byte("format")
	revisionKey = []byte("revision")

	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Store is an open database. Any number may read; the loop alone commits.
type Store struct {
	// swap is held to replace db, and shared to use it.
	swap sync.RWMutex
	db   *bolt.DB
	path string
}

// Close releases the file.
func (s *Store) Close() error { return s.db.Close() }

// Commit applies c atomically and durably if the store is still at c.Base.
func (s *Store) Commit(c *record.Change) error {
	s.swap.RLock()
	defer s.swap.RUnlock()
	err := s.guard(func() error {
		return s.db.Update(func(tx *bolt.Tx) error {
			if at := (Reader{tx}).Revision(); at != c.GetBase() {
				return fmt.Errorf("%w: it is at revision %d, not %d", ErrConflict, at, c.GetBase())
			}
			tables := map[record.Table]*bolt.Bucket{}
			for _, w := range c.GetWrites() {
				if tables[w.GetTable()] == nil {
					tables[w.GetTable()] = tx.Bucket(bucketName(w.GetTable()))
				}
				if err := apply(tables[w.GetTable()], w); err != nil {
					return err
				}
			}
			return putNumber(tx, revisionKey, c.GetBase()+1)
		})
	})
	if err != nil {
		return fmt.Errorf("commit to %s: %w", s.path, disk.Explain(err, s.path))
	}
	return nil
}

func apply(bucket *bolt.Bucket, w *record.Write) error {
	if bucket == nil {
		return fmt.Errorf("there is no table %v", w.GetTable())
	}
	if w.GetDelete() && w.GetPrefix() {
		return deletePrefix(bucket, w.GetKey())
	}
	if w.GetDelete() {
		return bucket.Delete(w.GetKey())
	}
	// Keys mostly arrive in order, so half-empty pages would stay half empty.
	bucket.FillPercent = 0.9
	return bucket.Put(w.GetKey(), seal(w.GetValue()))
}

// View runs read on one consistent state. An open view can hold up a commit,
// so read must not wait for the network.
func (s *Store) View(read func(Reader) error) error {
	s.swap.RLock()
	defer s.swap.RUnlock()
	return s.guard(func() error {
		return s.db.View(func(tx *bolt.Tx) error { return read(Reader{tx}) })
	})
}

// guard turns bbolt's answer to a damaged page, a panic or a memory fault,
// into an error.
func (s *Store) guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%w (%.200v)", ErrDamaged, fault)
		}
		if errors.Is(err, ErrDamaged) {
			err = fmt.Errorf("the database %s %w; it was left as it is: put a copy back, or move it away to start empty",
				s.path, err)
		}
	}()
	return use()
}

func bucketName(table record.Table) []byte { return []byte(table.String()) }

// seal appends a checksum, since bbolt checks only its two meta pages.
func seal(value []byte) []byte {
	sealed := append(make([]byte, 0, len(value)+crc32.Size), value...)
	return binary.BigEndian.AppendUint32(sealed, crc32.Checksum(value, castagnoli))
}

func unseal(sealed []byte) ([]byte, error) {
	end := len(sealed) - crc32.Size
	if end < 0 || binary.BigEndian.Uint32(sealed[end:]) != crc32.Checksum(sealed[:end], castagnoli) {
		return nil, fmt.Errorf("%w (a record fails its checksum)", ErrDamaged)
	}
	return sealed[:end], nil
}

func putNumber(tx *bolt.Tx, key []byte, n uint64) error {
	return tx.Bucket(metaBucket).Put(key, binary.BigEndian.AppendUint64(nil, n))
}

func getNumber(tx *bolt.Tx, key []byte) uint64 {
	return binary.BigEndian.Uint64(tx.Bucket(metaBucket).Get(key))
}
