package tools

import (
	"cmp"
	"fmt"
	"io"
	"strings"
)

// shownLines of a command's output are enough to follow along; the raw log has
// the rest.
const shownLines = 10

// renderer shows a family's event stream.
type renderer struct {
	to    io.Writer
	lines lines
	err   error
}

func (family) render(w io.Writer) io.WriteCloser {
	r := &renderer{to: w}
	r.lines = lines{limit: maxEvent, line: r.show, overlong: r.emit}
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

func (r *renderer) show(line []byte) {
	e, ok := parseEvent(line)
	if !ok {
		r.emit(line)
		return
	}
	say := func(text string) { r.emit([]byte(strings.TrimRight(text, "\n") + "\n")) }
	switch e.Type {
	case "step_start":
	case "step_finish":
		if reason := e.Part.Reason; reason != "stop" && reason != "tool-calls" {
			say("[the reply ended early: " + reason + "]")
		}
	case "text", "reasoning":
		if !e.Part.Synthetic && strings.TrimSpace(e.Part.Text) != "" {
			say(e.Part.Text)
		}
	case "tool_use":
		say(describeCall(&e))
	case "error":
		say("error: " + e.Error.String())
	default:
		r.emit(line)
	}
}

func describeCall(e *event) string {
	state := &e.Part.State
	subject := cmp.Or(state.Input.Command, state.Input.Pattern, state.Title, state.Input.FilePath)
	text := strings.TrimSpace("> "+e.Part.Tool+" "+strings.ReplaceAll(subject, "\n", "\n> ")) + "\n"
	if state.Input.Command != "" {
		text += indentEnd(state.Output)
	}
	if state.Metadata.Exit != 0 {
		text += fmt.Sprintf("  exit status %d\n", state.Metadata.Exit)
	}
	if state.Status == "error" {
		text += indentEnd("failed: " + state.Error)
	}
	return text
}

func indentEnd(output string) string {
	if output = strings.TrimRight(output, "\n"); output == "" {
		return ""
	}
	all := strings.Split(output, "\n")
	if hidden := len(all) - shownLines; hidden > 1 {
		all = append([]string{fmt.Sprintf("[%d earlier lines]", hidden)}, all[hidden:]...)
	}
	return "  " + strings.Join(all, "\n  ") + "\n"
}
