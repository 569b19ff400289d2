package spool

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const stdout = heddlev1.OutputKind_OUTPUT_KIND_STDOUT

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) *Spool {
	t.Helper()
	s, err := Open(dir)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

func summary(s *Spool) string {
	var lines []string
	for _, e := range s.Entries() {
		lines = append(lines, e.Start.Attempt+":"+e.Result.GetTask())
	}
	slices.Sort(lines)
	return strings.Join(lines, " ")
}

func TestRecordsSurviveARestartAndCompaction(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	must(t, s.Begin(Start{Attempt: "running"}))
	must(t, s.Begin(Start{Attempt: "ended"}))
	must(t, s.Finish(&heddlev1.AttemptResult{Attempt: "ended", Task: "t"}))
	for i := range 20 {
		must(t, s.Finish(&heddlev1.AttemptResult{Attempt: fmt.Sprint(i), Task: strings.Repeat("x", compactAfter/16)}))
		s.Drop(fmt.Sprint(i))
	}
	must(t, s.Begin(Start{Attempt: "late"}))
	if got := summary(open(t, dir)); got != "ended:t late: running:" || s.journal.end > compactAfter {
		t.Errorf("%.80s in a journal of %d bytes", got, s.journal.end)
	}
}

func TestDamageLosesOnlyItsOwnRecord(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	for _, id := range []string{"first", "second", "third"} {
		must(t, s.Begin(Start{Attempt: id}))
	}
	file := filepath.Join(dir, journalFile)
	data, _ := os.ReadFile(file)
	copy(data[s.journal.end:], strings.Repeat("a write that was cut short", 20))
	must(t, os.WriteFile(file, bytes.Replace(data, []byte("second"), []byte("sec0nd"), 1), 0o600))
	must(t, open(t, dir).Begin(Start{Attempt: "fourth"}))
	if s = open(t, dir); summary(s) != "first: fourth: third:" || s.Damaged() != 1 {
		t.Errorf("%s, %d damaged", summary(s), s.Damaged())
	}
}

func TestIncarnationsGoBackToTheLastWelcome(t *testing.T) {
	dir := t.TempDir()
	open(t, dir)
	s := open(t, dir)
	s.Welcomed()
	welcomed, _ := s.Incarnations()
	unwelcomed, _ := open(t, dir).Incarnations()
	if current, earlier := open(t, dir).Incarnations(); !slices.Equal(earlier, []string{welcomed, unwelcomed}) || slices.Contains(earlier, current) {
		t.Errorf("%s after %s", current, earlier)
	}
}

func TestLogKeepsItsHeadAndItsTail(t *testing.T) {
	s := open(t, t.TempDir())
	const extra = 3*MaxTail + 5
	l, block := s.NewLog("a", stdout, Once), bytes.Repeat([]byte("h"), 1<<20)
	for range MaxHead >> 20 {
		_, _ = l.Write(block)
	}
	tail := bytes.Repeat([]byte("0123456789"), MaxTail)[:extra+MaxTail]
	for piece := range slices.Chunk(tail, 70_000) {
		_, _ = l.Write(piece)
	}
	output, err := l.Seal()
	must(t, err)
	d, _ := digest.Parse(output.GetReceipt().GetSha256())
	r, err := s.OpenLog("a", stdout, digest.Ref{Digest: d, Size: output.GetReceipt().GetSize()})
	must(t, err)
	defer r.Close()
	_, _ = io.CopyN(io.Discard, r, MaxHead-1)
	rest, err := io.ReadAll(r)
	must(t, err)
	note, kept, _ := bytes.Cut(rest, []byte("]\n"))
	if !bytes.HasPrefix(note, fmt.Appendf(nil, "h\n[heddle: %d bytes are missing", extra)) || !bytes.Equal(kept, tail[extra:]) || output.GetReceipt().GetOmittedBytes() != extra {
		t.Errorf("%.200q, then %d bytes; %v", note, len(kept), output.GetReceipt())
	}
	if len(l.tail) > 2*MaxTail || len(l.recent) > 2*link.InlineLimit {
		t.Errorf("it holds %d and %d bytes in memory", len(l.tail), len(l.recent))
	}
	must(t, s.Finish(&heddlev1.AttemptResult{Attempt: "a", Outputs: []*heddlev1.Output{output}}))
	s.Drop("a")
	if left, _ := os.ReadDir(filepath.Join(s.dir, logsDir)); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestLogThatCannotBeStoredKeepsItsEnd(t *testing.T) {
	s := open(t, t.TempDir())
	must(t, os.Remove(filepath.Join(s.dir, logsDir)))
	l := s.NewLog("a", stdout, Once)
	_, writeErr := l.Write([]byte(strings.Repeat("x", 10_000) + "last words"))
	output, err := l.Seal()
	if writeErr == nil || err == nil || !bytes.HasSuffix(output.GetInline(), []byte("last words")) ||
		output.GetReceipt().GetSha256() != digest.Of(output.GetInline()).String() {
		t.Errorf("%v, %v, %v", writeErr, err, output.GetReceipt())
	}
}

func TestAFailedFlushFailsAllWhoSharedIt(t *testing.T) {
	s := open(t, t.TempDir())
	const attempts = 8
	errs := make(chan error)
	s.flushing.Lock() // As a flush that is under way does.
	for i := range attempts {
		go func() { errs <- s.Begin(Start{Attempt: fmt.Sprint(i)}) }()
	}
	for len(s.Entries()) < attempts {
		runtime.Gosched()
	}
	s.Close()
	s.flushing.Unlock()
	for range attempts {
		if err := <-errs; err == nil || !strings.Contains(err.Error(), "sync") {
			t.Errorf("a start that was written but not flushed gave %v", err)
		}
	}
}
