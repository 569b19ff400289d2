package audit

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/heddle-run/heddle/internal/core/report"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/change"
	"github.com/heddle-run/heddle/internal/user/output"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// gather makes a run's Product Quality Report. What the controller has lost is
// named in it, and is no error.
func gather(ctx context.Context, conn *caller.Conn, run *heddlev1.Run) (_ *report.Report, err error) {
	if run.Tasks, err = runs.Tasks(ctx, conn, run.GetId()); err != nil {
		return nil, err
	}
	sources := report.Sources{Run: run, Answers: map[string]string{}, Now: time.Now()}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(auditWorkers)
	var mu sync.Mutex
	fetch := func(read func() error) {
		group.Go(func() error {
			err := read()
			if err == nil || caller.CannotLook(ctx, err) {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			sources.Unreadable = append(sources.Unreadable, err.Error())
			return nil
		})
	}
	fetch(func() (err error) {
		sources.Plan, err = runs.ShownPlan(ctx, conn, run)
		return err
	})
	fetch(func() error {
		all, err := change.Landings(ctx, conn, run.GetId(), run.GetHead())
		for n := 0; err == nil && n < len(all.Tasks); n++ {
			sources.Landings = append(sources.Landings, report.Landing{Task: all.Tasks[n], Changes: all.Changes[n]})
		}
		return err
	})
	for _, task := range run.GetTasks() {
		for _, attempt := range report.Quoted(task) {
			receipt := runs.FindReceipt(attempt, heddlev1.OutputKind_OUTPUT_KIND_ANSWER)
			if receipt == nil {
				continue
			}
			fetch(func() error {
				var answer strings.Builder
				a := output.Attempt{Attempt: attempt, Run: run.GetId(), Task: task}
				if err := output.ReadReceipt(ctx, conn, &answer, a, receipt); err != nil {
					return err
				}
				mu.Lock()
				defer mu.Unlock()
				sources.Answers[attempt.GetId()] = report.Shorten(answer.String())
				return nil
			})
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	slices.Sort(sources.Unreadable)
	return report.Build(sources), nil
}

// WriteReport writes a run's report in a format.
func WriteReport(ctx context.Context, conn *caller.Conn, w io.Writer, run *heddlev1.Run, format report.Format) error {
	write, err := format.Writer()
	if err != nil {
		return caller.Invalid("%w", err)
	}
	made, err := gather(ctx, conn, run)
	if err != nil {
		return err
	}
	return write(made, w)
}
