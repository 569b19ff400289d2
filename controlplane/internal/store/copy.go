package store

import (
	"errors"
	"fmt"
	"os"

	bolt "go.etcd.io/bbolt"

	"github.com/heddle-run/heddle/internal/base/disk"
)

// Copy is the database as it was at one moment. It can only be read.
type Copy struct {
	*Store
	// File has its bytes. It has no name, so a crash leaves nothing behind.
	File *os.File
}

// Copy copies the database to the disk beside it, so that a slow reader holds
// up no commit. One copy may be in the making at a time.
func (s *Store) Copy() (*Copy, error) {
	path := s.path + ".copy"
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, fmt.Errorf("copy the database: %w", disk.Explain(err, path))
	}
	defer os.Remove(path)
	c := &Copy{Store: &Store{path: path}, File: file}
	err = s.View(func(r Reader) error {
		_, err := r.tx.WriteTo(file)
		return err
	})
	if err == nil {
		err = c.open(&bolt.Options{ReadOnly: true, Timeout: lockTimeout})
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("copy the database: %w", disk.Explain(err, path)), file.Close())
	}
	return c, nil
}

// Close frees the copy's room on the disk.
func (c *Copy) Close() error { return errors.Join(c.Store.Close(), c.File.Close()) }
