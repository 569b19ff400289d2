package attempt

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// coveredDiffPath is inside the folder, where a sandboxed agent may read, and
// under .git, which is never collected.
const coveredDiffPath = ".git/heddle-covered.diff"

// writeCoveredDiff gives a gate the whole change of the tasks that it covers.
func (a *attempt) writeCoveredDiff(ctx context.Context) error {
	if a.snapshot == nil || !a.task.GetGate() {
		return nil
	}
	changes, err := a.coveredChange(ctx)
	if err == nil {
		err = a.fetch(ctx, bothSides(changes))
	}
	if err != nil {
		return fmt.Errorf("fetch the change that the gate covers: %w", err)
	}
	path := filepath.Join(a.dir, coveredDiffPath)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444)
	if err != nil {
		return err
	}
	a.coveredDiff, a.scratch = path, append(a.scratch, path)
	return errors.Join(tree.Diff(ctx, file, changes, a.blobs, tree.DiffOptions{}), file.Close())
}

func (a *attempt) coveredChange(ctx context.Context) (manifest.Changeset, error) {
	landings, err := a.listLandings(ctx, 0, true)
	if err != nil {
		return nil, err
	}
	all := make([]manifest.Changeset, len(landings))
	for i, landing := range landings {
		d, err := digest.Parse(landing.GetChangesetSha256())
		if err != nil {
			return nil, err
		}
		// The checkout was built from these, so they are here.
		if all[i], err = readChangeset(a.blobs, d); err != nil {
			return nil, err
		}
	}
	return manifest.Squash(all), nil
}

// bothSides returns the contents that a diff of changes reads.
func bothSides(changes manifest.Changeset) (contents []digest.Digest) {
	for _, e := range changes {
		for _, version := range []manifest.File{e.Before, e.After} {
			if version.Exists() {
				contents = append(contents, version.Digest)
			}
		}
	}
	return contents
}
