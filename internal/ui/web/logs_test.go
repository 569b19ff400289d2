package web

import (
	"slices"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/user/runs"
)

func TestAFinishedLogEndsWithWhatWasWrittenLast(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	run := s.submit("tasks: [{id: noisy, max_retries: 0, run: 'seq 1 300000 >&2; echo the failure; exit 1'}]")
	must(runs.Wait(t.Context(), s.conn, must(runs.Get(t.Context(), s.conn, run))))
	// A log comes in as many updates as its reading takes.
	panel, last := s.watch("/task/"+run+"?task=noisy"), logLine{"stdout", "the failure"}
	var lines []logLine
	for !slices.Contains(lines, last) {
		if news := panel.until("").Log; news != nil {
			lines = append(lines, news.Lines...)
		}
	}
	if end := lines[max(0, len(lines)-2):]; !slices.Equal(end, []logLine{{"stderr", "300000"}, last}) {
		t.Errorf("the log ends with %q", end)
	}
}

func TestARunningLogShowsLinesThatHaveNoEndYet(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	run := s.submit(`tasks: [{id: slow, run: 'echo begun; printf ...; printf "10%%\r20%%\r" >&2; /bin/sleep 60'}]`)
	open := s.watch("/task/" + run + "?task=slow").until("\n20%\n").Log.Open
	if !slices.Equal(open, []logLine{{"stdout", "..."}, {"stderr", "20%"}}) {
		t.Errorf("the open lines are %q", open)
	}
}

func TestAProgressBarStaysOneLineHoweverLongItRuns(t *testing.T) {
	feed := &logFeed{}
	lines := feed.newWriter("stderr")
	_, _ = lines.Write([]byte(strings.Repeat("\rworking", maxLineBytes) + "\rdone\r\nnext"))
	news, _ := feed.take()
	if !slices.Equal(news.Lines, []logLine{{"stderr", "done"}}) || !slices.Equal(news.Open, []logLine{{"stderr", "next"}}) {
		t.Errorf("got %.200q, and then %q", news.Lines, news.Open)
	}
}
