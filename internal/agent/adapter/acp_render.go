package adapter

import (
	"bytes"
	"io"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/heddle-run/heddle/internal/agent/acp"
)

// acpRenderer shows the ACP client's events, and passes any other line on as it comes. Only a
// runner knows which of its tools speak the protocol, so all without an adapter are shown this way.
type acpRenderer struct {
	events *renderer
	// start is that of the current line, while it may still be an event's.
	start []byte
	// rest takes the remainder of that line, once that is known.
	rest io.Writer
}

func newACPRenderer(w io.Writer) *acpRenderer {
	return &acpRenderer{events: newRenderer(w, describeACP)}
}

func (r *acpRenderer) Write(p []byte) (int, error) {
	prefix := []byte(acp.EventPrefix)
	for piece := range bytes.Lines(p) {
		if r.rest == nil {
			piece = append(r.start, piece...)
			r.start = nil
			switch {
			case bytes.HasPrefix(piece, prefix):
				r.rest = r.events
			case bytes.HasPrefix(prefix, piece):
				r.start = piece
				continue
			default:
				r.rest = r.events.to
			}
		}
		if _, err := r.rest.Write(piece); err != nil {
			return 0, err
		}
		if piece[len(piece)-1] == '\n' {
			r.rest = nil
		}
	}
	return len(p), nil
}

func (r *acpRenderer) Close() error {
	if len(r.start) > 0 {
		r.events.emit(r.start)
	}
	return r.events.Close()
}

func describeACP(line []byte) (string, bool) {
	e, ok := parse[acp.Event](line)
	switch e.Type {
	case acp.Said:
		return e.Text, ok
	case acp.CallStarted:
		return callLine(e.Kind, e.Text), ok
	case acp.CallEnded:
		if e.Failed {
			return indentEnd(e.Text) + "  failed", ok
		} else if e.Kind == "execute" {
			return indentEnd(e.Text), ok
		}
		return "", ok
	case acp.CallRefused:
		return "  refused", ok
	case acp.Notice:
		return "[" + e.Text + "]", ok
	case acp.Ended:
		if e.Fault != "" {
			return "error: " + e.Text, ok
		} else if e.Stop != sdk.StopReasonEndTurn {
			return "[stopped: " + string(e.Stop) + "]", ok
		}
		return "", ok
	case acp.CallLeft, acp.Used, acp.Alive:
		return "", ok
	}
	return "", false
}
