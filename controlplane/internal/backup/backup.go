// Package backup owns the taking of a backup from a controller that serves. Package
// archive has the format.
package backup

import (
	"bufio"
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

	"github.com/hashicorp/go-hclog"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/archive"
	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/controlplane/internal/gc"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/logs"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/version"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Source is all that goes into a backup.
type Source struct {
	Loop   *loop.Loop
	Store  *store.Store
	Blobs  content.Store
	Guard  *gc.Guard
	Logs   logs.Live
	Logger hclog.Logger
	// AuthorityFile must exist if HasAuthority is set, and is taken if it does.
	AuthorityFile string
	HasAuthority  bool
}

// Write writes a backup and flushes out, and only then enters that in the history.
func (s *Source) Write(ctx context.Context, caller ledger.Caller, out *bufio.Writer) (*heddlev1.BackupSummary, error) {
	holder := "backup/" + rand.Text()
	defer s.Guard.Settle(holder)
	resume, err := s.Guard.Pause(ctx)
	if err != nil {
		return nil, err
	}
	defer resume()
	takenAt := time.Now()
	db, err := s.Store.Copy()
	if err != nil {
		return nil, err
	}
	defer db.Close()
	named, err := gc.Mark(ctx, db.Store, s.Blobs, nil)
	if err != nil {
		return nil, err
	}
	// From here on the client sets the pace, and must not hold up a sweep.
	s.Guard.Promise(holder, gc.HeldTerm, named.Order...)
	resume()

	summary, err := Summarize(ctx, db.Store)
	if err != nil {
		return nil, err
	}
	summary.TakenAt = timestamppb.New(takenAt)
	if err := errors.Join(s.writeArchive(ctx, out, db, named, summary), out.Flush()); err != nil {
		return nil, err
	}
	subject := fmt.Sprintf("%s, %s", words.Count(summary.GetRuns(), "run"), words.Count(summary.GetBlobs(), "blob"))
	if err := s.Loop.Do(func(l *ledger.Ledger, now time.Time) {
		l.History.Record(now, caller, heddlev1.ActKind_ACT_KIND_BACKUP_TAKEN, subject)
	}); err != nil {
		return nil, err
	}
	return summary, nil
}

// Summarize counts the runs and members of a database.
func Summarize(ctx context.Context, db *store.Store) (*heddlev1.BackupSummary, error) {
	summary := &heddlev1.BackupSummary{}
	err := db.View(func(r store.Reader) error {
		fleet, err := r.Fleet()
		summary.Members = uint32(len(fleet.Members))
		summary.UnfinishedRuns = uint32(len(r.LiveRunNumbers()))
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

func (s *Source) writeArchive(
	ctx context.Context, out io.Writer, db *store.Copy, named gc.Named, summary *heddlev1.BackupSummary,
) error {
	w, err := archive.NewWriter(out, version.String(), summary.GetTakenAt().AsTime())
	if err != nil {
		return err
	}
	if err := addFile(w, archive.Database, "", db.File); err != nil {
		return err
	}
	if err := s.addAuthority(w); err != nil {
		return err
	}
	// Early, since an attempt that ends takes its live log with it.
	if err := s.addLiveLogs(ctx, w, named); err != nil {
		return err
	}
	for digests := range slices.Chunk(named.Order, 1024) {
		blob.Prefetch(s.Blobs, digests)
		for _, d := range digests {
			switch held, err := s.addBlob(w, d); {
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

func (s *Source) addAuthority(w *archive.Writer) error {
	file, err := os.Open(s.AuthorityFile)
	if errors.Is(err, fs.ErrNotExist) && !s.HasAuthority {
		return nil
	} else if err != nil {
		return fmt.Errorf("read the certificate authority: %w", err)
	}
	defer file.Close()
	return addFile(w, archive.Authority, "", file)
}

func (s *Source) addLiveLogs(ctx context.Context, w *archive.Writer, named gc.Named) error {
	sizes, err := s.Logs.List(ctx)
	if err != nil {
		return err
	}
	for _, attempt := range slices.Sorted(maps.Keys(sizes)) {
		if !named.LiveLogs[attempt] {
			continue
		}
		for _, kind := range logs.Kinds {
			file, err := s.Logs.Open(ctx, attempt, kind)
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
func (s *Source) addBlob(w *archive.Writer, d digest.Digest) (held bool, err error) {
	size, err := s.Blobs.Size(d)
	var reader io.ReadCloser
	if err == nil {
		reader, err = s.Blobs.Open(d)
	}
	if content.IsLost(err) {
		s.Logger.Warn("a backup lacks a blob", "error", err)
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer reader.Close()
	if err = w.Add(archive.Blobs, d.String(), size, reader); errors.Is(err, blob.ErrDamaged) {
		err = fmt.Errorf("%w; take the backup again, which leaves it out", err)
	}
	return true, err
}
