package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/heddle-run/heddle/internal/base/disk"
)

// A snapshot is the revision, and then the database's file.

// Revision counts the Changes applied so far.
func (s *Store) Revision() (uint64, error) {
	return Read(s, func(r Reader) (uint64, error) { return r.Revision(), nil })
}

// WriteSnapshot is one long read, so w should be a local file.
func (s *Store) WriteSnapshot(w io.Writer) error {
	return s.View(func(r Reader) error {
		err := binary.Write(w, binary.BigEndian, r.Revision())
		if err == nil {
			_, err = r.tx.WriteTo(w)
		}
		return err
	})
}

// InstallSnapshot replaces the database with a snapshot of a later revision of the
// same history. It leaves alone one that has got as far already.
func (s *Store) InstallSnapshot(snapshot io.Reader) error {
	var offered uint64
	at, err := s.Revision()
	if err == nil {
		err = binary.Read(snapshot, binary.BigEndian, &offered)
	}
	if err == nil && offered > at {
		err = s.replace(snapshot)
	}
	if err != nil {
		return fmt.Errorf("install a snapshot in %s: %w", s.path, disk.Explain(err, s.path))
	}
	return nil
}

func (s *Store) replace(content io.Reader) error {
	draft := s.path + ".snapshot"
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(draft)
	_, err = io.Copy(file, content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	// Opened before it takes the name, so that the lock on that is never let go.
	next, err := Open(draft, "")
	if err != nil {
		return err
	}
	err = errors.Join(os.Remove(next.holderFile()), os.Rename(draft, s.path), disk.SyncDir(filepath.Dir(s.path)))
	if err != nil {
		return errors.Join(err, next.Close())
	}
	s.swap.Lock()
	defer s.swap.Unlock()
	s.db, next.db = next.db, s.db
	return next.Close()
}
