package api

import (
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/feature"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// LoadLedger reads all that a ledger starts from. Finished runs stay on disk.
func LoadLedger(db *store.Store, blobs blob.Source) (stored ledger.Stored, err error) {
	err = db.View(func(r store.Reader) (err error) {
		stored.Revision, stored.LastRunNumber = r.Revision(), r.LastRunNumber()
		for _, number := range r.LiveRunNumbers() {
			run, err := loadLiveRun(r, blobs, number)
			if err != nil {
				return fmt.Errorf("load unfinished run %s: %w", run.Record.GetStatus().GetId(), err)
			}
			stored.Runs = append(stored.Runs, run)
		}
		stored.Fleet, err = r.Fleet()
		return err
	})
	return stored, err
}

func loadLiveRun(r store.Reader, blobs blob.Source, number uint64) (run ledger.StoredRun, err error) {
	if run.Record, err = r.Run(number); err != nil {
		return run, err
	}
	if run.Tasks, err = r.Tasks(number); err != nil {
		return run, err
	}
	p, err := loadPlan(blobs, run.Record.GetStatus().GetPlanSha256())
	if err == nil {
		// A newer controller may have admitted it.
		if unknown := feature.CheckKnown(p); unknown != nil {
			run.Damage = fmt.Sprintf("%v; upgrade the controller again, and then `heddle retry` continues the run", unknown)
		}
		run.Work, err = ledger.Prepare(p)
	}
	if sum := run.Record.GetInheritanceSha256(); err == nil && sum != "" {
		run.Inheritance = &record.Inheritance{}
		err = loadMessage(blobs, sum, blob.MaxBytes, run.Inheritance)
	}
	// One damaged blob must cost its own run, and not keep the controller from starting.
	if isLost(err) {
		run.Damage = strings.ToValidUTF8(fmt.Sprintf("the controller has lost the run's plan, so submit it again: %v", err), "\uFFFD")
		run.Inheritance = nil
		run.Work, err = ledger.StandIn(int(run.Record.GetStatus().GetCounts().GetTotal()), run.Tasks)
	}
	return run, err
}

func isLost(err error) bool {
	return errors.Is(err, blob.ErrDamaged) || errors.Is(err, blob.ErrNotFound)
}

func loadWork(blobs blob.Source, run *record.Run) (*ledger.Work, error) {
	p, err := loadPlan(blobs, run.GetStatus().GetPlanSha256())
	if err != nil {
		return nil, err
	}
	return ledger.Prepare(p)
}

func loadPlan(blobs blob.Source, sum string) (*heddlev1.Plan, error) {
	data, err := loadBytes(blobs, sum, plan.MaxCompiledBytes)
	if err != nil {
		return nil, err
	}
	return plan.Unmarshal(data)
}

func loadMessage(blobs blob.Source, sum string, limit int64, into proto.Message) error {
	data, err := loadBytes(blobs, sum, limit)
	if err != nil {
		return err
	}
	return proto.Unmarshal(data, into)
}

func loadChangeset(blobs blob.Source, sum string) (manifest.Changeset, error) {
	data, err := loadBytes(blobs, sum, manifest.MaxChangesetBytes)
	if err != nil {
		return nil, err
	}
	return manifest.UnmarshalChangeset(data)
}

func loadBytes(blobs blob.Source, sum string, limit int64) ([]byte, error) {
	d, err := digest.Parse(sum)
	if err != nil {
		return nil, err
	}
	return blob.Read(blobs, d, limit)
}

// loadSnapshot returns a snapshot's tree, and the blobs that it names beside that.
func loadSnapshot(blobs blob.Source, snapshot *heddlev1.Snapshot) (*manifest.Manifest, []digest.Digest, error) {
	root, err := digest.Parse(snapshot.GetTreeSha256())
	if err != nil {
		return nil, nil, err
	}
	tree, err := manifest.Load(root, readTrees(blobs, manifest.MaxListingBytes))
	if err != nil {
		return nil, nil, err
	}
	others, err := manifest.SnapshotBlobs(snapshot)
	return tree, others, err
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
			if total += len(tree); total > limit {
				return nil, fmt.Errorf("the lists of its folders are over the limit of %d MiB in all", limit>>20)
			}
			trees = append(trees, tree)
		}
		return trees, nil
	}
}
