// Package spool owns what a runner must remember across a crash: its
// incarnations, which attempts it has started, their logs, and the results that
// the controller has not yet acknowledged.
package spool

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/base/disk"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	journalFile = "journal"
	logsDir     = "logs"
	// compactAfter is how much the journal grows before its dead records go.
	compactAfter = 4 << 20
	// maxIncarnations bounds the list of a runner that restarts unwelcomed.
	maxIncarnations = 64
)

// Start says that an attempt may have executed something.
type Start struct {
	Attempt string `json:"attempt"`
	Run     string `json:"run"`
	Task    string `json:"task"`
	Slot    int    `json:"slot"`
	Machine string `json:"machine"`
	Boot    string `json:"boot"`
}

// Entry is an attempt that has started and is not yet acknowledged.
type Entry struct {
	Start Start
	// Result is nil until it has ended.
	Result *heddlev1.AttemptResult
}

// Spool is safe for concurrent use. Its owner must hold the folder's lock.
type Spool struct {
	dir     string
	damaged int

	// flushing is held to flush or replace the journal, and is taken before mu.
	flushing sync.Mutex

	mu           sync.Mutex
	journal      *journal
	compactAt    int64
	incarnations []string
	entries      map[string]Entry
	// nextFlush has not begun, so it covers all that the journal has now.
	nextFlush func() error
}

// Open reads the spool in dir, and durably begins a new incarnation.
func Open(dir string) (*Spool, error) {
	s := &Spool{dir: dir, entries: map[string]Entry{}, compactAt: compactAfter}
	s.nextFlush = sync.OnceValue(s.flush)
	err := os.MkdirAll(filepath.Join(dir, logsDir), 0o700)
	if err == nil {
		s.journal, s.damaged, err = openJournal(filepath.Join(dir, journalFile), s.replay)
	}
	if err == nil {
		s.removeStrayLogs()
		if len(s.incarnations) >= maxIncarnations {
			s.incarnations = slices.Delete(s.incarnations, 1, 2) // The first is the one last welcomed.
		}
		s.incarnations = append(s.incarnations, rand.Text())
		err = s.commit(record{Incarnations: s.incarnations}, func() {})
	}
	if err != nil {
		if s.journal != nil {
			s.Close()
		}
		return nil, fmt.Errorf("open the runner's records: %w", disk.Explain(err, dir))
	}
	return s, nil
}

// Close releases the journal.
func (s *Spool) Close() { s.journal.file.Close() }

// Damaged returns how many records Open had to skip.
func (s *Spool) Damaged() int { return s.damaged }

func (s *Spool) replay(r record) {
	result := &heddlev1.AttemptResult{}
	switch {
	case r.Incarnations != nil:
		s.incarnations = r.Incarnations
	case r.Start != nil:
		s.entries[r.Start.Attempt] = Entry{Start: *r.Start}
	case r.Result != nil && proto.Unmarshal(r.Result, result) == nil:
		s.setResult(result)
	default:
		delete(s.entries, r.Drop)
	}
}

func (s *Spool) setResult(result *heddlev1.AttemptResult) {
	id := result.GetAttempt()
	s.entries[id] = Entry{Start: cmp.Or(s.entries[id].Start, Start{Attempt: id}), Result: result}
}

func (s *Spool) removeStrayLogs() {
	wanted := map[string]bool{}
	for id := range s.entries {
		wanted[logStem(id)] = true
	}
	files, _ := os.ReadDir(filepath.Join(s.dir, logsDir))
	for _, file := range files {
		if stem, _, _ := strings.Cut(file.Name(), "."); !wanted[stem] {
			_ = os.Remove(filepath.Join(s.dir, logsDir, file.Name())) // The next Open tries again.
		}
	}
}

// Incarnations returns this process's, and the earlier ones from the last that
// was welcomed on.
func (s *Spool) Incarnations() (current string, earlier []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.incarnations) - 1
	return s.incarnations[last], slices.Clone(s.incarnations[:last])
}

// Welcomed forgets the earlier incarnations. A crash may bring them back, which
// does no harm.
func (s *Spool) Welcomed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.incarnations) - 1; last > 0 {
		s.incarnations = s.incarnations[last:]
		_ = s.journal.append(record{Incarnations: s.incarnations}.line())
	}
}

// Entries returns the attempts on record, in no particular order.
func (s *Spool) Entries() []Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.entries))
}

// Begin returns once the start is durable.
func (s *Spool) Begin(start Start) error {
	if err := s.commit(record{Start: &start}, func() { s.entries[start.Attempt] = Entry{Start: start} }); err != nil {
		return fmt.Errorf("record the attempt's start: %w", err)
	}
	return nil
}

// Finish returns once the result is durable. The caller must not change it
// afterwards.
func (s *Spool) Finish(result *heddlev1.AttemptResult) error {
	encoded, err := proto.Marshal(result)
	if err == nil {
		err = s.commit(record{Result: encoded}, func() { s.setResult(result) })
	}
	if err != nil {
		return fmt.Errorf("record the attempt's result: %w", err)
	}
	return nil
}

// commit calls apply even if the disk fails, so that Drop finds what to remove.
func (s *Spool) commit(r record, apply func()) error {
	line := r.line()
	s.mu.Lock()
	apply()
	err := s.journal.append(line)
	flush := s.nextFlush
	s.mu.Unlock()
	if err == nil {
		err = flush()
	}
	return disk.Explain(err, s.dir)
}

// flush is shared by all who committed while the one before it was under way.
func (s *Spool) flush() error {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	s.mu.Lock()
	s.nextFlush = sync.OnceValue(s.flush)
	s.mu.Unlock()
	return disk.SyncData(s.journal.file)
}

// Drop forgets an attempt and removes its logs. It does not flush and cannot
// fail, since the worst that follows is a result that is sent twice.
func (s *Spool) Drop(attempt string) {
	s.mu.Lock()
	entry, known := s.entries[attempt]
	if known {
		delete(s.entries, attempt)
		_ = s.journal.append(record{Drop: attempt}.line())
	}
	due := s.journal.end > s.compactAt
	s.mu.Unlock()

	for _, output := range entry.Result.GetOutputs() {
		if receipt := output.GetReceipt(); receipt.GetSize() > 0 && IsLog(receipt.GetKind()) {
			_ = os.Remove(s.LogPath(attempt, receipt.GetKind()))
		}
	}
	if due {
		s.compact()
	}
}

func (s *Spool) compact() {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	lines := record{Incarnations: s.incarnations}.line()
	for _, entry := range s.entries {
		lines = append(lines, record{Start: &entry.Start}.line()...)
		if encoded, err := proto.Marshal(entry.Result); err == nil && entry.Result != nil {
			lines = append(lines, record{Result: encoded}.line()...)
		}
	}
	// If this fails, the long journal still says the same.
	if fresh, _ := writeJournal(filepath.Join(s.dir, journalFile), lines); fresh != nil {
		s.journal.file.Close()
		s.journal = fresh
	}
	s.compactAt = 2*s.journal.end + compactAfter
}
