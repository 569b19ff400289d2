package checkout

import (
	"io"
	"os"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// This file reads what a task has left in a folder.

// opener gives the bytes of a file, or the target of a symlink.
type opener func(difference) (io.ReadCloser, error)

// open is the opener for a tree in which no process is at work. It undoes a mode that keeps the owner out.
func (c *Checkout) open(d difference) (io.ReadCloser, error) {
	full := c.Dir() + "/" + d.path
	if err := grant(full, d.stamp, 0o400); err != nil {
		return nil, err
	}
	return tree.OpenContent(full, d.stamp.Kind())
}

// within returns the opener for a folder in which a task may swap a parent for a symlink at any moment.
func within(root *os.Root) opener {
	return func(d difference) (io.ReadCloser, error) {
		if d.stamp.Kind() == tree.Symlink {
			return tree.LinkContent(root.Readlink(d.path))
		}
		return tree.FileContent(root.OpenFile(d.path, tree.OpenFlags, 0))
	}
}

// matches reports whether d is what r recorded. A file that cannot be read is not.
func (d difference) matches(open opener, r tree.Record) bool {
	switch {
	case !d.stamp.Exists():
		return !r.File.Exists()
	case r.VouchesFor(d.stamp):
		return true
	case d.stamp.Kind() != r.File.Kind || d.stamp.Size != r.File.Size:
		return false
	}
	have, err := d.hash(open)
	return err == nil && have == r.File
}

func (d difference) hash(open opener) (manifest.File, error) {
	content, err := open(d)
	if err != nil {
		return manifest.File{}, err
	}
	defer content.Close()
	// One byte more tells a file that is still growing.
	return tree.HashContent(io.LimitReader(content, d.stamp.Size+1), d.stamp.Kind())
}

// read returns at most limit bytes.
func (d difference) read(open opener, limit int64) ([]byte, error) {
	content, err := open(d)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(io.LimitReader(content, limit))
}

func (d difference) store(open opener, into *blob.Batch) (manifest.File, error) {
	content, err := open(d)
	if err != nil {
		return manifest.File{}, err
	}
	defer content.Close()
	ref, err := into.Add(content)
	return manifest.File{Kind: d.stamp.Kind(), Digest: ref.Digest, Size: ref.Size}, err
}
