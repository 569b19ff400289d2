package show

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/x/vt"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// terminal is an emulator behind a tty, which adds the carriage returns.
type terminal struct {
	*vt.Emulator
	written strings.Builder
}

func watch(width, height int, tasks uint32) (*terminal, *journal) {
	t := &terminal{Emulator: vt.NewEmulator(width, height)}
	return t, newJournal(Screen{Writer: t, Size: func() (int, int) { return t.Width(), t.Height() }}, tasks)
}

func (t *terminal) Write(data []byte) (int, error) {
	t.written.Write(data)
	_, err := t.WriteString(strings.ReplaceAll(string(data), "\n", "\r\n"))
	return len(data), err
}

// text is the history and the window.
func (t *terminal) text() string {
	var lines []string
	for _, line := range t.Scrollback().Lines() {
		lines = append(lines, line.String())
	}
	lines = append(lines, strings.Split(t.String(), "\n")...)
	for i, line := range lines {
		lines[i] = strings.TrimRight(line, " ")
	}
	return strings.TrimRight(strings.Join(lines, "\n"), "\n")
}

func (j *journal) wait(task string, kind heddlev1.WaitKind, reason string) {
	j.seq++
	j.Add(&heddlev1.Event{
		Seq:       j.seq,
		Time:      timestamppb.New(j.now()),
		Kind:      heddlev1.EventKind_EVENT_KIND_TASK_WAITING,
		Task:      task,
		TaskState: waiting,
		Waiting:   kind,
		Reason:    reason,
	}, j.now())
}

func wantText(t *testing.T, screen *terminal, want string) {
	t.Helper()
	if got := screen.text(); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestTheBlockPutsAPersonFirstAndShowsOutputAsText(t *testing.T) {
	screen, j := watch(80, 24, 4)
	j.add(taskFinished, "first", 0, succeeded, "")
	j.add(leased, "文書.api", 1, running, "")
	j.wait("slow", heddlev1.WaitKind_WAIT_KIND_PRODUCER, "at its cap")
	j.wait("review", heddlev1.WaitKind_WAIT_KIND_HARNESS, "`heddle task take r review`\x1b[2J")
	j.Draw(j.now())
	if got, want := j.OnView(), []Shown{{Task: "文書.api", Attempt: 1}}; !slices.Equal(got, want) {
		t.Fatalf("on view: %v", got)
	}
	j.Output(j.OnView()[0], "earlier\n10%\r\x1b]0;title\a\x1b[H\x1b[31m90%\n\n")
	j.Output(Shown{Task: "文書.api", Attempt: 2}, "another attempt's")
	j.Draw(j.now())
	const kept = "succeeded  first\nwaiting    review  `heddle task take r review`"
	wantText(t, screen, kept+"\n\nNEEDS YOU  review   0s  `heddle task take r review`"+`
running    文書.api 2s  on r1
  | 90%
waiting    slow     1s  at its cap
[4s] ━━━━············ 1/4  1 running, 2 waiting`)
	if regexp.MustCompile(`\x1b\[[0-9;]*m`).MatchString(screen.written.String()) {
		t.Error("a screen without colour got some")
	}
	screen.written.Reset()
	j.Draw(j.now())
	if screen.written.Len() > 0 {
		t.Errorf("an unchanged frame wrote %q", &screen.written)
	}
	j.Close()
	j.Draw(j.now())
	wantText(t, screen, kept)
}

func TestALargeRunFitsTheWindowAndKeepsOnlyFailures(t *testing.T) {
	screen, j := watch(40, 7, 2000)
	for i := range 100 {
		j.add(leased, fmt.Sprint(strings.Repeat("長", 40), i), 1, running, "")
	}
	j.add(taskFinished, "good", 0, succeeded, "")
	j.add(taskFinished, "bad", 0, failed, "boom")
	j.wait("ok", heddlev1.WaitKind_WAIT_KIND_APPROVAL, "Ship?")
	j.Draw(j.now())
	wantText(t, screen, `failed     bad  boom
waiting    ok  Ship?

NEEDS YOU ok               0s  Ship?
running 長長…長長長0  1m42s  on r1
running 長長…長長長1  1m41s  on r1
… and 98 more
[1m43s] 2/2000  1 failed, 100 running,…`)
	if len(j.OnView()) != 2 {
		t.Errorf("output is wanted of %v", j.OnView())
	}
}

func TestFailuresDoNotCrowdOutACommandToCopy(t *testing.T) {
	screen, j := watch(30, 10, 2000)
	for i := range 3 * largeRun {
		j.add(taskFinished, fmt.Sprint(i), 0, failed, "")
		j.add(leased, fmt.Sprint("r", i), 1, running, "")
	}
	const reason = "waits for `heddle approve abcdefgh ok`"
	j.wait("ok", heddlev1.WaitKind_WAIT_KIND_APPROVAL, reason)
	j.Draw(j.now())
	got := screen.text()
	if !strings.Contains(got, "NEEDS YOU ok    0s\n  waits for `heddle approve\n  abcdefgh ok`\n") ||
		!strings.Contains(screen.written.String(), reason+"\n") || strings.Count(got, "failed  ") != largeRun {
		t.Errorf("got\n%s", got)
	}
}

func TestAJobInTheBackgroundDrawsNoBlock(t *testing.T) {
	screen, j := watch(80, 24, 2)
	j.screen.Behind = func() bool { return true }
	j.add(leased, "a", 1, running, "")
	j.add(taskFinished, "b", 0, succeeded, "")
	j.Draw(j.now())
	wantText(t, screen, "succeeded  b")
}

func TestOnlyKeptLinesAreLeftAtAnySize(t *testing.T) {
	texts := rapid.SliceOfN(rapid.SampledFrom([]string{
		"word ", "長長長長長", "👩‍👩‍👧", "e\u0301", "\x1b[5A", "\x1b[?1049h", "\r", "\n", "\t", "\u009b2J", "\b",
	}), 0, 30)
	rapid.Check(t, func(t *rapid.T) {
		widths := rapid.IntRange(20, 200)
		screen, j := watch(widths.Draw(t, "width"), rapid.IntRange(1, 30).Draw(t, "height"), 1000)
		j.screen.Color = true
		var want []string
		for i := range rapid.IntRange(1, 30).Draw(t, "steps") {
			text := strings.Join(texts.Draw(t, "text"), "")
			switch rapid.IntRange(0, 3).Draw(t, "step") {
			case 0:
				want = append(want, fmt.Sprint("line ", i))
				j.Say(want[len(want)-1])
			case 1:
				screen.Resize(widths.Draw(t, "width"), screen.Height())
			case 2:
				j.wait(fmt.Sprint(text, i), heddlev1.WaitKind_WAIT_KIND_CLAIM, text)
			default:
				j.add(leased, fmt.Sprint(i, text), 1, running, "")
				j.Output(Shown{Task: fmt.Sprint(i, text), Attempt: 1}, text)
			}
			j.Draw(j.now().Add(time.Second))
		}
		j.Close()
		if screen.text() != strings.Join(want, "\n") {
			t.Fatalf("left behind:\n%s", screen.text())
		}
	})
}
