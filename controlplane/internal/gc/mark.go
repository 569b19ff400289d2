package gc

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Named is all that a database refers to outside itself.
type Named struct {
	Blobs Set
	// Order has the same blobs, with those that were stored together mostly in a row.
	Order []digest.Digest
	// LiveLogs has the ids of the attempts whose receipts do not hold their logs.
	LiveLogs map[string]bool
}

// shape says how a blob names others.
type shape uint8

const (
	leaf shape = iota
	tree
	changeset
	inheritance
)

// branch is a blob that names others. The same bytes may also be a file's, so
// having marked a digest does not mean having followed it.
type branch struct {
	digest digest.Digest
	shape  shape
}

type marker struct {
	Named
	followed map[branch]bool
	pending  []branch
}

// Mark finds what db names, apart from the runs with the numbers in leaveOut.
// Each run is read in a view of its own, and no blob is read inside one.
func Mark(ctx context.Context, db *store.Store, blobs blob.Source, leaveOut map[uint64]bool) (Named, error) {
	m := &marker{Named: Named{Blobs: Set{}, LiveLogs: map[string]bool{}}, followed: map[branch]bool{}}
	err := db.View(func(r store.Reader) error {
		fleet, err := r.Fleet()
		for _, skill := range fleet.Skills {
			m.markHex(skill.GetSha256(), leaf)
		}
		return err
	})
	if err == nil {
		err = EachRun(ctx, db, func(run *record.Run) error {
			if leaveOut[run.GetNumber()] {
				return nil
			}
			return db.View(func(r store.Reader) error { return m.markRun(r, run.GetNumber()) })
		})
	}
	for err == nil && len(m.pending) > 0 {
		err = m.followLevel(ctx, blobs)
	}
	return m.Named, err
}

// EachRun visits the runs, newest first, outside any view.
func EachRun(ctx context.Context, db *store.Store, visit func(*record.Run) error) error {
	const pageSize = 256
	for from := store.NewestRun; ; {
		var page []*record.Run
		err := db.View(func(r store.Reader) error {
			return r.EachRunFrom(from, func(run *record.Run) bool {
				page = append(page, run)
				return len(page) < pageSize
			})
		})
		if err != nil || len(page) == 0 {
			return err
		}
		for _, run := range page {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := visit(run); err != nil {
				return err
			}
			from = run.GetNumber() - 1
		}
	}
}

func (m *marker) markRun(r store.Reader, number uint64) error {
	run, err := r.Run(number)
	if err != nil {
		return err
	}
	snapshot := run.GetStatus().GetSnapshot()
	m.markHex(snapshot.GetTreeSha256(), tree)
	m.markHex(snapshot.GetIncludedSha256(), changeset)
	beside, err := manifest.SnapshotBlobs(snapshot)
	if err != nil {
		return err
	}
	for _, d := range beside {
		m.mark(d, leaf)
	}
	m.markHex(run.GetStatus().GetPlanSha256(), leaf)
	for _, segment := range run.GetStatus().GetSegments() {
		m.markHex(segment.GetSha256(), leaf)
	}
	m.markHex(run.GetInheritanceSha256(), inheritance)
	return r.EachOfRun(number, m.markTask, m.markAttempt, m.markLanding)
}

func (m *marker) markTask(task *record.Task) {
	m.markHex(task.GetCheckpointSha256(), changeset)
	m.markHex(task.GetConversationSha256(), leaf)
	if work := task.GetTurn().GetWork(); work != nil {
		m.markAttempt(work)
	}
	if running := task.GetLease().GetAttempt(); running != nil {
		m.LiveLogs[running.GetId()] = true
	}
}

func (m *marker) markLanding(landing *heddlev1.Landing) {
	m.markHex(landing.GetChangesetSha256(), changeset)
}

func (m *marker) markAttempt(attempt *record.Attempt) {
	for _, receipt := range attempt.GetStatus().GetReceipts() {
		kind := receipt.GetKind()
		if kind == heddlev1.OutputKind_OUTPUT_KIND_CHANGESET {
			m.markHex(receipt.GetSha256(), changeset)
		} else if _, inline := attempt.GetInline()[int32(kind)]; !inline {
			m.markHex(receipt.GetSha256(), leaf)
		}
	}
	if NeedsLiveLogs(attempt) {
		m.LiveLogs[attempt.GetStatus().GetId()] = true
	}
}

// NeedsLiveLogs reports whether an attempt ended without receipts for its logs.
func NeedsLiveLogs(attempt *record.Attempt) bool {
	logs := 0
	for _, receipt := range attempt.GetStatus().GetReceipts() {
		if kind := receipt.GetKind(); kind == heddlev1.OutputKind_OUTPUT_KIND_STDOUT ||
			kind == heddlev1.OutputKind_OUTPUT_KIND_STDERR {
			logs++
		}
	}
	return logs < 2
}

// markHex passes over a field that is not set.
func (m *marker) markHex(sum string, as shape) {
	if d, err := digest.Parse(sum); err == nil {
		m.mark(d, as)
	}
}

func (m *marker) mark(d digest.Digest, as shape) {
	if d == digest.Empty {
		return
	}
	if _, marked := m.Blobs[d]; !marked {
		m.Blobs[d] = struct{}{}
		m.Order = append(m.Order, d)
	}
	if next := (branch{d, as}); as != leaf && !m.followed[next] {
		m.followed[next] = true
		m.pending = append(m.pending, next)
	}
}

func (m *marker) followLevel(ctx context.Context, blobs blob.Source) error {
	const most = 64
	level := m.pending[:min(most, len(m.pending))]
	m.pending = m.pending[len(level):]
	digests := make([]digest.Digest, len(level))
	for i, b := range level {
		digests[i] = b.digest
	}
	blob.Prefetch(blobs, digests)
	for _, b := range level {
		data, err := blob.Read(blobs, b.digest, blob.MaxBytes)
		// What only a lost blob named can no longer be reached by anyone.
		if errors.Is(err, blob.ErrNotFound) || errors.Is(err, blob.ErrDamaged) {
			continue
		}
		if err == nil {
			err = m.follow(data, b.shape)
		}
		if err != nil {
			return fmt.Errorf("find what blob %s refers to: %w", b.digest, err)
		}
	}
	return ctx.Err()
}

func (m *marker) follow(data []byte, as shape) error {
	switch as {
	case tree:
		return m.followTree(data)
	case changeset:
		changes, err := manifest.UnmarshalChangeset(data)
		for _, entry := range changes {
			for _, file := range []manifest.File{entry.Before, entry.After} {
				if file.Exists() {
					m.mark(file.Digest, leaf)
				}
			}
		}
		return err
	default:
		inherited := &record.Inheritance{}
		err := proto.Unmarshal(data, inherited)
		for _, task := range inherited.GetTasks() {
			m.markTask(task)
		}
		for _, landing := range inherited.GetLandings() {
			m.markLanding(landing)
		}
		return err
	}
}

func (m *marker) followTree(data []byte) error {
	folder := &heddlev1.Tree{}
	if err := proto.Unmarshal(data, folder); err != nil {
		return err
	}
	for _, entry := range folder.GetEntries() {
		d, err := digest.FromBytes(entry.GetVersion().GetSha256())
		if err != nil {
			return err
		}
		if entry.GetVersion().GetKind() == heddlev1.FileKind_FILE_KIND_DIRECTORY {
			m.mark(d, tree)
		} else {
			m.mark(d, leaf)
		}
	}
	return nil
}
