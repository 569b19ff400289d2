package tree

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// CopyBlob writes the content of f, and never more than its stated size.
func CopyBlob(w io.Writer, f manifest.File, blobs blob.Source) error {
	content, err := blobs.Open(f.Digest)
	if err != nil {
		return err
	}
	defer content.Close()
	size, err := CopyPooled(w, io.LimitReader(content, f.Size))
	if err != nil {
		return err
	}
	var extra [1]byte
	_, err = io.ReadFull(content, extra[:])
	if err == nil || errors.Is(err, io.EOF) && size != f.Size {
		return fmt.Errorf("blob %s does not have its stated size of %d bytes", f.Digest, f.Size)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// CreateMode is the mode of a new file, before the umask.
func CreateMode(kind heddlev1.FileKind) fs.FileMode {
	if kind == Executable {
		return 0o777
	}
	return 0o666
}

// CreateFile makes f at a path where nothing is. If finish is set, it gets a
// file that is written but still open.
func CreateFile(path string, f manifest.File, blobs blob.Source, finish func(*os.File) error) error {
	return anywhere.create(path, f, blobs, finish)
}

// CreateParents makes the folders above each of files. It refuses a symlink in
// their place, so that nothing is written outside root.
func CreateParents(root string, files manifest.Changeset) error {
	made := map[string]bool{}
	for _, e := range files {
		if err := manifest.CheckPath(e.Path); err != nil {
			return fmt.Errorf("cannot write %s: %w", manifest.Quote(e.Path), err)
		}
		for parent := range manifest.Parents(e.Path) {
			if made[parent] {
				continue
			}
			if err := os.Mkdir(root+"/"+parent, 0o777); err != nil {
				if st, _ := Lstat(root + "/" + parent); st.Kind() != Directory {
					return fmt.Errorf("make the folder of %s: %w", manifest.Quote(e.Path), err)
				}
			}
			made[parent] = true
		}
	}
	return nil
}

// CreateFiles makes the After of each of files, at paths where nothing is, and keeps their order in time.
func CreateFiles(ctx context.Context, root string, files manifest.Changeset, blobs blob.Source) error {
	if err := CreateEach(ctx, root, files, blobs, func(int, Folder, string) error { return nil }); err != nil {
		return err
	}
	return KeepOrder(root, files)
}

// CreateEach makes files as CreateFiles does, but leaves their times to then. It calls
// that from several goroutines, as InFolders does, for a file that has just been made.
func CreateEach(
	ctx context.Context, root string, files manifest.Changeset, blobs blob.Source,
	then func(i int, in Folder, name string) error,
) error {
	if err := CreateParents(root, files); err != nil {
		return disk.Explain(err, root)
	}
	pathOf := func(i int) string { return files[i].Path }
	err := InFolders(ctx, root, len(files), pathOf, func(i int, in Folder, name string) error {
		e := files[i]
		err := in.create(name, e.After, blobs, func(file *os.File) error {
			if e.Private {
				return file.Chmod(CreateMode(e.After.Kind) &^ OthersPerm)
			}
			return nil
		})
		if errors.Is(err, fs.ErrExist) {
			err = fmt.Errorf("this file system takes another name in the tree for the same: %w", err)
		}
		if err != nil {
			return fmt.Errorf("write %s: %w", manifest.Quote(e.Path), err)
		}
		return then(i, in, name)
	})
	return disk.Explain(err, root)
}

// SplitDeletions separates the entries that delete a file from those that write one.
func SplitDeletions(c manifest.Changeset) (deletions, writes manifest.Changeset) {
	for _, e := range c {
		if e.After.Exists() {
			writes = append(writes, e)
		} else {
			deletions = append(deletions, e)
		}
	}
	return deletions, writes
}

// Creation returns the change that makes m from nothing.
func Creation(m *manifest.Manifest) manifest.Changeset {
	files := make(manifest.Changeset, 0, m.Len())
	for path, f := range m.All() {
		files = append(files, manifest.Entry{Path: path, After: f})
	}
	files.Sort()
	return files
}
