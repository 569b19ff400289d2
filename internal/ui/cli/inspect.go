package cli

import (
	"bufio"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/audit"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func (a *app) runsCommand() *cobra.Command {
	var name, owner word
	var state choice[heddlev1.RunState]
	limit, all := count(50), false
	cmd := a.showing(&cobra.Command{
		Use:     "runs",
		Short:   "List runs, newest first",
		Example: "  heddle runs\n  heddle runs --name nightly --state failed",
	}, a.connected(mayStart, func(ctx context.Context, conn *caller.Conn, _ []string) error {
		// One more shows whether the list is cut.
		asked := int(limit) + 1
		if all {
			asked = 0
		}
		listed, err := runs.List(ctx, conn, runs.Filter{Name: string(name), Owner: string(owner), State: state.value}, asked)
		if err != nil {
			return err
		}
		if !all && len(listed) == asked {
			listed = listed[:limit]
			defer a.err.Say("These are the newest %d; --all lists every run.", limit)
		}
		return sayJSON(a, map[string][]show.Proto{"runs": show.Protos(listed)}, func() {
			if len(listed) == 0 {
				a.err.Say("No runs to list on %s.", conn)
				return
			}
			a.out.Runs(listed, time.Now())
		})
	}))
	cmd.Flags().Var(&name, "name", "only runs of the plan with this `NAME`")
	cmd.Flags().Var(&owner, "owner", "only runs of whoever has this `NAME`")
	cmd.Flags().Var(&state, "state", "only runs in this state")
	cmd.Flags().VarP(&limit, "limit", "n", "list at most this many")
	cmd.Flags().BoolVar(&all, "all", false, "list every run")
	return cmd
}

func (a *app) statusCommand() *cobra.Command {
	return a.showing(&cobra.Command{
		Use: "status RUN", Short: "Show a run and its tasks", Example: "  heddle status last\n  heddle status 3f9a --json",
	}, a.connected(mayStart, func(ctx context.Context, conn *caller.Conn, args []string) error {
		run, err := runs.Status(ctx, conn, args[0])
		if err != nil {
			return err
		}
		return sayJSON(a, show.Proto{Message: run}, func() { a.out.Status(run, time.Now()) })
	}))
}

func (a *app) eventsCommand() *cobra.Command {
	var follow bool
	var after uint64
	cmd := a.showing(&cobra.Command{
		Use:     "events RUN",
		Short:   "Print a run's journal",
		Example: "  heddle events last\n  heddle events last --json --follow --after 120",
	}, a.withRun(func(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, _ []string) (err error) {
		buffer := bufio.NewWriter(a.out)
		defer buffer.Flush()
		out := show.Screen{Writer: buffer}
		events := runs.Events(ctx, conn, run.GetId(), after)
		if follow {
			out = a.out
			events = runs.Watch(ctx, conn, run, after)
		}
		for event, err := range events {
			if err == nil && a.json {
				err = show.JSONLine(out, show.Proto{Message: event})
			} else if err == nil {
				out.Event(event)
			}
			if err != nil {
				return err
			}
		}
		return buffer.Flush()
	}))
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the run ends")
	cmd.Flags().Uint64Var(&after, "after", 0, "start after the event with this `SEQ`")
	return cmd
}

func (a *app) auditCommand() *cobra.Command {
	return a.showing(&cobra.Command{
		Use: "audit RUN", Short: "Check every receipt of a run against its bytes",
		Long: "Read every output of every attempt, and check its digest, its size, and that its\n" +
			"receipt names the run, task, attempt, runner and head that it is listed under.\n" +
			"Each bad one is named, and the exit status is then 1.",
		Example: "  heddle audit last",
	}, a.withRun(func(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, _ []string) (err error) {
		if run.Tasks, err = runs.Tasks(ctx, conn, run.GetId()); err != nil {
			return err
		}
		findings, err := audit.Receipts(ctx, conn, run)
		if err != nil {
			return err
		}
		type fault struct {
			Receipt show.Proto `json:"receipt"`
			Message string     `json:"message"`
		}
		report := struct {
			Run     string  `json:"run"`
			Checked int     `json:"checked"`
			Faults  []fault `json:"faults"`
		}{run.GetId(), len(findings), []fault{}}
		for _, f := range slices.DeleteFunc(findings, func(f audit.Finding) bool { return f.Fault == nil }) {
			report.Faults = append(report.Faults, fault{show.Proto{Message: f.Receipt}, f.Fault.Error()})
		}
		err = sayJSON(a, report, func() {
			for _, f := range report.Faults {
				a.out.Say("%s", f.Message)
			}
			a.out.Say("Checked %s of run %s: %d sound, %d bad.", words.Count(report.Checked, "receipt"), report.Run,
				report.Checked-len(report.Faults), len(report.Faults))
		})
		if err == nil && len(report.Faults) > 0 {
			return exitFailed
		}
		return err
	}))
}
