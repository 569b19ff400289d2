// Package cli owns the heddle command: its flags, what goes to which output,
// and its exit statuses.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/controlplane"
	"github.com/heddle-run/heddle/internal/base/version"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/shell"
	"github.com/heddle-run/heddle/internal/files/project"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/change"
	"github.com/heddle-run/heddle/internal/user/runs"
	"github.com/heddle-run/heddle/runner"
)

// exit is an exit status. As an error, it has been explained already.
type exit int

const (
	exitOK          exit = 0
	exitFailed      exit = 1
	exitUsage       exit = 2
	exitUnreachable exit = 3
	exitDenied      exit = 4
	exitConflict    exit = 5
	exitNeedsYou    exit = 6
	// exitLasting is EX_CONFIG of sysexits.h, and only for a service.
	exitLasting     exit = 78
	exitInterrupted exit = 130
)

func (e exit) Error() string { return fmt.Sprint("exit status ", int(e)) }

// app is one invocation.
type app struct {
	out, err show.Screen
	// program is the name that the user called us by, as a shell word.
	program string
	json    bool
	// parsed is set once cobra has accepted the command line.
	parsed bool
	// progress is set while a run is followed, and then owns err.
	progress atomic.Pointer[show.Progress]
	// drain is set by a command that answers the first signal by finishing its
	// work. The second then interrupts it, and the third leaves at once.
	drain atomic.Pointer[context.CancelFunc]
}

// Main runs the command in os.Args, and returns its exit status.
func Main() int {
	runner.Init()
	ctx, interrupt := context.WithCancel(context.Background())
	defer interrupt()
	signals := make(chan os.Signal, 3)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	a := &app{out: show.NewScreen(os.Stdout), err: show.NewScreen(os.Stderr), program: shell.Word(os.Args[0])}
	go func() {
		<-signals
		if drain := a.drain.Load(); drain != nil {
			(*drain)()
			<-signals
		}
		interrupt()
		<-signals
		leave := func() { os.Exit(int(exitInterrupted)) }
		if progress := a.progress.Load(); progress != nil {
			// An output that takes nothing must not keep the user here.
			time.AfterFunc(show.FrameEvery, leave)
			progress.Close()
		}
		leave()
	}()
	return int(a.execute(ctx, os.Args[1:]))
}

func (a *app) execute(ctx context.Context, args []string) exit {
	root := a.root()
	root.SetArgs(args)
	if len(args) > 0 && strings.HasPrefix(args[0], cobra.ShellCompRequestCmd) {
		a.addCompletions(root)
	}
	cmd, err := root.ExecuteContextC(ctx)
	if status, explained := errors.AsType[exit](err); explained || err == nil {
		return status
	}
	if !a.parsed {
		a.err.Say("heddle: %s\nUsage: %s\nSee `%s --help`.", strings.TrimSpace(err.Error()), cmd.UseLine(),
			a.program+strings.TrimPrefix(cmd.CommandPath(), "heddle"))
		return asService(exitUsage, err)
	}
	if needed, ok := errors.AsType[*runs.NeedsYouError](err); ok {
		a.handOver(needed)
		return exitNeedsYou
	}
	if faults, ok := errors.AsType[plan.Faults](err); ok {
		a.err.Say("%v\nheddle: nothing was started", faults)
		return exitUsage
	}
	explanation := a.explain(err)
	if ctx.Err() != nil {
		// Whatever failed, a git that got the same signal for one, did so because of it.
		a.err.Say("heddle: interrupted%s", strings.TrimPrefix(": "+explanation, ": "+context.Canceled.Error()))
		return exitInterrupted
	}
	a.err.Say("heddle: %s", explanation)
	return asService(statusOf(err), err)
}

// explain returns the text of err, and its next step as a command.
func (a *app) explain(err error) string { return errcode.Wording{Program: a.program}.Explain(err) }

func statusOf(err error) exit {
	_, conflict := errors.AsType[*project.ConflictError](err)
	_, moved := errors.AsType[*change.MovedError](err)
	switch {
	case conflict || moved:
		return exitConflict
	case errors.Is(err, caller.ErrDenied):
		return exitDenied
	case errors.Is(err, caller.ErrUnreachable):
		return exitUnreachable
	case errors.Is(err, caller.ErrInvalid), errors.Is(err, controlplane.ErrConfig), errors.Is(err, runner.ErrConfig):
		return exitUsage
	}
	return exitFailed
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "heddle",
		Short: "Run a graph of coding-agent tasks, and get one conflict-free change back",
		Long: `Heddle runs a graph of coding-agent tasks, on this machine or across build
machines, and hands back one conflict-free change.

RUN is a run's id, a unique prefix of it, or "last". HEDDLE_HOME holds all state,
and HEDDLE_TOKEN stands in for a login.`,
		Example:       "  heddle init\n  heddle run\n  heddle diff last\n  heddle apply last",
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetOut(a.out)
	root.SetErr(a.err)
	root.SetVersionTemplate("heddle {{.Version}}\n")
	// Known everywhere, it may stand before the command. Those that print JSON have their own.
	root.PersistentFlags().Bool("json", false, "")
	root.PersistentFlags().Lookup("json").Hidden = true
	cobra.EnableCommandSorting = false
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Run a plan:",
		a.initCommand(), a.draftCommand(), a.checkCommand(), a.runCommand(), a.attachCommand(), a.waitCommand(),
		a.cancelCommand(), a.retryCommand(), a.rebaseCommand(), a.reviseCommand(),
		a.approveCommand(), a.rejectCommand(), a.tellCommand(), a.taskCommand(), a.mcpCommand())
	group("Look at a run:",
		a.runsCommand(), a.statusCommand(), a.eventsCommand(), a.logsCommand(), a.answerCommand(), a.auditCommand(),
		a.reportCommand(), a.uiCommand())
	group("Take its results:", a.diffCommand(), a.applyCommand(), a.artifactsCommand(), a.checkoutCommand())
	group("Run by itself:", a.triggerCommand())
	group("Watch and cap spending:", a.usageCommand(), a.limitCommand())
	group("Teach agents:", a.skillCommand())
	group("Choose models:", a.setupCommand(), a.producerCommand())
	group("Operate a fleet:",
		withVariables(a.controllerCommand()), withVariables(a.runnerCommand()), a.tokenCommand(), a.loginCommand(),
		a.logoutCommand(), a.runnersCommand(), a.claimsCommand(), a.drainCommand(), a.undrainCommand(),
		a.membersCommand(), a.revokeCommand(), a.historyCommand(), a.clusterCommand(), a.backupCommand(),
		a.restoreCommand(), a.gcCommand())
	help := helpCommand()
	root.SetHelpCommand(help)
	root.AddCommand(a.doctorCommand(), a.schemaCommand(), a.completionCommand(), help)
	root.AddCommand(a.versionCommand(), a.backgroundController(), withVariables(a.backgroundRunner()))
	return root
}

// action is the body of a command.
type action func(ctx context.Context, args []string) error

// command completes cmd. Its Use line says how many arguments it takes: words
// in brackets may be left out, one that ends in "..." may be repeated, and
// "this|that" is a choice. The same words say how each is completed.
func (a *app) command(cmd *cobra.Command, run action) *cobra.Command {
	names := strings.Fields(cmd.Use)[1:]
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch json := cmd.Flags().Lookup("json"); {
		case json != nil && json.Hidden && json.Changed:
			return fmt.Errorf("%s prints no JSON; leave out --json", cmd.Name())
		case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
			if names[len(args)] == "RUN" {
				return errors.New(`RUN is missing: give a run's id, the start of one, or "last"`)
			}
			return fmt.Errorf("%s is missing", names[len(args)])
		case len(args) > len(names) && !strings.Contains(cmd.Use, "..."):
			return fmt.Errorf("unexpected argument %.80q", args[len(names)])
		}
		// A shell variable that was not set must not turn "this task" into "all".
		for i, arg := range args {
			name := names[min(i, len(names)-1)]
			if arg == "" && strings.HasPrefix(name, "[") {
				return fmt.Errorf("%s is empty; give one, or leave it out", strings.Trim(name, "[.]"))
			}
			if choices := choicesOf(name); choices != nil && !slices.Contains(choices, arg) {
				return fmt.Errorf("%.80q is not one of %s", arg, strings.Join(choices, ", "))
			}
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		a.parsed = true
		for len(args) < len(names) && !strings.Contains(names[len(args)], "...") {
			args = append(args, "")
		}
		return run(cmd.Context(), args)
	}
	return cmd
}

// parentOf completes a command that only holds others.
func parentOf(cmd *cobra.Command, commands ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(commands...)
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(*cobra.Command, []string) error {
		var names []string
		for _, command := range commands {
			names = append(names, command.Name())
		}
		return errors.New("say what to do: " + words.Or(names))
	}
	return cmd
}

// choicesOf returns the alternatives in "this|that", or nil for any other word.
func choicesOf(word string) []string {
	if !strings.Contains(word, "|") {
		return nil
	}
	return strings.Split(strings.ReplaceAll(strings.Trim(word, "[.]"), " ", "-"), "|")
}

// showing is command for one that takes --json.
func (a *app) showing(cmd *cobra.Command, run action) *cobra.Command {
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON")
	return a.command(cmd, run)
}

func (a *app) versionCommand() *cobra.Command {
	return a.showing(&cobra.Command{Use: "version", Short: "Print this program's release", Example: "  heddle version"},
		func(context.Context, []string) error {
			return sayJSON(a, map[string]string{"version": version.String()}, func() {
				a.out.Say("heddle %s", version.String())
			})
		})
}
