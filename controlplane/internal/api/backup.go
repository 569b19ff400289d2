package api

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/archive"
	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/gc"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/version"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const backupChunkBytes = 512 << 10

// Backup implements StorageService.
func (a *API) Backup(_ *heddlev1.BackupRequest, wire heddlev1.StorageService_BackupServer) error {
	ctx, holder := wire.Context(), "backup/"+rand.Text()
	defer a.guard.Settle(holder)
	resume, err := a.guard.Pause(ctx)
	if err != nil {
		return err
	}
	defer resume()
	takenAt := time.Now()
	db, err := a.Store.Copy()
	if err != nil {
		return err
	}
	defer db.Close()
	named, err := gc.Mark(ctx, db.Store, a.Blobs, nil)
	if err != nil {
		return err
	}
	// From here on the client sets the pace, and must not hold up a sweep.
	a.guard.Promise(holder, heldTerm, named.Order...)
	resume()

	summary, err := Summarize(ctx, db.Store)
	if err != nil {
		return err
	}
	summary.TakenAt = timestamppb.New(takenAt)
	out := bufio.NewWriterSize(backupWriter{wire}, backupChunkBytes)
	if err := errors.Join(a.writeArchive(ctx, out, db, named, summary), out.Flush()); err != nil {
		return err
	}
	subject := fmt.Sprintf("%s, %s", words.Count(summary.GetRuns(), "run"), words.Count(summary.GetBlobs(), "blob"))
	if err := a.Loop.Do(func(l *ledger.Ledger, now time.Time) {
		l.History.Record(now, auth.CallerOf(ctx), heddlev1.ActKind_ACT_KIND_BACKUP_TAKEN, subject)
	}); err != nil {
		return err
	}
	return wire.Send(&heddlev1.BackupResponse{Summary: summary})
}

// Summarize counts the runs and members of a database.
func Summarize(ctx context.Context, db *store.Store) (*heddlev1.BackupSummary, error) {
	summary := &heddlev1.BackupSummary{}
	err := db.View(func(r store.Reader) error {
		fleet, err := r.Fleet()
		summary.Members, summary.UnfinishedRuns = uint32(len(fleet.Members)), uint32(len(r.LiveRunNumbers()))
		return err
	})
	if err != nil {
		return nil, err
	}
	return summary, gc.EachRun(ctx, db, func(*record.Run) error {
		summary.Runs++
		return nil
	})
}

func (a *API) writeArchive(ctx context.Context, out io.Writer, db *store.Copy, named gc.Named, summary *heddlev1.BackupSummary) error {
	w, err := archive.NewWriter(out, version.String(), summary.GetTakenAt().AsTime())
	if err != nil {
		return err
	}
	if err := addFile(w, archive.Database, "", db.File); err != nil {
		return err
	}
	if err := a.addAuthority(w); err != nil {
		return err
	}
	// Early, since an attempt that ends takes its live log with it.
	if err := a.addLiveLogs(ctx, w, named); err != nil {
		return err
	}
	for digests := range slices.Chunk(named.Order, 1024) {
		blob.Prefetch(a.Blobs, digests)
		for _, d := range digests {
			switch held, err := a.addBlob(w, d); {
			case err != nil:
				return err
			case held:
				summary.Blobs++
			default:
				summary.LostBlobs++
			}
		}
	}
	return w.Finish(int(summary.GetLostBlobs()))
}

func (a *API) addAuthority(w *archive.Writer) error {
	file, err := os.Open(a.AuthorityFile)
	if errors.Is(err, fs.ErrNotExist) && a.Authority == nil {
		return nil
	} else if err != nil {
		return fmt.Errorf("read the certificate authority: %w", err)
	}
	defer file.Close()
	return addFile(w, archive.Authority, "", file)
}

func (a *API) addLiveLogs(ctx context.Context, w *archive.Writer, named gc.Named) error {
	logs, err := a.Logs.List(ctx)
	if err != nil {
		return err
	}
	for _, attempt := range slices.Sorted(maps.Keys(logs)) {
		for kind := heddlev1.OutputKind_OUTPUT_KIND_STDOUT; isLog(kind) && named.LiveLogs[attempt]; kind++ {
			file, err := a.Logs.Open(ctx, attempt, kind)
			if file != nil {
				err = errors.Join(addFile(w, archive.Logs, path.Join(attempt, kind.String()), file), file.Close())
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func addFile(w *archive.Writer, part archive.Part, name string, file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return w.Add(part, name, info.Size(), io.NewSectionReader(file, 0, info.Size()))
}

// addBlob passes over a blob that is lost, since one must not prevent every backup.
func (a *API) addBlob(w *archive.Writer, d digest.Digest) (held bool, err error) {
	size, err := a.Blobs.Size(d)
	var content io.ReadCloser
	if err == nil {
		content, err = a.Blobs.Open(d)
	}
	if isLost(err) {
		a.Logger.Warn("a backup lacks a blob", "error", err)
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer content.Close()
	if err = w.Add(archive.Blobs, d.String(), size, content); errors.Is(err, blob.ErrDamaged) {
		err = fmt.Errorf("%w; take the backup again, which leaves it out", err)
	}
	return true, err
}

type backupWriter struct {
	wire heddlev1.StorageService_BackupServer
}

func (w backupWriter) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, backupChunkBytes) {
		if err := w.wire.Send(&heddlev1.BackupResponse{Data: bytes.Clone(chunk)}); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}
