package change

import (
	"bytes"
	"context"
	"fmt"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/output"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// snapshotTree returns the tree that a run started from.
func snapshotTree(ctx context.Context, conn *caller.Conn, run *heddlev1.Run) (*manifest.Manifest, error) {
	root, err := digest.Parse(run.GetSnapshot().GetTreeSha256())
	if err != nil {
		return nil, err
	}
	return manifest.Load(root, func(digests []digest.Digest) ([][]byte, error) { return conn.Blobs().Read(ctx, digests) })
}

// Landed is a run's changesets in landing order, each with its task.
type Landed struct {
	Tasks   []string
	Changes []manifest.Changeset
	// takesBack marks, as Landings found them, those that undo their task's landing before.
	takesBack []bool
}

// Landings returns what a run landed up to a head.
func Landings(ctx context.Context, conn *caller.Conn, runID string, head uint32) (all Landed, err error) {
	var digests []digest.Digest
	for len(digests) < int(head) {
		page, err := conn.RunService().ListLandings(ctx,
			&heddlev1.ListLandingsRequest{Run: runID, After: uint32(len(digests))})
		if err != nil {
			return all, err
		}
		if len(page.GetLandings()) == 0 {
			return all, fmt.Errorf("the controller lacks landing %d of run %s", len(digests)+1, runID)
		}
		for _, landing := range page.GetLandings()[:min(len(page.GetLandings()), int(head)-len(digests))] {
			d, err := digest.Parse(landing.GetChangesetSha256())
			if err != nil {
				return all, err
			}
			digests = append(digests, d)
			all.Tasks = append(all.Tasks, landing.GetTask())
			all.takesBack = append(all.takesBack, landing.GetTakesBack())
		}
	}
	blobs, err := conn.Blobs().Read(ctx, digests)
	if err != nil {
		return all, err
	}
	all.Changes = make([]manifest.Changeset, len(blobs))
	for i, data := range blobs {
		if all.Changes[i], err = manifest.UnmarshalChangeset(data); err != nil {
			return all, fmt.Errorf("the change of task %s: %w", all.Tasks[i], err)
		}
	}
	return all, nil
}

// OfAttempt returns what an attempt changed. Without a receipt that is nothing.
func OfAttempt(
	ctx context.Context, conn *caller.Conn, a output.Attempt, receipt *heddlev1.ArtifactReceipt,
) (manifest.Changeset, error) {
	if receipt == nil {
		return nil, nil
	}
	var data bytes.Buffer
	if err := output.ReadReceipt(ctx, conn, &data, a, receipt); err != nil {
		return nil, err
	}
	return manifest.UnmarshalChangeset(data.Bytes())
}

// Blobs returns the blobs that changes leave, and with before those that they replace.
func Blobs(changes manifest.Changeset, before bool) (digests []digest.Digest) {
	for _, entry := range changes {
		if entry.After.Exists() {
			digests = append(digests, entry.After.Digest)
		}
		if before && entry.Before.Exists() {
			digests = append(digests, entry.Before.Digest)
		}
	}
	return digests
}
