package caller

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// download calls each for every digest in order, and again for one that a
// restart cut off.
func (c *Conn) download(ctx context.Context, digests []digest.Digest, each func(digest.Ref, io.Reader) error) error {
	return c.retry(ctx, func() error {
		return lostIfMissing(c.blobs().Download(ctx, digests, func(ref digest.Ref, content io.Reader) error {
			err := each(ref, content)
			if err == nil {
				_, err = io.Copy(io.Discard, content)
			}
			if err == nil {
				digests = digests[1:]
			}
			return err
		}))
	})
}

// read returns small blobs: plans, trees and changesets.
func (c *Conn) read(ctx context.Context, digests []digest.Digest) (blobs [][]byte, err error) {
	err = c.download(ctx, digests, func(_ digest.Ref, content io.Reader) error {
		data, err := io.ReadAll(content)
		if err == nil {
			blobs = append(blobs, data)
		}
		return err
	})
	return blobs, err
}

// withBlobs fetches blobs into a store that lasts as long as use does.
func (c *Conn) withBlobs(ctx context.Context, digests []digest.Digest, use func(blob.Source) error) error {
	dir, remove, err := disk.TempDir()
	if err != nil {
		return err
	}
	defer remove()
	store, err := blob.Open(dir)
	if err != nil {
		return err
	}
	defer store.Close()
	if err := c.retry(ctx, func() error { return lostIfMissing(c.blobs().Fetch(ctx, store, digests)) }); err != nil {
		return err
	}
	return use(store)
}

// contents returns the blobs that changes leave, and with before those that they replace.
func contents(changes manifest.Changeset, before bool) (digests []digest.Digest) {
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

// Plan returns a run's compiled plan.
func (c *Conn) Plan(ctx context.Context, run *heddlev1.Run) (*heddlev1.Plan, error) {
	d, err := digest.Parse(run.GetPlanSha256())
	if err != nil {
		return nil, err
	}
	blobs, err := c.read(ctx, []digest.Digest{d})
	if err != nil {
		return nil, fmt.Errorf("read the plan of run %s: %w", run.GetId(), err)
	}
	p := new(heddlev1.Plan)
	return p, proto.Unmarshal(blobs[0], p)
}

// snapshot returns the tree that a run started from.
func (c *Conn) snapshot(ctx context.Context, run *heddlev1.Run) (*manifest.Manifest, error) {
	root, err := digest.Parse(run.GetSnapshot().GetTreeSha256())
	if err != nil {
		return nil, err
	}
	return manifest.Load(root, func(digests []digest.Digest) ([][]byte, error) { return c.read(ctx, digests) })
}

// landed is a run's changesets in landing order, each with its task.
type landed struct {
	tasks   []string
	changes []manifest.Changeset
}

// landings returns what a run landed up to a head.
func (c *Conn) landings(ctx context.Context, runID string, head uint32) (all landed, err error) {
	var digests []digest.Digest
	for len(digests) < int(head) {
		page, err := c.runs().ListLandings(ctx, &heddlev1.ListLandingsRequest{Run: runID, After: uint32(len(digests))})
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
			digests, all.tasks = append(digests, d), append(all.tasks, landing.GetTask())
		}
	}
	blobs, err := c.read(ctx, digests)
	if err != nil {
		return all, err
	}
	all.changes = make([]manifest.Changeset, len(blobs))
	for i, data := range blobs {
		if all.changes[i], err = manifest.UnmarshalChangeset(data); err != nil {
			return all, fmt.Errorf("the change of task %s: %w", all.tasks[i], err)
		}
	}
	return all, nil
}

// changeset returns what an attempt changed. Without a receipt that is nothing.
func (c *Conn) changeset(ctx context.Context, a Attempt, receipt *heddlev1.ArtifactReceipt) (manifest.Changeset, error) {
	if receipt == nil {
		return nil, nil
	}
	var data bytes.Buffer
	if err := c.ReadReceipt(ctx, &data, a, receipt); err != nil {
		return nil, err
	}
	return manifest.UnmarshalChangeset(data.Bytes())
}
