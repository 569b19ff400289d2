package store

import (
	"bytes"
	"errors"
	"math"

	bolt "go.etcd.io/bbolt"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has what walks through finished runs, and removes them.

// NewestRun is at or above every run's number.
const NewestRun uint64 = math.MaxUint64

// EachRunFrom visits the runs with this number or a lower one, newest first, until visit says no.
func (r Reader) EachRunFrom(number uint64, visit func(*record.Run) bool) error {
	c := r.cursor(record.Table_TABLE_RUNS)
	key, _ := c.Seek(record.RunKey(number))
	if key == nil {
		key, _ = c.Last()
	} else if record.RunNumber(key) > number {
		key, _ = c.Prev()
	}
	for ; key != nil; key, _ = c.Prev() {
		run, err := r.Run(record.RunNumber(key))
		if err != nil || !visit(run) {
			return err
		}
	}
	return nil
}

// OldestRun returns the run with the lowest number.
func (r Reader) OldestRun() (*record.Run, error) {
	key, _ := r.cursor(record.Table_TABLE_RUNS).First()
	if key == nil {
		return nil, ErrNotFound
	}
	return r.Run(record.RunNumber(key))
}

// EachOfRun visits a run's records one at a time.
func (r Reader) EachOfRun(
	run uint64, task func(*record.Task), attempt func(*record.Attempt), landing func(*heddlev1.Landing),
) error {
	return errors.Join(
		each(r, record.Table_TABLE_TASKS, run, task),
		each(r, record.Table_TABLE_ATTEMPTS, run, attempt),
		each(r, record.Table_TABLE_LANDINGS, run, landing))
}

func each[T any, M message[T]](r Reader, table record.Table, run uint64, visit func(M)) error {
	return scan(r, table, record.RunKey(run), nil, func(_ []byte, m M) bool {
		visit(m)
		return true
	})
}

// LatestKeys returns the keys under which run is its owner's latest.
func (r Reader) LatestKeys(run *record.Run) (keys [][]byte) {
	for _, key := range record.LatestKeys(run) {
		number, err := r.value(record.Table_TABLE_LATEST, key)
		if err == nil && record.RunNumber(number) == run.GetNumber() {
			keys = append(keys, key)
		}
	}
	return keys
}

// Sweep returns nil if no run has ever been removed.
func (r Reader) Sweep() (*record.Sweep, error) { return fact[record.Sweep](r, record.SweepKey) }

// BlobHome returns nil if the blobs are in the controller's folder.
func (r Reader) BlobHome() (*record.BlobHome, error) {
	return fact[record.BlobHome](r, record.BlobHomeKey)
}

// Packs lists the objects in the bucket that hold blobs, by name.
func (r Reader) Packs() ([]*record.Pack, error) {
	return list[record.Pack](r, record.Table_TABLE_PACKS, nil, nil, All)
}

func fact[T any, M message[T]](r Reader, key string) (M, error) {
	m, err := get[T, M](r, record.Table_TABLE_FACTS, []byte(key))
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	return m, err
}

func deletePrefix(bucket *bolt.Bucket, prefix []byte) error {
	// A cursor may skip a key after a delete, and seeking again from the prefix
	// would cross every page that has been emptied so far.
	var keys [][]byte
	c := bucket.Cursor()
	for key, _ := c.Seek(prefix); key != nil && bytes.HasPrefix(key, prefix); key, _ = c.Next() {
		keys = append(keys, bytes.Clone(key))
	}
	for _, key := range keys {
		if err := bucket.Delete(key); err != nil {
			return err
		}
	}
	return nil
}
