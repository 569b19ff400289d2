package web

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/ui/web/timeline"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxTicks is the most intervals that the axis has.
const maxTicks = 6

// bar is a span, placed in percent of the axis.
type bar struct {
	X, Width     float64
	Class, Title string
}

type ganttRow struct {
	taskView
	Bars           []bar
	Critical       bool
	Waited, Worked string
}

type tick struct {
	X     float64
	Label string
}

type ganttPage struct {
	filtered[ganttRow]
	Ticks []tick
	// Path says how the critical path's time was spent.
	Path string
}

// axisFor rounds a length up, so that the bars of a live run seldom have to move.
func axisFor(length time.Duration) (axis time.Duration, ticks []tick) {
	const ms, s, m, h = time.Millisecond, time.Second, time.Minute, time.Hour
	step := (length/maxTicks/(24*h) + 1) * 24 * h
	for _, round := range []time.Duration{
		20 * ms, 100 * ms, 200 * ms, 500 * ms, s, 2 * s, 5 * s, 10 * s, 15 * s, 30 * s, m, 2 * m, 5 * m, 10 * m, 15 * m,
		30 * m, h, 2 * h, 4 * h, 12 * h,
	} {
		if length < round*maxTicks {
			step = round
			break
		}
	}
	axis = (max(length, 0)/step + 1) * step
	for at := time.Duration(0); at < axis; at += step {
		label := strings.Replace(strings.Replace(at.String(), "m0s", "m", 1), "h0m", "h", 1)
		ticks = append(ticks, tick{100 * float64(at) / float64(axis), label})
	}
	return axis, ticks
}

func (v *runView) drawTimeline() (string, error) {
	if err := v.readJournal(); err != nil {
		return "", err
	}
	start := v.run.GetSubmittedAt().AsTime()
	now := v.run.GetFinishedAt().AsTime()
	if runs.Running(v.run) {
		// The controller's clock may be ahead of this one.
		now = time.Now()
		if len(v.journal) > 0 && v.journal[len(v.journal)-1].GetTime().AsTime().After(now) {
			now = v.journal[len(v.journal)-1].GetTime().AsTime()
		}
	}
	rows := timeline.Build(timeline.Sources{Run: v.run, Plan: v.indexed.plan, Journal: v.journal, Now: now})
	page := ganttPage{Path: describePath(rows)}
	rows = slices.DeleteFunc(rows, func(row timeline.Row) bool {
		return v.query.Get("only") != "" && !row.Critical || !v.query.matches(row.Task.GetId())
	})
	began := func(row timeline.Row) time.Time {
		if attempts := row.Task.GetAttempts(); len(attempts) > 0 {
			return attempts[0].GetStartedAt().AsTime()
		}
		return now
	}
	slices.SortStableFunc(rows, func(a, b timeline.Row) int { return began(a).Compare(began(b)) })

	axis, ticks := axisFor(now.Sub(start))
	shown := pageOf(rows, v.query, pageRows)
	page.Ticks = ticks
	page.Query = v.query
	page.paged = paged[ganttRow]{
		From: shown.From, To: shown.To, Total: shown.Total, Previous: shown.Previous, Next: shown.Next,
	}
	for _, row := range shown.Rows {
		page.Rows = append(page.Rows, v.ganttRow(row, start, axis))
	}
	return render("timeline", page)
}

func (v *runView) ganttRow(row timeline.Row, start time.Time, axis time.Duration) ganttRow {
	drawn := ganttRow{taskView: taskView{row.Task, v.run.GetId()}, Critical: row.Critical}
	var worked time.Duration
	var waits []string
	for _, span := range row.Spans {
		length := span.To.Sub(span.From)
		b := bar{
			X: 100 * float64(span.From.Sub(start)) / float64(axis), Width: max(0.25, 100*float64(length)/float64(axis)),
		}
		if span.Attempt != nil {
			worked += length
			attempt := attemptView{span.Attempt}
			b.Class = "work " + attempt.Look().Class
			b.Title = joined(fmt.Sprint("attempt ", span.Attempt.GetNumber()), attempt.Look().Word, attempt.Host(),
				plain.Duration(length))
		} else {
			b.Class = "wait " + words.Dashed(span.Wait)
			b.Title = describeWait(span) + " " + plain.Duration(length)
			waits = append(waits, b.Title)
		}
		drawn.Bars = append(drawn.Bars, b)
	}
	// The latest wait is the one that held the task up.
	slices.Reverse(waits)
	drawn.Waited = strings.Join(waits, ", ")
	if worked > 0 {
		drawn.Worked = plain.Duration(worked)
	}
	return drawn
}

func describeWait(span timeline.Span) string {
	switch {
	case span.Wait == heddlev1.WaitKind_WAIT_KIND_DEPENDENCY:
		return cmp.Or(span.On, "dependencies")
	case span.Wait == heddlev1.WaitKind_WAIT_KIND_UNSPECIFIED:
		return "queued"
	case span.On == "":
		return words.Of(span.Wait)
	}
	return words.Of(span.Wait) + " (" + span.On + ")"
}

func describePath(rows []timeline.Row) string {
	var tasks int
	var worked, people time.Duration
	for _, row := range rows {
		if !row.Critical {
			continue
		}
		tasks++
		for _, span := range row.Spans {
			switch {
			case !span.Critical:
			case span.Attempt != nil:
				worked += span.To.Sub(span.From)
			case span.ForAPerson():
				people += span.To.Sub(span.From)
			}
		}
	}
	text := fmt.Sprintf("%s, %s of work", words.Count(tasks, "task"), plain.Duration(worked))
	if people > 0 {
		text += ", " + plain.Duration(people) + " for people"
	}
	return text
}
