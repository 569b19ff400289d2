package launch

import (
	"context"
	"io"

	"github.com/heddle-run/heddle/internal/agent/supervise"
	"github.com/heddle-run/heddle/internal/core/shell"
	"github.com/heddle-run/heddle/runner/internal/fault"
)

// Serve starts a script that goes on beside the attempt's other commands, until EndBackground.
// ended is told, from another goroutine, when it has failed or has no process left.
func (l *Launcher) Serve(ctx context.Context, paths Paths, script string, output io.Writer, ended func(*Ending)) error {
	c, err := l.Script(paths, shell.Script{Text: script})
	if err != nil {
		return fault.Blame(fault.Process, err)
	}
	c.Stdout = output
	c.ended = func(result supervise.Result) { ended(c.ending(result, nil)) }
	ending, err := l.Run(ctx, c)
	if err != nil {
		return err
	}
	return ending.Cause
}

// EndBackground returns once all that Serve has started is gone.
func (l *Launcher) EndBackground() {
	if !l.Background.End() {
		l.doubtCleanup()
	}
}
