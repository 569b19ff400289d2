package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/output"
)

const (
	checkViewEvery = 250 * time.Millisecond
	// maxFollowedBytes is how much of one log is read for the sake of its last line.
	maxFollowedBytes = 4 << 20
	// peekTail is how much of it is remembered.
	peekTail = 2 << 10
)

// serveLiveView serves a live view until ctx ends: it follows the output of the
// attempts on view, and only those, and clears the way for the shell on Ctrl-Z.
func serveLiveView(ctx context.Context, conn *caller.Conn, runID string, progress *show.Progress) {
	if !progress.Live() {
		return
	}
	stops := make(chan os.Signal, 1)
	// Without a shell above it, nobody would continue the process.
	if session, err := unix.Getsid(0); err == nil && session != unix.Getpgrp() {
		signal.Notify(stops, syscall.SIGTSTP)
		defer signal.Stop(stops)
	}
	var readers sync.WaitGroup
	defer readers.Wait()
	followed := map[show.Shown]context.CancelFunc{}
	for ticks := time.Tick(checkViewEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-stops:
			progress.Aside(suspend)
		case <-ticks:
		}
		onView := progress.OnView()
		for shown, stop := range followed {
			if !slices.Contains(onView, shown) {
				stop()
				delete(followed, shown)
			}
		}
		for _, shown := range onView {
			if followed[shown] == nil {
				ctx, stop := context.WithCancel(ctx)
				followed[shown] = stop
				readers.Go(func() { followOutput(ctx, conn.Patient().Quiet(), runID, shown, progress) })
			}
		}
	}
}

// suspend returns when the process has been stopped and continued.
func suspend() {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	if syscall.Kill(os.Getpid(), syscall.SIGSTOP) == nil {
		<-continued
	}
}

// followOutput passes on an attempt's output. A fault costs only a line of the view, and
// the watch of the run reports whatever matters.
func followOutput(ctx context.Context, conn *caller.Conn, runID string, shown show.Shown, progress *show.Progress) {
	attempt, err := output.Find(ctx, conn, runID, shown.Task, shown.Attempt)
	if err != nil {
		return
	}
	var logs sync.WaitGroup
	for _, kind := range output.Logs {
		logs.Go(func() {
			steps := adapter.RenderLog(attempt.Task, kind, &tailWriter{to: func(tail string) { progress.Output(shown, tail) }})
			err := output.Read(ctx, conn, &cappedWriter{steps, maxFollowedBytes}, attempt, kind, true)
			_ = steps.Close() // A tailWriter takes everything.
			if errors.Is(err, errCapped) {
				progress.Output(shown, "(too much output to follow here; see `heddle logs`)")
			}
		})
	}
	logs.Wait()
}

// tailWriter reports the end of all that was written, after every write.
type tailWriter struct {
	to   func(string)
	tail string
}

func (w *tailWriter) Write(data []byte) (int, error) {
	w.tail += string(data[max(0, len(data)-peekTail):])
	w.tail = w.tail[max(0, len(w.tail)-peekTail):]
	w.to(w.tail)
	return len(data), nil
}

var errCapped = errors.New("too much output")

type cappedWriter struct {
	to   io.Writer
	left int
}

func (w *cappedWriter) Write(data []byte) (int, error) {
	w.left -= len(data)
	if w.left < 0 {
		return 0, errCapped
	}
	return w.to.Write(data)
}
