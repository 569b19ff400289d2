package checkout

import (
	"fmt"
	"path"
	"strings"

	"github.com/heddle-run/heddle/internal/core/depfile"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/tree"
	"github.com/heddle-run/heddle/internal/text/plain"
)

// This file holds a task to the shared rule `manifest`.

func (c *Checkout) changedManifests(
	blobs blob.Source, head expected, found []difference, opts CollectOptions,
) (map[string]string, error) {
	changed := map[string]string{}
	for _, d := range found {
		if opts.Guards == nil || !opts.Guards(d.path) || !opts.Writes.Contains(d.path) {
			continue
		}
		settings, err := c.changedSettings(blobs, head, d)
		if err != nil {
			return nil, err
		}
		if settings != "" {
			changed[d.path] = settings
		}
	}
	return changed, nil
}

// changedSettings says what of a manifest has changed apart from its dependencies, or nothing.
func (c *Checkout) changedSettings(blobs blob.Source, head expected, d difference) (string, error) {
	// A package that comes or goes with its whole folder takes no test from another.
	if folder := path.Dir(d.path); folder != "." {
		if now, _ := tree.Lstat(c.Dir() + "/" + folder); !head.folders[folder] || now.Kind() != tree.Directory {
			return "", nil
		}
	}
	var before, after []byte
	var err error
	old := head.record(d.path).File
	if max(old.Size, d.stamp.Size) > depfile.MaxBytes || old.Kind == tree.Symlink || d.stamp.Kind() == tree.Symlink {
		return "all of it", nil
	}
	if old.Exists() {
		before, err = blob.Read(blobs, old.Digest, depfile.MaxBytes)
	}
	if err == nil && d.stamp.Exists() {
		after, err = d.read(c.open, depfile.MaxBytes)
	}
	if err != nil {
		return "", fmt.Errorf("read %s: %w", manifest.Quote(d.path), err)
	}
	keys, unreadable := depfile.ChangedSettings(d.path, before, after)
	if unreadable != nil {
		return "its syntax, which is broken now", nil
	}
	return plain.Shorten(plain.Line(strings.Join(keys, ", ")), 200), nil
}
