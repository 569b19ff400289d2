package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// blanks stand for paths that a launch may write and that do not exist. Landlock grants only what does,
// and a grant of the folder around one would hold for all else in there.
type blanks struct {
	// folders were made on the way, the outermost first.
	folders []string
	files   []string
}

// blankTime tells an empty file that was left alone from one that a task has touched.
var blankTime = time.Unix(1, 0)

// make takes a name with an extension for that of a file, and any other for that of a folder.
func (b *blanks) make(path string) error {
	if inode(path) != 0 {
		return nil
	}
	// In a new folder, the task can make what it likes.
	if parent := filepath.Dir(path); inode(parent) == 0 || slices.Contains(b.folders, parent) {
		return b.makeFolder(parent)
	}
	if filepath.Ext(filepath.Base(path)[1:]) == "" {
		return b.makeFolder(path)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	file.Close()
	b.files = append(b.files, path)
	return os.Chtimes(path, blankTime, blankTime)
}

func (b *blanks) makeFolder(dir string) error {
	if inode(dir) != 0 {
		return nil
	}
	if err := b.makeFolder(filepath.Dir(dir)); err != nil {
		return err
	}
	b.folders = append(b.folders, dir)
	return os.MkdirAll(dir, 0o777)
}

func (b *blanks) removeUnused() {
	for _, path := range b.files {
		if info, err := os.Lstat(path); err == nil && info.Size() == 0 && info.ModTime().Equal(blankTime) {
			_ = os.Remove(path)
		}
	}
	for _, dir := range slices.Backward(b.folders) {
		removeIfEmpty(dir)
	}
	*b = blanks{}
}

// removeIfEmpty leaves a folder alone if a task has put a symlink on the way to it.
func removeIfEmpty(dir string) {
	if parent, _ := filepath.EvalSymlinks(filepath.Dir(dir)); parent == filepath.Dir(dir) {
		_ = syscall.Rmdir(dir)
	}
}
