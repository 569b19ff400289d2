package cli

import (
	"bytes"
	"time"

	"github.com/heddle-run/heddle/internal/core/shell"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"google.golang.org/protobuf/proto"
)

// hint returns a command line that can be pasted as it is.
func (a *app) hint(args ...string) string {
	line := a.program
	for _, arg := range args {
		line += " " + shell.Word(arg)
	}
	return line
}

// sayJSON prints value if --json was given, and otherwise calls text.
func sayJSON[T any](a *app, value T, text func()) error {
	if a.json {
		return show.JSON(a.out, value)
	}
	// Collected first, so that an output that cannot take it is an error.
	var answer bytes.Buffer
	out := a.out.Writer
	a.out.Writer = &answer
	text()
	a.out.Writer = out
	_, err := answer.WriteTo(out)
	return err
}

// printIfJSON is for a command that otherwise prints nothing on stdout.
func (a *app) printIfJSON(message proto.Message) error {
	if !a.json {
		return nil
	}
	return show.JSON(a.out, show.Proto{Message: message})
}

// tableOr shows rows under their heading, or says that there are none.
func (a *app) tableOr(rows [][]string, none string) {
	if len(rows) == 1 {
		a.err.Say("%s", none)
	} else {
		a.out.Table(rows)
	}
}

func when(t time.Time) string { return t.Local().Format(time.DateTime) }
