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

// fetchCovered returns the whole change of the tasks that a gate covers.
func fetchCovered(ctx context.Context, from source) (manifest.Changeset, error) {
	landings, err := from.landings(ctx, 0, true)
	if err != nil {
		return nil, err
	}
	all := make([]manifest.Changeset, len(landings))
	for i, landing := range landings {
		if all[i], err = from.changeset(ctx, landing.GetChangesetSha256()); err != nil {
			return nil, err
		}
	}
	return manifest.Squash(all), nil
}

func writeDiff(ctx context.Context, from source, change manifest.Changeset, path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444)
	if err != nil {
		return err
	}
	return cmp.Or(from.diff(ctx, file, change), file.Close())
}
