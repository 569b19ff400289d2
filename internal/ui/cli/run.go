package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/change"
	"github.com/heddle-run/heddle/internal/user/submit"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// planFlags override parts of a plan file.
type planFlags struct {
	vars        pairs
	maxParallel count
	workspace   word
	profile     word
	routing     choice[heddlev1.RoutingMode]
	ref, push   word
	pullRequest pullRequestFlag
}

func (f *planFlags) add(cmd *cobra.Command) {
	cmd.Flags().Var(&f.vars, "var", "override one of the plan's vars (repeatable)")
	cmd.Flags().Var(&f.maxParallel, "max-parallel", "run at most this many tasks at once")
	cmd.Flags().Var(&f.profile, "profile",
		"the routing profile, in place of the plan's: `FILE`, or FILE#KEY for one of several")
	cmd.Flags().Var(&f.routing, "routing", "the routing mode, in place of the plan's")
}

func (f *planFlags) addDelivery(cmd *cobra.Command) {
	cmd.Flags().Var(&f.push, "push", "once the run has passed, have a runner push its change to this `BRANCH`")
	cmd.Flags().Var(&f.pullRequest, "pull-request", "push, and open or update a pull request")
	cmd.Flags().Lookup("pull-request").NoOptDefVal = "draft"
}

func (f *planFlags) addWorkspace(cmd *cobra.Command) {
	cmd.Flags().Var(&f.workspace, "workspace", "the `DIR` to work on, in place of the plan's")
}

func (f *planFlags) source(file string) submit.Source {
	return submit.Source{
		File: file, Vars: f.vars.values, MaxParallel: int(f.maxParallel), Workspace: string(f.workspace),
		Profile: string(f.profile), Routing: f.routing.value,
		Ref: string(f.ref), Push: string(f.push), PullRequest: f.pullRequest.mode,
	}
}

const sandboxUsage = "how this machine confines tasks, without a deployed controller: " +
	"on (default), strict, which refuses a plan that asks for more, or off [$" + submit.SandboxVariable + "]"

// submitFlags say how run, retry, rebase and revise submit, and what they do afterwards.
type submitFlags struct {
	planFlags
	detach, apply bool
	branch, key   word
	slots         count
	timeout       period
	inPlace       choice[heddlev1.InPlaceMode]
	sandbox       choice[heddlev1.SandboxMode]
}

func (f *submitFlags) add(cmd *cobra.Command) {
	f.planFlags.add(cmd)
	f.addDelivery(cmd)
	f.addFollowing(cmd)
}

// addFollowing adds those that leave the plan as it is.
func (f *submitFlags) addFollowing(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVarP(&f.detach, "detach", "d", false, "print only the run's id, and leave it running")
	flags.BoolVar(&f.apply, "apply", false, "if the run succeeds, bring its change into the working tree")
	flags.Var(&f.branch, "branch", "if the run succeeds, put its change on a new branch `NAME`, even with --apply")
	flags.Var(&f.slots, "slots", "how many tasks this machine runs at once, without a deployed controller")
	flags.Var(&f.sandbox, "sandbox", sandboxUsage)
	flags.Var(&f.timeout, "timeout", "fail the run if it has not ended by then")
	flags.Var(&f.inPlace, "in-place", "who does the tasks whose role has no tool (default: "+
		"as in the run that is retried, else on a terminal a producer, if their models resolve here)")
	flags.Var(&f.key, "idempotency-key", "a second submission with this `KEY` gives the first one's run")
}

// request is what the flags ask for, with the plan in file.
func (f *submitFlags) request(file string) (submit.Request, error) {
	request := submit.Request{
		Source:         f.source(file),
		InPlace:        f.inPlace.value,
		Timeout:        time.Duration(f.timeout),
		IdempotencyKey: string(f.key),
		Slots:          int(f.slots),
		Sandbox:        f.sandbox.value,
	}
	if !f.apply && f.branch == "" {
		return request, nil
	}
	if f.detach {
		return request, caller.Invalid("with --detach nobody stays to apply the change; " +
			"use `heddle wait` and `heddle apply` later")
	}
	request.Destination = &change.Destination{Branch: string(f.branch)}
	return request, nil
}

// promptFlags make a plan of one agent task.
type promptFlags struct{ prompt, tool, model word }

func (f promptFlags) fill(source *submit.Source) (err error) {
	switch {
	case f.prompt == "" && (f.tool != "" || f.model != ""):
		return caller.Invalid("--tool and --model go with --prompt; a plan file names them for each task")
	case f.prompt == "":
		return nil
	case source.File != "" || len(source.Vars) > 0:
		return caller.Invalid("--prompt takes the place of a plan file and its vars; give one or the other")
	}
	task := map[string]word{"id": "agent", "prompt": "{{vars.prompt}}", "tool": f.tool, "model": f.model}
	maps.DeleteFunc(task, func(_ string, value word) bool { return value == "" })
	// As a var's value, the prompt stays literal whatever braces it holds.
	source.File = "--prompt"
	source.Vars = map[string]string{"prompt": string(f.prompt)}
	source.Data, err = json.Marshal(struct {
		Name  string            `json:"name"`
		Vars  map[string]string `json:"vars"`
		Tasks []map[string]word `json:"tasks"`
	}{"prompt", map[string]string{"prompt": ""}, []map[string]word{task}})
	return err
}

func (a *app) runCommand() *cobra.Command {
	var flags submitFlags
	var prompt promptFlags
	var repos []string
	cmd := a.showing(&cobra.Command{
		Use:   "run [PLAN]",
		Short: "Submit a plan and follow it",
		Long: `Submit a plan (default: heddle.yaml) and follow it. Tasks work on a snapshot of
the workspace, uncommitted edits included, and your files stay as they are until
you apply the change. Without a login, everything runs on this machine.

Ctrl-C cancels the run and waits for its processes to end; a second one leaves at once.`,
		Example: `  heddle run
  heddle run plan.yaml --var version=1.4 --apply
  heddle run --detach
  heddle run --prompt "Fix the flaky test" --tool opencode --branch fix-flake
  heddle run --ref HEAD --push heddle/tidy --pull-request
  heddle run upgrade.yaml --repo git@example.com:team/shop.git --repo git@example.com:team/blog.git`,
	}, a.located(mayStart, func(ctx context.Context, conn *caller.Conn, args []string) error {
		request, err := flags.request(args[0])
		if err != nil {
			return err
		}
		if err := prompt.fill(&request.Source); err != nil {
			return err
		}
		err = a.submitToEach(ctx, conn, request, repos, flags.detach)
		if faults, ok := errors.AsType[plan.Faults](err); ok && prompt.prompt != "" {
			for i := range faults {
				if faults[i].File == request.File {
					faults[i].Line = 0 // The user has not seen the plan that was made for them.
				}
			}
		}
		return err
	}))
	flags.add(cmd)
	flags.addWorkspace(cmd)
	cmd.Flags().StringArrayVar(&repos, "repo", nil,
		"work on the repository at this `URL`, which a runner fetches (repeatable, for a run each)")
	cmd.Flags().Var(&flags.ref, "ref", "work on this branch, tag or commit `REF`, and not on the working tree")
	cmd.Flags().Var(&prompt.prompt, "prompt",
		"run one task, named agent, that may write the whole workspace, with no plan file")
	cmd.Flags().Var(&prompt.tool, "tool", "the `NAME` of the agent tool for --prompt (default: a producer from the roster)")
	cmd.Flags().Var(&prompt.model, "model", "the `MODEL` for --prompt (default: the tool's own, or any producer's)")
	cmd.Args = cobra.MatchAll(kindIsNoPlan, cmd.Args)
	return cmd
}

// kindIsNoPlan explains `--pull-request draft`, where the word would be taken for the plan.
func kindIsNoPlan(cmd *cobra.Command, args []string) error {
	for _, arg := range args {
		if cmd.Flags().Changed("pull-request") && new(pullRequestFlag).Set(arg) == nil {
			return fmt.Errorf("write --pull-request=%s, with the =; a plan of that name is ./%[1]s", arg)
		}
	}
	return nil
}

// submitToEach starts a run for each repository, and then follows them one after another.
func (a *app) submitToEach(ctx context.Context, conn *caller.Conn, request submit.Request, repos []string, detach bool) error {
	if len(repos) == 0 {
		return a.submit(ctx, conn, request, detach)
	}
	requests, err := request.ForEach(repos)
	if err != nil {
		return err
	}
	var started []*heddlev1.Run
	var refused error
	for _, request := range requests {
		run, err := a.start(ctx, conn, request)
		if err != nil {
			refused = err
			break
		}
		started = append(started, run)
	}
	if refused != nil && len(started) > 0 {
		a.err.Say("Nothing was started for %s or any after it: %s", requests[len(started)].Repo, a.explain(refused))
		refused = exitFailed
	}
	var worst error
	for _, run := range started {
		worst = cmp.Or(worst, a.afterStart(ctx, conn, run, request.Destination, detach))
	}
	return cmp.Or(worst, refused)
}

// submit is the rest of a command that starts a run, once its flags are read.
func (a *app) submit(ctx context.Context, conn *caller.Conn, request submit.Request, detach bool) error {
	run, err := a.start(ctx, conn, request)
	if err != nil {
		return err
	}
	return a.afterStart(ctx, conn, run, request.Destination, detach)
}

func (a *app) start(ctx context.Context, conn *caller.Conn, request submit.Request) (*heddlev1.Run, error) {
	request.Attended = a.personPresent()
	submitted, err := submit.Start(ctx, conn, request)
	if err != nil {
		return nil, err
	}
	run := submitted.Run
	if submitted.Repeated {
		a.err.Say("Run %s (%s) was submitted to %s with this idempotency key before; nothing new was started.",
			run.GetId(), run.GetName(), conn)
	} else {
		a.err.Say("Submitted run %s (%s, %s) to %s.",
			run.GetId(), run.GetName(), words.Count(run.GetCounts().GetTotal(), "task"), conn)
	}
	a.sayWhatARetryMisses(request)
	switch ids := plain.Some(submitted.InPlace); run.GetInPlace() {
	case heddlev1.InPlaceMode_IN_PLACE_MODE_HARNESS:
		if len(submitted.InPlace) > 0 { // A task that is taken over needs no such note.
			a.err.Say("note: in place, and so yours to do with `%s`: %s", a.hint("task", "take", run.GetId(), "--wait"), ids)
		}
	case heddlev1.InPlaceMode_IN_PLACE_MODE_PRODUCER:
		a.err.Say("note: in place, and so done by a producer on this machine, which must stay on: %s", ids)
	default:
	}
	for _, warning := range submitted.Warnings {
		a.err.Say("warning: %s", warning)
	}
	if request.Slots > 0 && !conn.Laptop() {
		a.err.Say("warning: --slots has no effect, since this controller's runners have their own; use --max-parallel")
	}
	if url := run.GetWorkspace().GetRepo(); url != "" {
		a.err.Say("It works on %s.", url)
	}
	return run, nil
}

func (a *app) afterStart(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, to *change.Destination, detach bool) error {
	if detach && ctx.Err() == nil {
		return sayJSON(a, show.Proto{Message: run}, func() { a.out.Say("%s", run.GetId()) })
	}
	return a.followOwn(ctx, conn, run, to)
}
