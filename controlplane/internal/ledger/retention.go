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

// This file holds what garbage collection asks of the ledger.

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

func (l *Ledger) loadRetention(fleet record.Fleet) {
	l.sweep, l.uploads = fleet.Sweep, map[string]*upload{}
	l.lastRunNumber = max(l.lastRunNumber, l.sweep.GetLastRunNumber())
	for _, rec := range fleet.Uploads {
		l.uploads[rec.GetId()] = &upload{record: rec, inherited: true}
	}
}

// OpenUpload notes that blobs are being promised under an id, for another UploadTerm.
func (l *Ledger) OpenUpload(now time.Time, id string) {
	u := l.uploads[id]
	if u == nil {
		l.expireUploads(now)
		u = &upload{}
		l.uploads[id] = u
	}
	if u.record.GetExpiresAt().AsTime().Before(now.Add(UploadTerm)) {
		u.record = &record.Upload{Id: id, ExpiresAt: timestamppb.New(now.Add(UploadTerm + uploadSlack))}
		l.out.put(record.Table_TABLE_UPLOADS, []byte(id), u.record)
	}
}

// CloseUpload notes that an upload has been used, or never will be.
func (l *Ledger) CloseUpload(id string) {
	if l.uploads[id] != nil {
		delete(l.uploads, id)
		l.out.delete(record.Table_TABLE_UPLOADS, []byte(id))
	}
}

func (l *Ledger) expireUploads(now time.Time) {
	var expired []string
	for id, u := range l.uploads {
		if now.After(u.record.GetExpiresAt().AsTime()) {
			expired = append(expired, id)
		}
	}
	slices.Sort(expired)
	for _, id := range expired {
		if !l.out.full() {
			l.CloseUpload(id)
		}
	}
}

// InheritedPromises counts the open uploads and the leases from before this
// ledger was built. Nobody knows any more which blobs they were promised.
func (l *Ledger) InheritedPromises(now time.Time) (uploads, leases int) {
	for _, u := range l.uploads {
		if u.inherited && !now.After(u.record.GetExpiresAt().AsTime()) {
			uploads++
		}
	}
	for _, held := range l.leases {
		if held.inherited {
			leases++
		}
	}
	return uploads, leases
}

// RemoveRun deletes a finished run. latest are the keys under which the store
// has it as its owner's latest.
func (l *Ledger) RemoveRun(rec *record.Run, latest [][]byte) {
	number := record.RunKey(rec.GetNumber())
	for _, table := range []record.Table{record.Table_TABLE_RUNS, record.Table_TABLE_TASKS, record.Table_TABLE_ATTEMPTS, record.Table_TABLE_LANDINGS, record.Table_TABLE_JOURNAL} {
		l.out.deletePrefix(table, number)
	}
	l.out.delete(record.Table_TABLE_RUN_IDS, []byte(rec.GetStatus().GetId()))
	if key := rec.GetIdempotencyKey(); key != "" {
		l.out.delete(record.Table_TABLE_IDEMPOTENCY, record.IdempotencyKey(rec.GetOwner(), key))
	}
	for _, key := range latest {
		// The store does not show a run that was submitted since the last Flush.
		supersedes := func(r *run) bool {
			return r.number() > rec.GetNumber() && slices.ContainsFunc(record.LatestKeys(r.record), func(its []byte) bool { return bytes.Equal(its, key) })
		}
		if !slices.ContainsFunc(l.runs, supersedes) {
			l.out.delete(record.Table_TABLE_LATEST, key)
		}
	}
	if l.sweep.GetLastRunNumber() < l.lastRunNumber {
		l.putSweep(l.sweep.GetRetentionAppliedAt())
	}
}

// NoteRetention records that the retention has been applied.
func (l *Ledger) NoteRetention(now time.Time) { l.putSweep(timestamppb.New(now)) }

func (l *Ledger) putSweep(applied *timestamppb.Timestamp) {
	l.sweep = &record.Sweep{LastRunNumber: l.lastRunNumber, RetentionAppliedAt: proto.CloneOf(applied)}
	l.out.put(record.Table_TABLE_FACTS, []byte(record.SweepKey), l.sweep)
}

// ForgetMembers removes as many as fit one Change of the members whose
// certificates ended before a time, and returns their names.
func (l *Ledger) ForgetMembers(now, endedBefore time.Time, dryRun bool) (names []string) {
	for _, id := range slices.Sorted(maps.Keys(l.members)) {
		member := l.members[id]
		if member.GetExpiresAt() == nil || !member.GetExpiresAt().AsTime().Before(endedBefore) || l.out.full() {
			continue
		}
		host := l.runners[member.GetName()]
		if host != nil && host.record.GetMember() != id {
			host = nil
		}
		if host.connected() {
			continue
		}
		if names = append(names, member.GetName()); dryRun {
			continue
		}
		l.removeMember(id)
		if host != nil {
			l.expel(host, now, member.GetName()+"'s certificate ended long ago")
		}
	}
	return names
}
