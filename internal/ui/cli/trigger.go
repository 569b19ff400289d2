package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/usage"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/triggers"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const triggerExample = `  heddle trigger add nightly --repo https://git.example.com/team/shop.git \
      --plan .heddle/nightly.yaml --cron "30 6 * * 1-5" --tz Europe/Berlin
  heddle trigger add fix --repo https://git.example.com/team/shop.git --plan .heddle/fix.yaml --issue-label heddle`

func (a *app) triggerCommand() *cobra.Command {
	return parentOf(&cobra.Command{
		Use: "trigger", Short: "Start runs on a schedule, or from an issue's label", Example: triggerExample,
	}, a.triggerAdd(), a.triggerList(), a.triggerFire(),
		a.triggerPause("pause", "Stop a trigger's firings for now", true),
		a.triggerPause("resume", "Let a paused trigger fire again", false),
		a.triggerRemove())
}

func (a *app) triggerAdd() *cobra.Command {
	spec := &heddlev1.TriggerSpec{}
	var vars pairs
	cmd := a.showing(&cobra.Command{
		Use: "add NAME", Short: "Add a trigger, which runs a plan of a repository under your name",
		Long: `Add a trigger, which runs a plan of a repository under your name. A runner that was
granted the repository tries it first. The plan is read from the default branch at
each firing, and needs a budget if it has agents.`,
		Example: triggerExample,
	}, a.located(neverStart, func(ctx context.Context, conn *caller.Conn, args []string) error {
		spec.Name = args[0]
		spec.Vars = vars.values
		reply, err := triggers.Add(ctx, conn, spec)
		if err != nil {
			return err
		}
		for _, warning := range reply.GetWarnings() {
			a.err.Say("warning: %s", warning)
		}
		a.err.Say("Added trigger %s. %s", spec.GetName(), prospect(reply.GetTrigger()))
		return a.printIfJSON(reply)
	}))
	flags := cmd.Flags()
	flags.Var((*word)(&spec.Repo), "repo", "the repository's `URL` (required)")
	flags.Var((*word)(&spec.PlanPath), "plan", "the plan's `PATH` in the repository (required)")
	flags.Var((*word)(&spec.Cron), "cron", "when it fires: a `SPEC` of five fields, or as in \"@every 10m\"")
	flags.Var((*word)(&spec.TimeZone), "tz", "the time `ZONE` of --cron, such as Europe/Berlin (default: UTC)")
	flags.Var((*word)(&spec.IssueLabel), "issue-label", "fire once for each issue that gets this `LABEL`")
	flags.Var((*word)(&spec.Ref), "ref", "the `REF` to run on (default: the plan's, or the default branch)")
	flags.Var(&vars, "var", "override one of the plan's vars (repeatable)")
	cobra.CheckErr(cmd.MarkFlagRequired("repo"))
	cobra.CheckErr(cmd.MarkFlagRequired("plan"))
	return cmd
}

// occasion says when a trigger fires.
func occasion(spec *heddlev1.TriggerSpec) string {
	if label := spec.GetIssueLabel(); label != "" {
		return "label " + label
	}
	return fmt.Sprintf("%s (%s)", spec.GetCron(), cmp.Or(spec.GetTimeZone(), "UTC"))
}

func prospect(t *heddlev1.Trigger) string {
	switch {
	case t.GetPaused():
		return "It is paused."
	case t.GetNextAt() != nil:
		return fmt.Sprintf("It fires next at %s.", t.GetNextAt().AsTime().Local().Format("2006-01-02 15:04:05 MST"))
	}
	return fmt.Sprintf("It fires for each open issue with the label %s.", t.GetSpec().GetIssueLabel())
}

func (a *app) triggerList() *cobra.Command {
	return a.showing(&cobra.Command{
		Use:     "list",
		Short:   "List the triggers, their problems, and the pull requests that are watched",
		Example: "  heddle trigger list\n  heddle trigger list --json",
	}, a.located(neverStart, func(ctx context.Context, conn *caller.Conn, _ []string) error {
		all, err := triggers.List(ctx, conn)
		if err != nil {
			return err
		}
		pulls, err := triggers.PullRequests(ctx, conn)
		if err != nil {
			return err
		}
		return sayJSON(a, map[string][]show.Proto{"triggers": show.Protos(all), "pull_requests": show.Protos(pulls)}, func() {
			a.sayTriggers(all)
			if len(pulls) > 0 {
				a.sayPullRequests(pulls)
			}
		})
	}))
}

func (a *app) sayTriggers(all []*heddlev1.Trigger) {
	rows := [][]string{{"NAME", "FIRES", "NEXT", "LAST RUN", "OWNER", "PLAN", "REPOSITORY"}}
	var notes []string
	for _, t := range all {
		next, last := "-", "-"
		switch {
		case t.GetStopped() != "":
			next = "stopped"
		case t.GetPaused():
			next = "paused"
		case t.GetNextAt() != nil:
			next = when(t.GetNextAt().AsTime())
		}
		if t.GetLastRun() != "" {
			last = t.GetLastRun() + " " + words.Of(t.GetLastRunState())
		}
		spec := t.GetSpec()
		rows = append(rows, []string{spec.GetName(), occasion(spec), next, last, t.GetOwner(), spec.GetPlanPath(), spec.GetRepo()})
		for _, note := range triggers.Notes(t) {
			notes = append(notes, spec.GetName()+": "+note)
		}
	}
	a.tableOr(rows, fmt.Sprintf("There is no trigger. `%s` adds one to a deployed controller.", a.hint("trigger", "add")))
	a.sayNotes(notes)
}

func (a *app) sayPullRequests(pulls []*heddlev1.PullRequest) {
	rows := [][]string{{"PULL REQUEST", "TRIGGER", "RUN", "ROUNDS", "SPENT"}}
	var notes []string
	for _, p := range pulls {
		name := cmp.Or(p.GetUrl(), fmt.Sprint(p.GetRepo(), " ", p.GetNumber()))
		rows = append(rows, []string{
			name, cmp.Or(p.GetTrigger(), "-"), p.GetRun(), fmt.Sprintf("%d of %d", p.GetRounds(), p.GetMaxRounds()),
			cmp.Or(usage.Text(p.GetSpent()), "-"),
		})
		for _, note := range triggers.PullNotes(p) {
			notes = append(notes, name+": "+note)
		}
	}
	a.out.Say("")
	a.out.Table(rows)
	a.sayNotes(notes)
}

func (a *app) sayNotes(notes []string) {
	if len(notes) > 0 {
		a.out.Say("")
	}
	for _, note := range notes {
		a.out.Say("%s", plain.Line(note))
	}
}

func (a *app) triggerFire() *cobra.Command {
	var issue count
	cmd := a.showing(&cobra.Command{
		Use: "fire NAME", Short: "Start a trigger's run now, and print its id",
		Long: `Start a trigger's run now, even if it is paused, and print its id. That is refused while
its last run goes on or its pull request is open. Its times stay as they are.`,
		Example: "  heddle trigger fire nightly\n  heddle trigger fire fix --issue 12",
	}, a.located(neverStart, func(ctx context.Context, conn *caller.Conn, args []string) error {
		run, err := triggers.Fire(ctx, conn, args[0], uint64(issue))
		if err != nil {
			return err
		}
		a.err.Say("Started run %s. Follow it with: %s", run.GetId(), a.hint("attach", run.GetId()))
		return sayJSON(a, show.Proto{Message: run}, func() { a.out.Say("%s", run.GetId()) })
	}))
	cmd.Flags().Var(&issue, "issue", "for a label: the open issue that has it, which may have fired before")
	return cmd
}

func (a *app) triggerPause(verb, short string, paused bool) *cobra.Command {
	return a.showing(&cobra.Command{
		Use: verb + " NAME", Short: short, Example: "  heddle trigger " + verb + " nightly",
	}, a.located(neverStart, func(ctx context.Context, conn *caller.Conn, args []string) error {
		t, err := triggers.Pause(ctx, conn, args[0], paused)
		if err != nil {
			return err
		}
		if paused {
			a.err.Say("Paused trigger %s. Its runs, and the upkeep of its pull requests, go on.", t.GetSpec().GetName())
		} else {
			a.err.Say("Resumed trigger %s. %s", t.GetSpec().GetName(), prospect(t))
		}
		return a.printIfJSON(t)
	}))
}

func (a *app) triggerRemove() *cobra.Command {
	return a.showing(&cobra.Command{
		Use: "remove NAME", Short: "Remove a trigger", Example: "  heddle trigger remove nightly",
	}, a.located(neverStart, func(ctx context.Context, conn *caller.Conn, args []string) error {
		t, err := triggers.Remove(ctx, conn, args[0])
		if err != nil {
			return err
		}
		a.err.Say("Removed trigger %s. Its runs, and the upkeep of its pull requests, go on.", t.GetSpec().GetName())
		return a.printIfJSON(t)
	}))
}
