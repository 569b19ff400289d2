package caller

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/heddle-run/heddle/internal/core/manifest"
)

// Absolute takes path from the folder base. Its ".." is the parent that the
// system would find, which after a symlink is not the one in the text.
func Absolute(base, path string) (string, error) {
	if !filepath.IsAbs(path) {
		if !filepath.IsAbs(base) {
			here, err := os.Getwd()
			if err != nil {
				return "", fmt.Errorf("find the working directory: %w", err)
			}
			base = here + "/" + base
		}
		path = base + "/" + path
	}
	clean := filepath.Clean(path)
	if real, err := filepath.EvalSymlinks(path); err == nil {
		if same, _ := filepath.EvalSymlinks(clean); same != real {
			return real, nil
		}
	}
	return clean, nil
}

// ExistingFolder returns a folder's path without its symlinks.
func ExistingFolder(path string) (string, error) {
	real, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("the folder %s does not exist", manifest.Quote(path))
	}
	if err != nil {
		return "", err
	}
	if info, err := os.Stat(real); err != nil || !info.IsDir() {
		return "", fmt.Errorf("%s is not a folder", manifest.Quote(path))
	}
	return real, nil
}
