package content

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// LoadWork returns a run's plan with all that was added to it, ready to run. recordOf reads a task's record.
func LoadWork(blobs blob.Source, run *heddlev1.Run, recordOf func(task int) (*record.Task, error)) (*ledger.Work, error) {
	p, err := LoadPlan(blobs, run.GetPlanSha256())
	if err != nil {
		return nil, err
	}
	segments, err := LoadSegments(blobs, run)
	if err != nil {
		return nil, err
	}
	return ledger.Rebuild(p, segments, run, recordOf)
}

// LoadSegments reads what a run's tasks have added to its plan.
func LoadSegments(blobs blob.Source, run *heddlev1.Run) (segments []*heddlev1.Segment, _ error) {
	for _, ref := range run.GetSegments() {
		segment := &heddlev1.Segment{}
		if err := LoadMessage(blobs, ref.GetSha256(), plan.MaxCompiledBytes, segment); err != nil {
			return nil, err
		}
		segments = append(segments, segment)
	}
	return segments, nil
}

// LoadPlan reads the plan with this digest.
func LoadPlan(blobs blob.Source, sum string) (*heddlev1.Plan, error) {
	data, err := LoadBytes(blobs, sum, plan.MaxCompiledBytes)
	if err != nil {
		return nil, err
	}
	return plan.Unmarshal(data)
}

// LoadMessage reads any message of up to limit bytes.
func LoadMessage(blobs blob.Source, sum string, limit int64, into proto.Message) error {
	data, err := LoadBytes(blobs, sum, limit)
	if err != nil {
		return err
	}
	return proto.Unmarshal(data, into)
}

// LoadChangeset reads the changeset with this digest.
func LoadChangeset(blobs blob.Source, sum string) (manifest.Changeset, error) {
	data, err := LoadBytes(blobs, sum, manifest.MaxChangesetBytes)
	if err != nil {
		return nil, err
	}
	return manifest.UnmarshalChangeset(data)
}

// LoadBytes reads a whole blob by its digest in hex.
func LoadBytes(blobs blob.Source, sum string, limit int64) ([]byte, error) {
	d, err := digest.Parse(sum)
	if err != nil {
		return nil, err
	}
	return blob.Read(blobs, d, limit)
}

// LoadSnapshot returns a snapshot's tree, and the blobs that it names beside that.
func LoadSnapshot(blobs Blobs, snapshot *heddlev1.Snapshot) (*manifest.Manifest, []digest.Digest, error) {
	root, err := digest.Parse(snapshot.GetTreeSha256())
	if err != nil {
		return nil, nil, err
	}
	blobs, done := blobs.InBulk()
	defer done()
	tree, err := manifest.Load(root, readTrees(blobs, manifest.MaxListingBytes))
	if err != nil {
		return nil, nil, err
	}
	others, err := manifest.SnapshotBlobs(snapshot)
	if err != nil || snapshot.GetIncludedSha256() == "" {
		return tree, others, err
	}
	included, err := LoadChangeset(blobs, snapshot.GetIncludedSha256())
	if err != nil {
		return nil, nil, err
	}
	for _, ref := range included.Refs() {
		others = append(others, ref.Digest)
	}
	return tree, others, included.CheckContent()
}

// readTrees reads the blobs of one tree, up to limit bytes in all.
func readTrees(blobs blob.Source, limit int) manifest.ReadBlobs {
	total := 0
	return func(digests []digest.Digest) (trees [][]byte, err error) {
		for _, d := range digests {
			tree, err := blob.Read(blobs, d, manifest.MaxTreeBytes)
			if err != nil {
				return nil, err
			}
			total += len(tree)
			if total > limit {
				return nil, fmt.Errorf("the lists of its folders are over the limit of %d MiB in all", limit>>20)
			}
			trees = append(trees, tree)
		}
		return trees, nil
	}
}

// FindReceipt returns an attempt's receipt for an output, or nil.
func FindReceipt(attempt *record.Attempt, kind heddlev1.OutputKind, path []byte) *heddlev1.ArtifactReceipt {
	for _, receipt := range attempt.GetStatus().GetReceipts() {
		if receipt.GetKind() == kind && bytes.Equal(receipt.GetPath(), path) {
			return receipt
		}
	}
	return nil
}

// OpenReceipt returns a receipt's bytes from an offset on.
func OpenReceipt(
	blobs blob.Source, attempt *record.Attempt, receipt *heddlev1.ArtifactReceipt, offset int64,
) (io.ReadCloser, error) {
	if inline, ok := attempt.GetInline()[int32(receipt.GetKind())]; ok {
		return io.NopCloser(bytes.NewReader(inline[min(offset, int64(len(inline))):])), nil
	}
	d, err := digest.Parse(receipt.GetSha256())
	if err != nil {
		return nil, err
	}
	content, err := blobs.Open(d)
	if err != nil {
		return nil, err
	}
	// Reading past the start, rather than seeking, keeps the digest checked.
	if _, err := io.CopyN(io.Discard, content, min(offset, receipt.GetSize())); err != nil {
		return nil, errors.Join(err, content.Close())
	}
	return content, nil
}
