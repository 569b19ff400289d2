package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/admit"
	"github.com/heddle-run/heddle/controlplane/internal/archive"
	"github.com/heddle-run/heddle/controlplane/internal/backup"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/wire/pki"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// ErrArchive matches the errors of [Restore] that are the archive's fault: it is
// damaged, cut short, from a newer release, or no backup at all.
var ErrArchive = archive.ErrRefused

// restoreBatchBytes keeps a pack small enough to be copied when part of it is collected.
const restoreBatchBytes = 64 << 20

// Restore makes a controller's folder from an archive that `heddle backup` or
// StorageService.Backup wrote. It fails the runs that were unfinished in it, and
// voids its unspent tokens, links and sessions.
//
// It reads three fields of config. Dir must be empty or absent, and after an error
// still is. The blobs go to Blobs, if that is set, which must be a place that no
// controller has used. Logger hears of that.
func Restore(ctx context.Context, config Config, from io.Reader) (*heddlev1.BackupSummary, error) {
	dir := config.Dir
	if real, err := filepath.EvalSymlinks(dir); err == nil {
		dir = real
	}
	if entries, err := os.ReadDir(dir); len(entries) > 0 {
		return nil, fmt.Errorf("%w: %s is not empty; "+
			"stop its controller and move that folder away, or restore into another HEDDLE_HOME", ErrConfig, dir)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %w", ErrConfig, err)
	}
	if config.Blobs != "" {
		if _, _, err := reachBucket(ctx, config.Blobs, nil, true); err != nil {
			return nil, err
		}
	}
	draft, err := os.MkdirTemp(filepath.Dir(dir), filepath.Base(dir)+".restoring-")
	if err != nil {
		return nil, fmt.Errorf("make room beside %s: %w", dir, err)
	}
	defer os.RemoveAll(draft)
	config.Dir = draft
	summary, err := restoreInto(ctx, config, from)
	if err != nil {
		return nil, disk.Explain(err, dir)
	}
	// Removing fails if a controller has come to the folder meanwhile.
	if err := os.Remove(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("put the restored folder in place: %w", err)
	}
	if err := os.Rename(draft, dir); err != nil {
		return nil, fmt.Errorf("put the restored folder in place: %w", err)
	}
	return summary, disk.SyncDir(filepath.Dir(dir))
}

func restoreInto(ctx context.Context, config Config, from io.Reader) (*heddlev1.BackupSummary, error) {
	blobs, err := blob.Open(filepath.Join(config.Dir, blobsDir))
	if err != nil {
		return nil, err
	}
	defer blobs.Close()
	contents, err := unpack(ctx, from, config.Dir, blobs)
	if err != nil {
		return nil, err
	}
	db, err := store.Open(filepath.Join(config.Dir, databaseFile), "a restore")
	if err != nil {
		return nil, refuseContent(err)
	}
	defer db.Close()
	authority := filepath.Join(config.Dir, authorityFile)
	if _, err := os.Stat(authority); err == nil {
		if _, err := pki.OpenAuthority(authority, time.Now()); err != nil {
			return nil, refuseContent(err)
		}
	}
	summary, err := backup.Summarize(ctx, db)
	if err != nil {
		return nil, err
	}
	summary.TakenAt = timestamppb.New(contents.TakenAt)
	summary.Blobs = uint32(contents.Blobs)
	summary.LostBlobs = uint32(contents.LostBlobs)
	// The old controller may yet be running, so its place in a bucket stays its own.
	if err := (&directCatalog{db: db}).forgetBucket(); err != nil {
		return summary, err
	}
	if err := giveUpUncertain(db, blobs, summary); err != nil || config.Blobs == "" {
		return summary, err
	}
	return summary, restoreBucket(ctx, config, db)
}

// restoreBucket frees the place again if it fails, since nobody would be left to own it.
func restoreBucket(ctx context.Context, config Config, db *store.Store) error {
	config.Logger = cmp.Or(config.Logger, hclog.NewNullLogger())
	_, err := openStorage(ctx, config, db, true)
	if err == nil {
		return nil
	}
	home, _ := store.Read(db, store.Reader.BlobHome) // Without one, a place that bears a mark is not ours.
	ctx = context.WithoutCancel(ctx)
	if client, _, notOurs := reachBucket(ctx, config.Blobs, home, true); notOurs == nil {
		_ = client.Release(ctx)
	}
	return err
}

func refuseContent(err error) error {
	if disk.IsFull(err) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrArchive, err)
}

func unpack(ctx context.Context, from io.Reader, dir string, blobs *blob.Store) (archive.Contents, error) {
	batch, batched := blobs.NewBatch(), int64(0)
	defer func() { batch.Abort() }()
	contents, err := archive.Read(from, func(part archive.Part, name string, content io.Reader) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		if part != archive.Blobs {
			return unpackFile(filepath.Join(dir, name), content)
		}
		ref, err := batch.Add(content)
		batched += ref.Size
		if err == nil && batched >= restoreBatchBytes {
			err = batch.Commit()
			batch, batched = blobs.NewBatch(), 0
		}
		return err
	})
	if err != nil {
		return contents, err
	}
	return contents, errors.Join(batch.Commit(), disk.SyncDir(dir))
}

func unpackFile(path string, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Sync(), file.Close())
}

// giveUpUncertain ends all that may have changed since the backup, and says in summary who is let in.
func giveUpUncertain(db *store.Store, blobs blob.Source, summary *heddlev1.BackupSummary) error {
	stored, err := admit.LoadLedger(db, blobs)
	if err != nil {
		return err
	}
	now := time.Now()
	l := ledger.New(ledger.Config{LostAfter: DefaultLostAfter, NewAttemptID: newAttemptID}, stored, now)
	voided := l.Restore(now, summary.GetTakenAt().AsTime(), ledger.Caller{ID: ledger.AdminID, Name: ledger.AdminID})
	summary.VoidedTokens = uint32(voided)
	summary.RestoredMembers = l.Members.List()
	for output := l.Flush(now); output.Change != nil; output = l.Flush(now) {
		if err := db.Commit(output.Change); err != nil {
			return err
		}
	}
	return nil
}
