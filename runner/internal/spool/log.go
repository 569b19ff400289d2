package spool

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/logorder"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// A log keeps its first MaxHead and its last MaxTail bytes.
const (
	MaxHead = logorder.MaxHead
	MaxTail = logorder.MaxTail
)

// IsLog reports whether outputs of this kind lie in the spool, and not in the
// blob store.
func IsLog(kind heddlev1.OutputKind) bool {
	return kind != heddlev1.OutputKind_OUTPUT_KIND_CHANGESET && kind != heddlev1.OutputKind_OUTPUT_KIND_FILE &&
		kind != heddlev1.OutputKind_OUTPUT_KIND_PLAN && kind != heddlev1.OutputKind_OUTPUT_KIND_CONVERSATION
}

// Name returns the name of an output that is not a declared file.
func Name(kind heddlev1.OutputKind) string {
	return strings.ToLower(strings.TrimPrefix(kind.String(), "OUTPUT_KIND_"))
}

// logStem makes any attempt id safe as a file name.
func logStem(attempt string) string { return digest.Of([]byte(attempt)).String()[:32] }

// LogPath returns the file of a log, which appears with its first byte.
func (s *Spool) LogPath(attempt string, kind heddlev1.OutputKind) string {
	return filepath.Join(s.dir, logsDir, logStem(attempt)+"."+Name(kind))
}

// Log is one output of an attempt, written in constant memory. Its file appears
// with the first byte. It is safe for concurrent use.
type Log struct {
	spool   *Spool
	attempt string
	kind    heddlev1.OutputKind
	// retry repeats a write that has failed, if that is worth it.
	retry func(write func() error) error

	mu   sync.Mutex
	file *os.File
	hash hash.Hash
	// stored is the file's size, and total the number of bytes offered.
	stored, total int64
	// recent ends as the output does. tail is the same for what lies past the head.
	recent, tail []byte
	failure      error
}

// NewLog starts a log. Each write to its file goes through retry.
func (s *Spool) NewLog(attempt string, kind heddlev1.OutputKind, retry func(write func() error) error) *Log {
	return &Log{spool: s, attempt: attempt, kind: kind, retry: retry, hash: sha256.New()}
}

// Once is the retry that repeats nothing.
func Once(write func() error) error { return write() }

// ReopenLog returns what an earlier process had written to a log, ready to be
// sealed.
func (s *Spool) ReopenLog(attempt string, kind heddlev1.OutputKind) *Log {
	l := s.NewLog(attempt, kind, Once)
	file, err := os.OpenFile(s.LogPath(attempt, kind), os.O_RDWR, 0)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			l.failure = err
		}
		return l
	}
	l.file = file
	l.stored, l.failure = io.Copy(l.hash, file)
	l.total = l.stored
	l.recent = make([]byte, min(l.stored, link.InlineLimit))
	if _, err := file.ReadAt(l.recent, l.stored-int64(len(l.recent))); err != nil {
		l.recent = nil
		l.failure = err
	}
	if l.stored == MaxHead {
		l.store([]byte("\n[heddle: any further output was lost with the runner]\n"))
	}
	return l
}

// Write fails once the disk has. The log then still keeps its last bytes.
func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	head := min(int64(len(p)), max(0, MaxHead-l.total))
	l.total += int64(len(p))
	l.recent = keepLast(l.recent, p, link.InlineLimit)
	l.tail = keepLast(l.tail, p[head:], MaxTail)
	l.store(p[:head])
	return len(p), l.failure
}

// keepLast appends p, and keeps at least the last n bytes and at most twice that.
func keepLast(kept, p []byte, n int) []byte {
	p = last(p, n)
	if len(kept)+len(p) > 2*n {
		kept = kept[:copy(kept, last(kept, n))]
	}
	return append(kept, p...)
}

func last(p []byte, n int) []byte { return p[max(0, len(p)-n):] }

func (l *Log) store(p []byte) {
	if len(p) == 0 || l.failure != nil {
		return
	}
	err := l.retry(func() (err error) {
		if l.file == nil {
			l.file, err = os.OpenFile(l.spool.LogPath(l.attempt, l.kind), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
		}
		if err == nil {
			_, err = l.file.WriteAt(p, l.stored)
		}
		return err
	})
	l.fail(err)
	if err == nil {
		l.hash.Write(p)
		l.stored += int64(len(p))
	}
}

func (l *Log) fail(err error) {
	if err != nil && l.failure == nil {
		l.failure = fmt.Errorf("keep the task's %s: %w", Name(l.kind), disk.Explain(err, l.spool.dir))
	}
}

// End returns the last few kilobytes.
func (l *Log) End() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(last(l.recent, link.InlineLimit))
}

// ReadHead returns up to limit bytes of the head, from offset on. It may not be
// called once Seal has been.
func (l *Log) ReadHead(offset int64, limit int) ([]byte, error) {
	l.mu.Lock()
	file, stored := l.file, l.stored
	l.mu.Unlock()
	if offset < 0 || offset >= stored {
		return nil, nil
	}
	data := make([]byte, min(int64(limit), stored-offset))
	_, err := file.ReadAt(data, offset)
	return data, err
}

// Seal ends the log and returns its output: inline if it is small, and otherwise
// durable. After an error the output is still valid, but has only the log's end.
func (l *Log) Seal() (*heddlev1.Output, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file != nil {
		defer l.file.Close()
	}
	if l.total <= link.InlineLimit {
		return l.inline(l.recent, 0), nil
	}
	omitted := max(0, l.total-max(l.stored, MaxHead)-MaxTail)
	if omitted > 0 {
		l.store(logorder.Gap(omitted))
	}
	l.store(last(l.tail, MaxTail))
	if l.failure == nil {
		l.fail(errors.Join(l.file.Sync(), disk.SyncDir(filepath.Join(l.spool.dir, logsDir))))
	}
	if l.failure == nil {
		return &heddlev1.Output{Receipt: l.receipt(digest.Digest(l.hash.Sum(nil)), l.stored, omitted)}, nil
	}
	_ = os.Remove(l.spool.LogPath(l.attempt, l.kind)) // It is of no use, and the disk may need the room.
	end := last(l.recent, link.InlineLimit/2)
	omitted = l.total - int64(len(end))
	content := fmt.Appendf(nil, "[heddle: %d bytes are missing here; the runner could not store them]\n%s", omitted, end)
	return l.inline(content, omitted), l.failure
}

// Discard ends a log that is not wanted.
func (l *Log) Discard() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file != nil {
		l.file.Close()
		_ = os.Remove(l.file.Name()) // Or else the next Open does.
	}
}

func (l *Log) inline(content []byte, omitted int64) *heddlev1.Output {
	receipt := l.receipt(digest.Of(content), int64(len(content)), omitted)
	return &heddlev1.Output{Receipt: receipt, Inline: bytes.Clone(content)}
}

func (l *Log) receipt(d digest.Digest, size, omitted int64) *heddlev1.ArtifactReceipt {
	return &heddlev1.ArtifactReceipt{
		Name:         Name(l.kind),
		Kind:         l.kind,
		Sha256:       d.String(),
		Size:         size,
		OmittedBytes: omitted,
	}
}

// OpenLog reads a sealed log that is not inline, and checks it against ref.
func (s *Spool) OpenLog(attempt string, kind heddlev1.OutputKind, ref digest.Ref) (io.ReadCloser, error) {
	file, err := os.Open(s.LogPath(attempt, kind))
	if err != nil {
		return nil, err
	}
	return blob.Verify(file, ref, func() error {
		return fmt.Errorf("blob %s in %s is %w", ref.Digest, file.Name(), blob.ErrDamaged)
	}), nil
}
