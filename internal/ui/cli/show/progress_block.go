package show

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// maxLiveRows and maxLiveColumns are the size of the part that is redrawn.
	maxLiveRows    = 20
	maxLiveColumns = 120
	// narrow is the width below which the block drops its bar and its padding.
	narrow   = 60
	barWidth = 16
	// maxCallRows is how many rows the reason of a wait for a person may take.
	maxCallRows = 3
	// outputAfter spares short tasks the cost of having their output fetched.
	outputAfter = time.Second
)

// Shown is an attempt that the live block shows.
type Shown struct {
	Task           string
	Attempt, Round uint32
}

func shownOf(e *heddlev1.Event) Shown { return Shown{e.GetTask(), e.GetAttempt(), e.GetRound()} }

// OnView returns the attempts whose last line of output the block would show.
func (p *Progress) OnView() []Shown {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.onView
}

// Output takes the end of what an attempt has written.
func (p *Progress) Output(of Shown, tail string) {
	text := strings.TrimSpace(plain.Text(tail))
	p.mu.Lock()
	defer p.mu.Unlock()
	if a := p.active[of.Task]; text != "" && a.event().GetTaskState() == running && shownOf(a.Event) == of {
		a.output = plain.Line(text[strings.LastIndexByte(text, '\n')+1:])
	}
}

// urgency orders the block: what needs a person, what runs, and other waits.
func (a *activity) urgency() int {
	switch {
	case needsPerson(a.Event):
		return 0
	case a.GetTaskState() == running:
		return 1
	}
	return 2
}

// block lays out the tasks under way, oldest first, above the run's totals.
func (p *Progress) block(now time.Time, width, rows int) (lines []string) {
	if rows < 1 {
		return nil
	}
	active := slices.SortedFunc(maps.Values(p.active), func(a, b *activity) int {
		return cmp.Or(a.urgency()-b.urgency(), cmp.Compare(a.GetSeq(), b.GetSeq()))
	})
	// However much runs, the first thing that a person is asked can be read.
	reserved := 0
	if len(active) > 0 && needsPerson(active[0].Event) && len(active[0].GetReason()) > width/2 && rows > 2*maxCallRows {
		reserved = maxCallRows - 1
	}
	shown := active
	spare := rows - 1 - len(active)
	if spare < reserved {
		shown = active[:max(0, rows-2-reserved)]
		spare = reserved
	}
	var idWidth, timeWidth int
	for _, a := range shown {
		idWidth = min(max(idWidth, ansi.StringWidth(plain.Line(a.GetTask()))), width/3)
		timeWidth = max(timeWidth, len(elapsed(a.GetTime().AsTime(), now)))
	}
	for _, a := range shown {
		head := fmt.Sprintf("%s %s %*s  ", p.label(a, width), plain.Pad(shorten(plain.Line(a.GetTask()), idWidth), idWidth),
			timeWidth, elapsed(a.GetTime().AsTime(), now))
		own := p.rows(a, head, width, spare)
		lines = append(lines, own...)
		spare -= len(own) - 1
		if a.GetTaskState() == running && now.Sub(a.GetTime().AsTime()) >= outputAfter {
			p.onView = append(p.onView, shownOf(a.Event))
		}
	}
	if hidden := active[len(shown):]; len(hidden) > 0 && rows > 1 {
		lines = append(lines, p.rest(hidden))
	}
	lines = append(lines, p.totals(now, width))
	for i, line := range lines {
		lines[i] = ansi.Truncate(line, width, "…")
	}
	return lines
}

func (p *Progress) label(a *activity, width int) string {
	label := p.screen.paint(a.GetTaskState(), words.Of(a.GetTaskState()))
	if needsPerson(a.Event) {
		label = p.styled(ansi.Style{}.Bold().Reverse(true).ForegroundColor(ansi.Yellow), "NEEDS YOU")
	}
	if width < narrow {
		return label
	}
	return plain.Pad(label, stateWidth)
}

// rows returns a task's row, and up to spare more below it.
func (p *Progress) rows(a *activity, head string, width, spare int) []string {
	const indent = "  "
	text := plain.Line(detail(a.Event))
	faint := ansi.Style{}.Faint()
	switch {
	case needsPerson(a.Event) && spare > 0 && ansi.StringWidth(head+text) > width:
		rows := []string{strings.TrimRight(head, " ")}
		wrapped := strings.SplitN(ansi.Wrap(text, max(1, width-len(indent)), ""), "\n", min(spare, maxCallRows))
		for _, row := range wrapped {
			rows = append(rows, indent+plain.Line(row))
		}
		return rows
	case a.output == "":
		return []string{head + text}
	case spare > 0:
		return []string{head + text, p.styled(faint, indent+"| "+a.output)}
	}
	return []string{head + text + p.styled(faint, " | "+a.output)}
}

// rest stands for the tasks that have no row.
func (p *Progress) rest(hidden []*activity) string {
	text := fmt.Sprintf("… and %d more", len(hidden))
	if calls := len(slices.DeleteFunc(hidden, func(a *activity) bool { return !needsPerson(a.Event) })); calls > 0 {
		text += p.screen.paint(waiting, fmt.Sprintf(", %d for you", calls))
	}
	return text
}

func (p *Progress) totals(now time.Time, width int) string {
	total := max(1, p.counts.total())
	ended := min(total, total-p.counts[waiting]-p.counts[running])
	line := "[" + elapsed(p.run.GetSubmittedAt().AsTime(), now) + "] "
	if width >= narrow {
		done := int(ended * barWidth / total)
		line += strings.Repeat("━", done) + p.styled(ansi.Style{}.Faint(), strings.Repeat("·", barWidth-done)) + " "
	}
	// The worst comes first, since a narrow window cuts off the end.
	var parts []string
	for _, state := range []heddlev1.TaskState{failed, running, blocked, cancelled, waiting} {
		if p.counts[state] > 0 {
			parts = append(parts, p.screen.paint(state, fmt.Sprint(p.counts[state], " ", words.Of(state))))
		}
	}
	return fmt.Sprintf("%s%d/%d  %s", line, ended, total, strings.Join(parts, ", "))
}

func (p *Progress) styled(style ansi.Style, text string) string {
	if !p.screen.Color {
		return text
	}
	return style.Styled(text)
}

// shorten cuts out an id's middle: the tasks of a for_each differ at the end.
func shorten(id string, width int) string {
	over := ansi.StringWidth(id) - width
	if over <= 0 {
		return id
	}
	end := ansi.TruncateLeft(id, over+width/2+1, "")
	return ansi.Truncate(id, width-ansi.StringWidth(end), "…") + end
}

func elapsed(since, now time.Time) string {
	return max(0, now.Sub(since)).Truncate(time.Second).String()
}
