package workspace

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/heddle-run/heddle/internal/agent/prompt"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/text/words"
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

// writeDiff writes what an attempt judges: the change that it covers, or else the lease's offers.
func writeDiff(ctx context.Context, from source, covered manifest.Changeset, path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444)
	if err != nil {
		return err
	}
	return cmp.Or(from.diff(ctx, file, covered), writeOffers(ctx, from, file), file.Close())
}

func writeOffers(ctx context.Context, from source, w io.Writer) error {
	for n, sum := range from.lease.GetOffers() {
		change, err := from.changeset(ctx, sum)
		if err != nil {
			return fmt.Errorf("fetch a candidate's change: %w", err)
		}
		if _, err := fmt.Fprintf(w, "# Candidate %s: %s\n", prompt.Label(n), words.Count(len(change), "changed path")); err != nil {
			return err
		}
		if err := from.diff(ctx, w, change); err != nil {
			return err
		}
	}
	return nil
}
