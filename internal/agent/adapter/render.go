package adapter

import (
	"fmt"
	"io"
	"strings"
)

// shownLines of a command's output are enough to follow along; the raw log has
// the rest.
const shownLines = 10

// renderer shows an event stream.
type renderer struct {
	to    io.Writer
	lines lines
	err   error
}

// newRenderer shows each line as describe has it, or unchanged if that does not know it.
func newRenderer(w io.Writer, describe func(line []byte) (text string, known bool)) *renderer {
	r := &renderer{to: w}
	r.lines = lines{limit: maxEvent, overlong: r.emit, line: func(line []byte) {
		if text, known := describe(line); !known {
			r.emit(line)
		} else if strings.TrimSpace(text) != "" {
			r.emit([]byte(strings.TrimRight(text, "\n") + "\n"))
		}
	}}
	return r
}

func (r *renderer) Write(p []byte) (int, error) {
	n, _ := r.lines.Write(p)
	return n, r.err
}

func (r *renderer) Close() error {
	r.lines.flush()
	return r.err
}

func (r *renderer) emit(p []byte) {
	if r.err == nil {
		_, r.err = r.to.Write(p)
	}
}

func callLine(tool, subject string) string {
	return strings.TrimSpace("> "+tool+" "+strings.ReplaceAll(subject, "\n", "\n> ")) + "\n"
}

func exitLine(code int) string {
	if code == 0 {
		return ""
	}
	return fmt.Sprintf("  exit status %d\n", code)
}

func indentEnd(output string) string {
	output = strings.TrimRight(output, "\n")
	if output == "" {
		return ""
	}
	all := strings.Split(output, "\n")
	if hidden := len(all) - shownLines; hidden > 1 {
		all = append([]string{fmt.Sprintf("[%d earlier lines]", hidden)}, all[hidden:]...)
	}
	return "  " + strings.Join(all, "\n  ") + "\n"
}
