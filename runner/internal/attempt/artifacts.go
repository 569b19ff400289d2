package attempt

import (
	"fmt"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/checkout"
)

func (a *attempt) addReceipt(receipt *heddlev1.ArtifactReceipt, ref digest.Ref) {
	receipt.Sha256, receipt.Size = ref.Digest.String(), ref.Size
	a.result.Outputs = append(a.result.Outputs, &heddlev1.Output{Receipt: receipt})
}

func (a *attempt) collectArtifacts() error {
	if len(a.task.GetArtifacts()) == 0 {
		return nil
	}
	batch := a.blobs.NewBatch()
	defer batch.Abort()
	files, missing, err := checkout.CollectArtifacts(a.dir, a.task.GetArtifacts(), batch)
	if err != nil {
		return blame(heddlev1.FailureKind_FAILURE_KIND_ARTIFACT, err)
	}
	if err := batch.Commit(); err != nil {
		return fmt.Errorf("store the artifacts: %w", err)
	}
	in := a.inspect()
	for _, f := range files {
		e := manifest.Entry{Path: f.Path, After: f.File}
		if a.snapshot != nil {
			e.Before = a.snapshot.head.Get(f.Path)
		}
		if cleared, err := in.clears(e); err != nil {
			return err
		} else if !cleared {
			continue
		}
		a.addReceipt(&heddlev1.ArtifactReceipt{
			Name: manifest.Quote(f.Path), Kind: heddlev1.OutputKind_OUTPUT_KIND_FILE, Path: []byte(f.Path), FileKind: f.File.Kind,
		}, f.File.Ref())
	}
	if err := in.verdict("an artifact"); err != nil {
		return err
	}
	if len(missing) > 0 {
		return faultf(heddlev1.FailureKind_FAILURE_KIND_ARTIFACT, "a declared artifact is missing: %s", manifest.List(missing))
	}
	return nil
}
