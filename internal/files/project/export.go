package project

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// WriteArtifact puts an entry's file below root, in place of any that is there,
// and only once content has been read to its end.
func WriteArtifact(root *os.Root, e manifest.Entry, content io.Reader) error {
	name := e.Path
	temp := path.Join(path.Dir(name), ".heddle-"+rand.Text())
	err := manifest.CheckPath(name)
	if err == nil {
		err = root.MkdirAll(path.Dir(name), 0o777)
	}
	if err == nil {
		defer func() { _ = root.Remove(temp) }()
		err = createArtifact(root, temp, e, content)
	}
	if err == nil {
		err = root.Rename(temp, name)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", manifest.Quote(name), disk.Explain(err, root.Name()))
	}
	return nil
}

func createArtifact(root *os.Root, name string, e manifest.Entry, content io.Reader) error {
	if e.After.Kind == tree.Symlink {
		target, err := io.ReadAll(io.LimitReader(content, manifest.MaxPathBytes+1))
		if err != nil {
			return err
		}
		return root.Symlink(string(target), name)
	}
	mode := tree.CreateMode(e.After.Kind)
	if e.Private {
		mode &^= tree.OthersPerm
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = tree.CopyPooled(file, content)
	return errors.Join(err, file.Close())
}

// Export writes the tree m into dir, which must be new or empty. net is the change
// that has led to m, whose files keep their order in time and stay private if they were.
func Export(dir string, m *manifest.Manifest, net manifest.Changeset, blobs blob.Source) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return disk.Explain(err, dir)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	if len(entries) > 0 {
		return fmt.Errorf("%s is not empty; name a new or empty folder", manifest.Quote(dir))
	}
	files := tree.Creation(m)
	for _, e := range net {
		i, found := slices.BinarySearchFunc(files, e.Path, func(f manifest.Entry, path string) int {
			return strings.Compare(f.Path, path)
		})
		if found {
			files[i] = e
		}
	}
	return tree.CreateFiles(context.Background(), dir, files, blobs)
}
