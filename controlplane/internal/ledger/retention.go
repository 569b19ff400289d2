package ledger

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
)

// UploadTerm is how long an upload stays open after the last call about it.
const UploadTerm = time.Hour

// uploadSlack is added to the term on record, so that most calls write nothing.
const uploadSlack = 5 * time.Minute

// upload is somebody's claim on blobs that no record names yet.
type upload struct {
	record *record.Upload
	// inherited says that it was opened before this ledger was built.
	inherited bool
}

// Retention is what garbage collection keeps on record: open uploads, the packs of
// a bucket, and the removal of finished runs.
type Retention struct {
	uploads map[string]*upload // by id
	sweep   *record.Sweep

	runs   *Runs
	leases *Leases
	out    *outbox
}

func newRetention(stored record.Fleet, runs *Runs, leases *Leases, out *outbox) *Retention {
	re := &Retention{uploads: map[string]*upload{}, sweep: stored.Sweep, runs: runs, leases: leases, out: out}
	for _, rec := range stored.Uploads {
		re.uploads[rec.GetId()] = &upload{record: rec, inherited: true}
	}
	return re
}

func (re *Retention) closeUploads() {
	for _, id := range slices.Sorted(maps.Keys(re.uploads)) {
		re.CloseUpload(id)
	}
}

// OpenUpload notes that blobs are being promised under an id, for another UploadTerm.
func (re *Retention) OpenUpload(now time.Time, id string) {
	u := re.uploads[id]
	if u == nil {
		re.expireUploads(now)
		u = &upload{}
		re.uploads[id] = u
	}
	if u.record.GetExpiresAt().AsTime().Before(now.Add(UploadTerm)) {
		u.record = &record.Upload{Id: id, ExpiresAt: timestamppb.New(now.Add(UploadTerm + uploadSlack))}
		re.out.put(record.Table_TABLE_UPLOADS, []byte(id), u.record)
	}
}

// CloseUpload notes that an upload has been used, or never will be.
func (re *Retention) CloseUpload(id string) {
	if re.uploads[id] != nil {
		delete(re.uploads, id)
		re.out.delete(record.Table_TABLE_UPLOADS, []byte(id))
	}
}

func (re *Retention) expireUploads(now time.Time) {
	var expired []string
	for id, u := range re.uploads {
		if now.After(u.record.GetExpiresAt().AsTime()) {
			expired = append(expired, id)
		}
	}
	slices.Sort(expired)
	for _, id := range expired {
		if !re.out.full() {
			re.CloseUpload(id)
		}
	}
}

// InheritedPromises counts the open uploads and the leases from before this
// ledger was built. Nobody knows any more which blobs they were promised.
func (re *Retention) InheritedPromises(now time.Time) (uploads, leases int) {
	for _, u := range re.uploads {
		if u.inherited && !now.After(u.record.GetExpiresAt().AsTime()) {
			uploads++
		}
	}
	for _, held := range re.leases.byID {
		if held.inherited {
			leases++
		}
	}
	return uploads, leases
}

// RemoveRun deletes a finished run. latest are the keys under which the store
// has it as its owner's latest.
func (re *Retention) RemoveRun(rec *record.Run, latest [][]byte) {
	number := record.RunKey(rec.GetNumber())
	for _, table := range []record.Table{
		record.Table_TABLE_RUNS, record.Table_TABLE_TASKS, record.Table_TABLE_ATTEMPTS, record.Table_TABLE_LANDINGS,
		record.Table_TABLE_JOURNAL, record.Table_TABLE_TRACES,
	} {
		re.out.deletePrefix(table, number)
	}
	re.out.delete(record.Table_TABLE_RUN_IDS, []byte(rec.GetStatus().GetId()))
	if key := rec.GetIdempotencyKey(); key != "" {
		re.out.delete(record.Table_TABLE_IDEMPOTENCY, record.IdempotencyKey(rec.GetOwner(), key))
	}
	for _, key := range latest {
		// The store does not show a run that was submitted since the last Flush.
		supersedes := func(r *run) bool {
			return r.number() > rec.GetNumber() &&
				slices.ContainsFunc(record.LatestKeys(r.record), func(its []byte) bool {
					return bytes.Equal(its, key)
				})
		}
		if !slices.ContainsFunc(re.runs.live, supersedes) {
			re.out.delete(record.Table_TABLE_LATEST, key)
		}
	}
	if re.sweep.GetLastRunNumber() < re.runs.lastNumber {
		re.putSweep(re.sweep.GetRetentionAppliedAt())
	}
}

// NoteApplied records that the retention has been applied.
func (re *Retention) NoteApplied(now time.Time) { re.putSweep(timestamppb.New(now)) }

func (re *Retention) putSweep(applied *timestamppb.Timestamp) {
	re.sweep = &record.Sweep{LastRunNumber: re.runs.lastNumber, RetentionAppliedAt: proto.CloneOf(applied)}
	re.out.put(record.Table_TABLE_FACTS, []byte(record.SweepKey), re.sweep)
}

// AddPack records an object of the bucket, once that is durable.
func (re *Retention) AddPack(pack *record.Pack) {
	re.out.put(record.Table_TABLE_PACKS, []byte(pack.GetName()), pack)
}

// RemovePacks must be committed before their objects are deleted.
func (re *Retention) RemovePacks(names []string) {
	for _, name := range names {
		re.out.delete(record.Table_TABLE_PACKS, []byte(name))
	}
}
