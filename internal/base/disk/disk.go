// Package disk owns the file operations that are easy to get wrong: writing
// durably, removing what a task has locked or a killed process has left, and
// saying which disk is full.
package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// WriteFile replaces the file at path in one step, and returns once both the
// file and its folder are flushed.
func WriteFile(path string, data []byte, perm fs.FileMode) error {
	return Explain(replace(path, data, perm), path)
}

func replace(path string, data []byte, perm fs.FileMode) error {
	dir := filepath.Dir(path)
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithStaticPermissions(perm))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if _, err := file.Write(data); err != nil {
		return err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return SyncDir(dir)
}

// SyncDir makes the names in a folder durable.
func SyncDir(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}

// RemoveAll removes path and all below it, including folders whose modes
// forbid that. It never follows a symlink at or below path.
func RemoveAll(path string) error {
	err := os.RemoveAll(path)
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	path = filepath.Clean(path)
	parent, openErr := os.OpenRoot(filepath.Dir(path))
	if openErr != nil {
		return err
	}
	defer parent.Close()
	unlock(parent, filepath.Base(path))
	if err := os.RemoveAll(path); err != nil {
		return fmt.Errorf("%w; remove %s as its owner", err, path)
	}
	return nil
}

// unlock gives the owner full access to a folder and the folders below it.
// What it cannot change shows in the removal that follows.
func unlock(parent *os.Root, name string) {
	if info, err := parent.Lstat(name); err != nil || !info.IsDir() {
		return
	}
	_ = parent.Chmod(name, 0o700)
	folder, err := parent.OpenRoot(name)
	if err != nil {
		return
	}
	defer folder.Close()
	entries, _ := fs.ReadDir(folder.FS(), ".")
	for _, entry := range entries {
		if entry.IsDir() {
			unlock(folder, entry.Name())
		}
	}
}
