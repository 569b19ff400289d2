package blob

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/disk"
)

// DerivedDir returns a folder for what is made from the store's blobs. It goes with the store.
func (s *Store) DerivedDir(name string) string { return filepath.Join(s.dir, "derived", name) }

// Link checks a blob, and makes it the read-only file at path, for a program that
// needs one. If the blob has a file of its own, the two share their bytes.
func (s *Store) Link(d digest.Digest, path string) error {
	content, err := s.Open(d)
	if err != nil {
		return err
	}
	defer content.Close()
	temp := filepath.Join(s.dir, tempDir, rand.Text())
	defer os.Remove(temp)
	if os.Link(s.loosePath(d), temp) == nil {
		_, err = io.Copy(io.Discard, content)
	} else {
		err = writeFile(temp, content)
	}
	if err == nil {
		err = errors.Join(os.Chmod(temp, 0o400), os.Rename(temp, path))
	}
	return disk.Explain(err, s.dir)
}

func writeFile(path string, content io.Reader) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
