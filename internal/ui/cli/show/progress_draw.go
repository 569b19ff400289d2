package show

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
)

// Between frames the cursor rests on an empty line at the top of the live block.
// Erasing from there needs no count of rows, which a resize would make wrong,
// and what the user types meanwhile lands on that line.
//
// The erasing starts in the second column, because some terminals take it for
// clearing the screen if it starts in the corner, and copy that to their history.
const eraseBlock = "\r " + ansi.EraseScreenBelow + "\r" + ansi.EraseLineRight

// Live reports whether p has the terminal's form.
func (p *Progress) Live() bool { return p.live }

// Draw brings the screen up to date.
func (p *Progress) Draw(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var lines []string
	p.onView = nil
	if p.live && !p.closed && (p.screen.Behind == nil || !p.screen.Behind()) {
		width, height := p.screen.Size()
		// One row is the cursor's, and one leaves the last kept line in sight.
		lines = p.block(now.Add(-p.skew), min(width-1, maxLiveColumns), min(height-2, maxLiveRows))
	}
	p.write(lines)
}

// Aside takes the live block away while do runs.
func (p *Progress) Aside(do func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.write(nil)
	do()
}

// Close writes what is left, and takes the live block away for good.
func (p *Progress) Close() { p.Aside(func() { p.closed = true }) }

// write puts the lines that stay, and then block, in place of the last block.
func (p *Progress) write(block []string) {
	if p.unwritten.Len() == 0 && slices.Equal(block, p.drawn) {
		return
	}
	var frame strings.Builder
	if len(p.drawn) > 0 {
		frame.WriteString(eraseBlock)
	}
	frame.WriteString(p.unwritten.String())
	p.unwritten.Reset()
	if len(block) > 0 {
		// Terminals disagree on the width of some characters, and a line that
		// wrapped would put the cursor back in the wrong place.
		frame.WriteString(ansi.ResetModeAutoWrap + "\n" + strings.Join(block, "\n") + ansi.SetModeAutoWrap + "\r" +
			ansi.CursorUp(len(block)))
	}
	p.drawn = block
	fmt.Fprint(p.screen, frame.String())
}
