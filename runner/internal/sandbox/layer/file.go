package layer

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// File is a path of the host that a launch may write, and that lies in a layer meanwhile.
type File struct {
	path  string
	layer Layer
	// before is the host's file when it was lent, or nil.
	before fs.FileInfo
}

// Lend puts the host's file at path into the layer, if there is one. Where it can be a link,
// the host sees at once what is written to it in place.
func (l Layer) Lend(path string) (*File, error) {
	f := &File{path: path, layer: l}
	if err := makeFolders(l.Dir, filepath.Dir(f.inLayer())); err != nil {
		return nil, err
	}
	before, err := os.Lstat(path)
	if err != nil || !before.Mode().IsRegular() {
		return f, nil
	}
	f.before = before
	if err := os.RemoveAll(f.at()); err != nil || os.Link(path, f.at()) == nil {
		return f, err
	}
	return f, copyFile(path, f.at(), before)
}

func (f *File) inLayer() string { return filepath.Join("/", strings.TrimPrefix(f.path, f.layer.Root)) }

func (f *File) at() string { return filepath.Join(f.layer.Dir, f.inLayer()) }

// Return does on the host what the launch did to the file, and takes it out of the layer.
func (f *File) Return() error {
	now, _ := os.Lstat(f.path)
	written := f.written()
	switch {
	case written == nil && f.before == nil:
		return nil
	case written != nil && f.before != nil && (os.SameFile(written, f.before) || isSame(written, f.before)):
		return os.Remove(f.at())
	case written != nil && written.Mode().Type() == fs.ModeSymlink:
		return fmt.Errorf("it made %s a symlink, through which the next task could write elsewhere; "+
			"name the folder that holds it", f.path)
	case !f.isUntouched(now, written):
		return fmt.Errorf("something else changed %s while the task did; put it in `writes`, so that tasks take turns", f.path)
	case written == nil:
		return os.RemoveAll(f.path)
	}
	if err := os.MkdirAll(filepath.Dir(f.path), 0o777); err != nil {
		return err
	}
	return move(f.at(), f.path)
}

// IsStale reports whether the layer lacks a change that the host's file has had since it was lent.
func (f *File) IsStale() bool {
	now, _ := os.Lstat(f.path)
	if now == nil || f.before == nil {
		return now != nil || f.before != nil
	}
	isUnchanged := os.SameFile(now, f.before) && isSame(now, f.before)
	return !isUnchanged && !os.SameFile(now, f.written())
}

// written returns what the layer has for the file, or nil. The task may have put a symlink on the way.
func (f *File) written() fs.FileInfo {
	for dir := filepath.Dir(f.at()); dir != f.layer.Dir; dir = filepath.Dir(dir) {
		if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
			return nil
		}
	}
	info, _ := os.Lstat(f.at())
	return info
}

// isUntouched reports whether the launch's version loses nothing that others have done on the host.
func (f *File) isUntouched(now, written fs.FileInfo) bool {
	switch {
	case now == nil:
		return true
	case f.before == nil:
		return now.IsDir() && written.IsDir()
	}
	return os.SameFile(now, f.before)
}

// isSame reports whether a copy is as it was made.
func isSame(a, b fs.FileInfo) bool {
	return a.Mode() == b.Mode() && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
