package workspace

import (
	"cmp"
	"context"
	"os"

	"github.com/heddle-run/heddle/internal/core/manifest"
)

// coveredDiffPath is inside the folder, where an agent whose tool confines it may
// read, and under .git, which is never collected and is reset for the next attempt.
const coveredDiffPath = ".git/heddle-covered.diff"

// writeCoveredDiff gives a gate the whole change of the tasks that it covers.
func writeCoveredDiff(ctx context.Context, from source, path string) error {
	landings, err := from.landings(ctx, 0, true)
	if err != nil {
		return err
	}
	all := make([]manifest.Changeset, len(landings))
	for i, landing := range landings {
		if all[i], err = from.changeset(ctx, landing.GetChangesetSha256()); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444)
	if err != nil {
		return err
	}
	return cmp.Or(from.diff(ctx, file, manifest.Squash(all)), file.Close())
}
