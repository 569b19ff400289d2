package show

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func TestNoChunkingLetsAControlCharacterThrough(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		"\x1b", "[", "]", "2J", "\a", "\r", "\n", "\xc2", "\x9b", "é", "\x7f", "P", "\\", "x",
	})
	rapid.Check(t, func(t *rapid.T) {
		var out strings.Builder
		lines := &Lines{To: &out, Prefix: "> "}
		for _, piece := range rapid.SliceOf(pieces).Draw(t, "pieces") {
			fmt.Fprint(lines, piece)
		}
		lines.Close()
		for line := range strings.Lines(out.String()) {
			if !strings.HasPrefix(line, "> ") || !utf8.ValidString(line) ||
				strings.ContainsFunc(line[:len(line)-1], unicode.IsControl) {
				t.Fatalf("got the line %q", line)
			}
		}
	})
}

func TestAnEndlessLineIsBrokenBetweenCharacters(t *testing.T) {
	var out strings.Builder
	lines := &Lines{To: &out}
	text := strings.Repeat("日", maxLineBytes)
	for rest := text; rest != ""; rest = rest[min(1000, len(rest)):] {
		fmt.Fprint(lines, rest[:min(1000, len(rest))])
		if len(lines.pending) > maxLineBytes {
			t.Fatalf("%d bytes are held back", len(lines.pending))
		}
	}
	lines.Close()
	if strings.ReplaceAll(out.String(), "\n", "") != text {
		t.Error("the text was changed")
	}
}

func TestJSONHasProtoNamesDefaultsAndNoControlCharacters(t *testing.T) {
	var out strings.Builder
	if err := JSONLine(&out, Proto{&heddlev1.Runner{Name: "a<\u009b\x1b\x7f"}}); err != nil {
		t.Fatal(err)
	}
	const want = `{"name":"a<\u009b\u001b\u007f","online":false,"slots":0,"labels":{},"tools":[],"busy":0,"problem":"","version":"","only_run":""`
	if got := out.String(); !strings.HasPrefix(got, want) || !json.Valid([]byte(got)) {
		t.Errorf("got %s", got)
	}
}

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// journal feeds a Progress, a second for each event.
type journal struct {
	*Progress
	seq uint64
}

func newJournal(screen Screen, tasks uint32) *journal {
	run := &heddlev1.Run{SubmittedAt: timestamppb.New(start), Counts: &heddlev1.TaskCounts{Total: tasks}}
	return &journal{Progress: NewProgress(screen, run, screen.Terminal())}
}

func (j *journal) now() time.Time { return start.Add(time.Duration(j.seq) * time.Second) }

func (j *journal) add(kind heddlev1.EventKind, task string, attempt uint32, state heddlev1.TaskState, reason string) {
	j.seq++
	j.Add(&heddlev1.Event{
		Seq:       j.seq,
		Time:      timestamppb.New(j.now()),
		Kind:      kind,
		Task:      task,
		Attempt:   attempt,
		Runner:    "r1",
		TaskState: state,
		Reason:    reason,
	}, j.now())
}

const (
	leased          = heddlev1.EventKind_EVENT_KIND_ATTEMPT_LEASED
	attemptFinished = heddlev1.EventKind_EVENT_KIND_ATTEMPT_FINISHED
	taskFinished    = heddlev1.EventKind_EVENT_KIND_TASK_FINISHED
)

func TestAPipeGetsPlainLines(t *testing.T) {
	var out strings.Builder
	j := newJournal(Screen{Writer: &out}, 2)
	j.add(leased, "a", 1, running, "")
	j.add(attemptFinished, "a", 1, waiting, "exit status 1")
	j.Draw(j.now())
	j.add(leased, "a", 2, running, "")
	j.add(attemptFinished, "a", 2, failed, "")
	j.add(taskFinished, "a", 2, failed, "\x1b[2Jboom")
	j.add(taskFinished, "b", 0, blocked, "needs a")
	j.Close()
	const want = `running    a  on r1
waiting    a  to go again after attempt 1: exit status 1
running    a  on r1, attempt 2
failed     a  1s  boom
blocked    b  needs a
`
	if out.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &out, want)
	}
	if got := j.counts.String(); got != "1 failed, 1 blocked" {
		t.Errorf("the counts are %s", got)
	}
}

func TestTheSummaryExplainsFailuresAndDiscardedChanges(t *testing.T) {
	run := &heddlev1.Run{
		Id:     "abc",
		Name:   "p",
		State:  heddlev1.RunState_RUN_STATE_FAILED,
		Counts: &heddlev1.TaskCounts{Failed: 1, Succeeded: 2},
		Usage:  &heddlev1.Usage{InputTokens: 9120, OutputTokens: 411},
		Tasks: []*heddlev1.Task{
			{
				Id:       "test",
				State:    failed,
				Reason:   "exit status 3",
				Attempts: []*heddlev1.Attempt{{Failure: &heddlev1.Failure{Message: "exit status 3"}}},
			},
			{
				Id:    "few",
				State: succeeded,
				Attempts: []*heddlev1.Attempt{
					{Discarded: &heddlev1.PathSample{Paths: []string{"a, b", "c/d.go"}, Total: 2}},
				},
			},
			{
				Id:    "many",
				State: succeeded,
				Attempts: []*heddlev1.Attempt{
					{Discarded: &heddlev1.PathSample{Paths: []string{"out/1", "out/2"}, Total: 9}},
				},
			},
		},
	}
	var out strings.Builder
	Screen{Writer: &out}.Summary(run, func(*heddlev1.Task) []string {
		return []string{"early\n" + strings.Repeat("line\n", tailLines-1) + "\x1b[1mlast\n", ""}
	})
	for _, want := range []string{
		"test failed: exit status 3\n  | line\n", "  | last\n\n", `writes: ["a, b", c/d.go]`, "out/2 and 7 more",
		"writes: [out]",
		"2 succeeded, 1 failed", "9,120 tokens in, 411 out, cost unknown",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%q is missing from\n%s", want, &out)
		}
	}
}

func TestALowerSandboxLevelIsToldOnce(t *testing.T) {
	run := &heddlev1.Run{}
	add := func(id string, attempt *heddlev1.Attempt) {
		run.Tasks = append(run.Tasks, &heddlev1.Task{Id: id, Attempts: []*heddlev1.Attempt{attempt, attempt}})
	}
	add("full", &heddlev1.Attempt{
		Sandbox: heddlev1.SandboxLevel_SANDBOX_LEVEL_FULL, Network: &heddlev1.NetworkUse{Refused: []string{"db:5432"}},
	})
	add("a", &heddlev1.Attempt{Sandbox: heddlev1.SandboxLevel_SANDBOX_LEVEL_FILES})
	add("b", &heddlev1.Attempt{Sandbox: heddlev1.SandboxLevel_SANDBOX_LEVEL_FILES})
	add("bare", &heddlev1.Attempt{Sandbox: heddlev1.SandboxLevel_SANDBOX_LEVEL_NONE})
	add("mine", &heddlev1.Attempt{
		Sandbox: heddlev1.SandboxLevel_SANDBOX_LEVEL_NONE, Cleanup: heddlev1.Cleanup_CLEANUP_UNSUPERVISED,
	})
	var summary, status strings.Builder
	Screen{Writer: &summary}.Summary(run, nil)
	Screen{Writer: &status}.Status(run, time.Now())
	for _, want := range []string{"Note: a, b ran at the sandbox level files", "Note: bare ran without a sandbox"} {
		if strings.Count(summary.String(), want) != 1 {
			t.Errorf("%q is not once in\n%s", want, &summary)
		}
	}
	for _, want := range []string{"2 full, 4 files, 4 none", "was refused db:5432"} {
		if !strings.Contains(status.String(), want) {
			t.Errorf("%q is missing from\n%s", want, &status)
		}
	}
}
