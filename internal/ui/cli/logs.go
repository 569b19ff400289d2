package cli

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/heddle-run/heddle/internal/core/report"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/output"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	setupLog  = heddlev1.OutputKind_OUTPUT_KIND_SETUP
	stdoutLog = heddlev1.OutputKind_OUTPUT_KIND_STDOUT
	stderrLog = heddlev1.OutputKind_OUTPUT_KIND_STDERR
	verifyLog = heddlev1.OutputKind_OUTPUT_KIND_VERIFY

	// tailBytes holds a few of an agent's events, or many lines.
	tailBytes = 64 << 10
	// maxFollowed is how many attempts are read at once. Others wait their turn.
	maxFollowed = 256
)

// tails returns the ends of the logs that best explain why a task failed.
func tails(ctx context.Context, conn *caller.Conn, runID string, task *heddlev1.Task) (texts []string) {
	attempt := output.Attempt{Attempt: report.LastAttempt(task), Run: runID, Task: task}
	kinds := []heddlev1.OutputKind{stdoutLog, stderrLog}
	switch attempt.GetFailure().GetKind() {
	case heddlev1.FailureKind_FAILURE_KIND_UNSPECIFIED, heddlev1.FailureKind_FAILURE_KIND_SCOPE:
		return nil
	case heddlev1.FailureKind_FAILURE_KIND_SETUP:
		kinds = []heddlev1.OutputKind{setupLog}
	case heddlev1.FailureKind_FAILURE_KIND_VERIFY:
		kinds = []heddlev1.OutputKind{verifyLog}
	}
	for _, kind := range kinds {
		text, err := output.ReadableTail(ctx, conn, attempt, kind, tailBytes)
		if err != nil {
			text += "heddle: " + err.Error()
		}
		texts = append(texts, text)
	}
	return texts
}

// logPrinter prints the logs that one command asked for.
type logPrinter struct {
	conn *caller.Conn
	run  *heddlev1.Run
	// name and attempt narrow the choice when they are set. single says that
	// name is that of one task.
	name              string
	single            bool
	attempt           uint32
	follow, raw, json bool
	// attended says that a person is there, who can see to in-place tasks meanwhile.
	attended bool
	// known has the ids of the tasks that name has stood for so far.
	known map[string]bool

	mu  sync.Mutex
	out io.Writer
	// printed has the ids of attempts, since a number may be used twice.
	printed map[string]bool
}

func (a *app) logsCommand() *cobra.Command {
	p := &logPrinter{known: map[string]bool{}, printed: map[string]bool{}}
	var attempt count
	cmd := a.showing(&cobra.Command{
		Use: "logs RUN [TASK]", Short: "Print what tasks wrote",
		Long: `Print the output of each task's latest attempt: setup, services, stdout, stderr and
verify, in the order of their writing. An agent's events are shown as steps, without
terminal escapes.`,
		Example: "  heddle logs last\n  heddle logs -f last test\n  heddle logs last test --attempt 1\n" +
			"  heddle logs last report --raw > report.bin",
	}, a.withRun(func(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, args []string) error {
		p.attended = a.personPresent()
		p.conn = conn
		p.run = run
		p.name = args[0]
		p.attempt = uint32(attempt)
		p.json = a.json
		p.out = a.out
		p.follow = p.follow && runs.Running(run)
		if p.follow {
			p.conn = conn.Patient().Quiet()
		}
		tasks, err := runs.TasksNamed(ctx, conn, run.GetId(), p.name)
		if err != nil {
			return err
		}
		awaitsItems := p.follow && tasks[0].GetKind() == heddlev1.TaskKind_TASK_KIND_GROUP
		p.single = tasks[0].GetId() == p.name && !awaitsItems
		if p.raw && (p.json || len(tasks) > 1 || awaitsItems) {
			return caller.Invalid("--raw prints one task's stdout as it is; name the task, and leave out --json")
		}
		return p.print(ctx, conn, tasks)
	}))
	cmd.Flags().BoolVarP(&p.follow, "follow", "f", false, "go on with new output, attempts and tasks until the end")
	cmd.Flags().Var(&attempt, "attempt", "this attempt, counted from 1 (default: the latest)")
	cmd.Flags().BoolVar(&p.raw, "raw", false, "only the task's stdout, byte for byte apart from masked secrets")
	return cmd
}

func (p *logPrinter) print(ctx context.Context, watcher *caller.Conn, tasks []*heddlev1.Task) error {
	var live []output.Attempt
	toCome := map[string]bool{} // the tasks that may have more to print
	for _, task := range tasks {
		p.known[task.GetId()] = true
		attempt, err := runs.FindAttempt(task, p.attempt)
		over := runs.Ended(task.GetState()) || p.attempt > 0 && attempt.GetFinishedAt() != nil
		if p.follow && (!over || p.name == "") {
			toCome[task.GetId()] = true
		}
		switch a := (output.Attempt{Attempt: attempt, Run: p.run.GetId(), Task: task}); {
		case err != nil && p.single && len(toCome) == 0:
			return err
		case err != nil:
		case p.follow && attempt.GetFinishedAt() == nil:
			live = append(live, a)
		default:
			if err := p.printAttempt(ctx, a); err != nil {
				return err
			}
		}
	}
	if len(toCome) == 0 && p.attempt > 0 && len(p.printed) == 0 {
		return caller.Invalid("no task of run %[1]s has an attempt %[2]d; "+
			"`heddle status %[1]s` shows each one's latest", p.run.GetId(), p.attempt)
	}
	if len(toCome) == 0 {
		return nil
	}
	return p.followAll(ctx, watcher, live, toCome)
}

// followAll prints the attempts that are live, and those that the journal announces.
func (p *logPrinter) followAll(
	ctx context.Context, watcher *caller.Conn, live []output.Attempt, toCome map[string]bool,
) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxFollowed)
	// A task's attempts are printed one after the other.
	lastOf := map[string]chan struct{}{}
	start := func(task string, print func() error) {
		before := lastOf[task]
		done := make(chan struct{})
		lastOf[task] = done
		group.Go(func() error {
			defer close(done)
			if before != nil {
				<-before
			}
			return print()
		})
	}
	// A whole run includes the tasks that it has yet to gain.
	wholeRun := p.name == "" && !p.raw
	// A standstill ends the watch, but not the printing of what came before it.
	var standstill error
	// Only a run with a harness or a question can come to one, so no other is asked about at each event.
	mayStand := runs.HasHarness(p.run) || p.run.GetAsked()
	stands := func(seen uint64) bool {
		if !p.attended && mayStand {
			standstill = runs.Standstill(ctx, p.conn, p.run, seen)
		}
		return standstill != nil
	}
	group.Go(func() error {
		for _, a := range live {
			start(a.Task.GetId(), func() error { return p.printAttempt(ctx, a) })
		}
		if stands(p.run.GetLastSeq()) {
			return nil
		}
		for event, err := range runs.Watch(ctx, watcher, p.run, p.run.GetLastSeq()) {
			ours := (wholeRun || toCome[event.GetTask()]) && (p.attempt == 0 || p.attempt == event.GetAttempt())
			switch kind := event.GetKind(); {
			case err != nil:
				return err
			case kind == heddlev1.EventKind_EVENT_KIND_PLAN_GREW && p.name != "" && !p.single && !p.raw:
				if err := p.expectItems(ctx, toCome); err != nil {
					return err
				}
			case ours && kind == heddlev1.EventKind_EVENT_KIND_ATTEMPT_LEASED:
				start(event.GetTask(), func() error { return p.printLeased(ctx, event) })
			case kind == heddlev1.EventKind_EVENT_KIND_TASK_FINISHED, ours && p.attempt > 0 &&
				kind == heddlev1.EventKind_EVENT_KIND_ATTEMPT_FINISHED:
				// Of a whole run, rework may bring back a task that has ended.
				if p.name != "" {
					delete(toCome, event.GetTask())
				}
			}
			mayStand = mayStand || event.GetWaiting() == heddlev1.WaitKind_WAIT_KIND_ANSWER
			if len(toCome) == 0 || stands(event.GetSeq()) {
				return nil
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return standstill
}

// expectItems adds the tasks that a group has gained. The journal has yet to tell of each,
// even of one that has ended by now.
func (p *logPrinter) expectItems(ctx context.Context, toCome map[string]bool) error {
	tasks, err := runs.TasksNamed(ctx, p.conn, p.run.GetId(), p.name)
	for _, task := range tasks {
		if !p.known[task.GetId()] {
			p.known[task.GetId()] = true
			toCome[task.GetId()] = true
		}
	}
	return err
}

func (p *logPrinter) printLeased(ctx context.Context, event *heddlev1.Event) error {
	task, err := runs.Task(ctx, p.conn, p.run.GetId(), event.GetTask())
	if err != nil {
		return err
	}
	attempt, err := runs.FindAttempt(task, event.GetAttempt())
	if errors.Is(err, caller.ErrInvalid) {
		return nil // The lease went back without starting.
	}
	return p.printAttempt(ctx, output.Attempt{Attempt: attempt, Run: p.run.GetId(), Task: task})
}

func (p *logPrinter) printAttempt(ctx context.Context, a output.Attempt) error {
	p.mu.Lock()
	seen := p.printed[a.GetId()]
	p.printed[a.GetId()] = true
	p.mu.Unlock()
	if seen {
		return nil
	}
	if p.raw {
		return output.Read(ctx, p.conn, p, a, stdoutLog, p.follow)
	}
	open := func(kind heddlev1.OutputKind) io.WriteCloser {
		if p.json {
			return &show.Lines{To: jsonLines{p, a, kind}}
		}
		return &show.Lines{To: p, Prefix: p.prefix(a, kind)}
	}
	return output.LogReader{Conn: p.conn, Attempt: a, Follow: p.follow, Open: open}.Read(ctx)
}

func (p *logPrinter) prefix(a output.Attempt, kind heddlev1.OutputKind) string {
	var parts []string
	if !p.single {
		parts = append(parts, a.Task.GetId())
	}
	if kind != stdoutLog && kind != stderrLog {
		parts = append(parts, words.Of(kind))
	}
	if len(parts) == 0 {
		return ""
	}
	return plain.Line(strings.Join(parts, " ")) + " | "
}

// Write keeps the lines of different logs apart.
func (p *logPrinter) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.out.Write(data)
}

// jsonLines takes whole lines, and writes an object for each.
type jsonLines struct {
	to      io.Writer
	attempt output.Attempt
	kind    heddlev1.OutputKind
}

func (j jsonLines) Write(data []byte) (int, error) {
	for line := range strings.Lines(string(data)) {
		err := show.JSONLine(j.to, struct {
			Task    string `json:"task"`
			Attempt uint32 `json:"attempt"`
			Kind    string `json:"kind"`
			Text    string `json:"text"`
		}{j.attempt.Task.GetId(), j.attempt.GetNumber(), j.kind.String(), strings.TrimSuffix(line, "\n")})
		if err != nil {
			return 0, err
		}
	}
	return len(data), nil
}
