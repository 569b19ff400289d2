package cli

import (
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/base/abandon"
	"github.com/heddle-run/heddle/internal/core/report"
	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/core/shell"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/fleet"
	"github.com/heddle-run/heddle/internal/user/harness"
	"github.com/heddle-run/heddle/internal/user/library"
	"github.com/heddle-run/heddle/internal/user/producer"
	"github.com/heddle-run/heddle/internal/user/runs"
	"github.com/heddle-run/heddle/internal/user/triggers"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// completionPatience is how long the Tab key may wait for a controller.
	completionPatience = 1500 * time.Millisecond
	// offeredRuns is how many of the newest runs are offered before a letter is
	// typed, and searchedRuns how many are looked through after that.
	offeredRuns, searchedRuns = 20, 500
	maxDescription            = 80
)

// addCompletions completes the arguments of cmd and of the commands below it by
// the words of their Use lines, and their flags by the words that help shows.
func (a *app) addCompletions(cmd *cobra.Command) {
	if !cmd.HasSubCommands() && cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = a.completeArgument
	}
	cmd.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		// This fails only for a flag that has a completion of its own.
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, func(
			cmd *cobra.Command, args []string, typed string,
		) ([]string, cobra.ShellCompDirective) {
			return a.complete(request{cmd: cmd, args: args, typed: typed}, flagWord(flag))
		})
	})
	for _, below := range cmd.Commands() {
		a.addCompletions(below)
	}
}

// flagWord returns the word of a Use line that stands for a flag's value.
func flagWord(flag *pflag.Flag) string {
	word, _ := pflag.UnquoteUsage(flag)
	switch {
	case choicesOf(flag.Value.Type()) != nil:
		return flag.Value.Type()
	case flag.Name == "plan", flag.Name == "profile":
		return "PLAN"
	case flag.Name == "tool", flag.Name == "provider", flag.Name == "model":
		return strings.ToUpper(flag.Name)
	case flag.Name == "output" && word != "FILE":
		return "DIR"
	case strings.HasSuffix(flag.Name, "-file"):
		return "FILE"
	case word == "NAME", word == "ID":
		return ""
	}
	return word
}

// request is a press of the Tab key.
type request struct {
	cmd   *cobra.Command
	args  []string
	typed string
}

// offer is one way to go on.
type offer struct{ value, description string }

func (a *app) completeArgument(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	names := strings.Fields(cmd.Use)[1:]
	if len(args) >= len(names) && !strings.Contains(cmd.Use, "...") {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	word := strings.Trim(names[min(len(args), len(names)-1)], "[.]")
	if word == "NAME" || word == "ID" {
		word = namedBy(cmd)
	}
	return a.complete(request{cmd: cmd, args: args, typed: typed}, word)
}

// namedBy returns what a command's NAME or ID is the name of.
func namedBy(cmd *cobra.Command) string {
	switch cmd.Name() {
	case "new", "create":
		return ""
	case "add":
		if cmd.Parent().Name() == "trigger" {
			return ""
		}
	case "key":
		return "KEY"
	case "drain", "undrain", "revoke":
		if !cmd.Parent().HasParent() {
			return "RUNNER"
		}
	}
	return strings.ToUpper(strings.TrimSuffix(cmd.Parent().Name(), "s"))
}

func (a *app) complete(r request, word string) (completions []string, _ cobra.ShellCompDirective) {
	var offers []offer
	switch word {
	case "PLAN":
		return []string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt
	case "DIR":
		return nil, cobra.ShellCompDirectiveFilterDirs
	case "FILE", "PATH":
		return nil, cobra.ShellCompDirectiveDefault
	case "TOOL":
		offers = plainOffers(adapter.Known())
	case "PROVIDER":
		offers = plainOffers(roster.WellKnown(os.Getenv).Names())
	case "COMMAND":
		offers = r.commands()
	default:
		offers = plainOffers(choicesOf(word))
		if offers == nil {
			offers = a.lookUp(r, word)
		}
	}
	seen := map[string]bool{}
	for _, o := range offers {
		// A value that needs quotes is left out, since not every shell's script adds them.
		if strings.HasPrefix(o.value, r.typed) && !seen[o.value] && shell.Word(o.value) == o.value {
			seen[o.value] = true
			description := []rune(plain.Line(o.description))
			completions = append(completions, strings.TrimSpace(cobra.CompletionWithDesc(o.value,
				string(description[:min(len(description), maxDescription)]))))
		}
	}
	return completions, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

func offersOf[T any](all []T, describe func(T) offer) (offers []offer) {
	for _, one := range all {
		if o := describe(one); o.value != "" {
			offers = append(offers, o)
		}
	}
	return offers
}

func plainOffers(values []string) []offer {
	return offersOf(values, func(value string) offer { return offer{value: value} })
}

func (r request) commands() []offer {
	parent, rest, err := r.cmd.Root().Find(r.args)
	if err != nil || len(rest) > 0 {
		return nil
	}
	return offersOf(parent.Commands(), func(cmd *cobra.Command) offer {
		if cmd.Hidden {
			return offer{}
		}
		return offer{cmd.Name(), cmd.Short}
	})
}

// lookUp asks the controller, if there is one that may know anything. It is
// silent about faults, and does not wait for an answer that is late.
func (a *app) lookUp(r request, word string) []offer {
	ask := map[string]func(context.Context, *caller.Conn) []offer{
		"RUN": r.runs, "TASK": r.tasks, "LEASE": leases, "RUNNER": runnerNames, "CLAIM": quarantinedClaims,
		"PRODUCER": producerNames, "MODEL": models, "KEY": keyNames, "SKILL": librarySkills,
		"TRIGGER": triggerNames,
	}[word]
	if ask == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(r.cmd.Context(), completionPatience)
	defer cancel()
	offers, _ := abandon.IfEnded(ctx, func() (offers []offer, _ error) {
		conn, err := caller.Locate(a.callerOptions(mayStart))
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		if word == "SKILL" && r.cmd.Name() != "remove" {
			offers = offersOf(library.Catalog(conn).Project.All(), skillOffer)
		}
		if conn.HasState() && conn.Connect(ctx) == nil {
			offers = append(offers, ask(ctx, conn)...)
		}
		return offers, nil
	})
	return offers
}

// The sources below offer nothing where a call fails.

func (r request) runs(ctx context.Context, conn *caller.Conn) []offer {
	limit := searchedRuns
	if r.typed == "" {
		limit = offeredRuns
	}
	listed, _ := runs.List(ctx, conn, runs.Filter{}, limit)
	if len(listed) == 0 {
		return nil
	}
	return append([]offer{{"last", "your latest run"}}, offersOf(listed, func(run *heddlev1.Run) offer {
		return offer{run.GetId(), run.GetName() + ", " + words.Of(run.GetState())}
	})...)
}

func (r request) tasks(ctx context.Context, conn *caller.Conn) []offer {
	at := slices.IndexFunc(strings.Fields(r.cmd.Use)[1:], func(word string) bool {
		return strings.Trim(word, "[]") == "RUN"
	})
	if at < 0 || at >= len(r.args) {
		return nil
	}
	run, err := runs.Get(ctx, conn, r.args[at])
	if err != nil {
		return nil
	}
	tasks, _ := runs.Tasks(ctx, conn, run.GetId())
	return offersOf(tasks, func(task *heddlev1.Task) offer {
		if !r.suits(task) || slices.Contains(r.args[at+1:], task.GetId()) {
			return offer{}
		}
		if task.GetWaiting() == heddlev1.WaitKind_WAIT_KIND_APPROVAL {
			return offer{task.GetId(), task.GetApproval()}
		}
		if runs.Asks(task) {
			return offer{task.GetId(), task.GetQuestion()}
		}
		return offer{task.GetId(), words.Of(task.GetState())}
	})
}

// suits reports whether the command could do anything with a task.
func (r request) suits(task *heddlev1.Task) bool {
	switch r.cmd.Name() {
	case "approve", "reject":
		return task.GetWaiting() == heddlev1.WaitKind_WAIT_KIND_APPROVAL
	case "take":
		return task.GetWaiting() == heddlev1.WaitKind_WAIT_KIND_HARNESS
	case "tell":
		return report.IsAgent(task) && !task.GetGate() && !runs.Ended(task.GetState())
	case "cancel":
		return !runs.Ended(task.GetState())
	}
	return true
}

func leases(ctx context.Context, conn *caller.Conn) []offer {
	tasks, _ := harness.List(ctx, conn, "")
	return offersOf(tasks, func(task harness.Listed) offer { return offer{task.Lease, task.Task} })
}

func runnerNames(ctx context.Context, conn *caller.Conn) []offer {
	runners, _ := fleet.Runners(ctx, conn)
	return offersOf(runners, func(r *heddlev1.Runner) offer { return offer{r.GetName(), r.GetProblem()} })
}

func quarantinedClaims(ctx context.Context, conn *caller.Conn) []offer {
	claims, _ := fleet.Claims(ctx, conn)
	return offersOf(claims, func(c *heddlev1.Claim) offer {
		if c.GetState() != heddlev1.ClaimState_CLAIM_STATE_QUARANTINED {
			return offer{}
		}
		return offer{c.GetId(), c.GetTask() + ": " + plain.Some(c.GetPaths())}
	})
}

func producerNames(ctx context.Context, conn *caller.Conn) []offer {
	producers, _ := producer.List(ctx, conn)
	return offersOf(producers, func(p *heddlev1.Producer) offer { return offer{p.GetName(), p.GetModel()} })
}

func models(ctx context.Context, conn *caller.Conn) []offer {
	return offersOf(producerNames(ctx, conn), func(o offer) offer { return offer{o.description, o.value} })
}

func keyNames(ctx context.Context, conn *caller.Conn) []offer {
	producers, _ := producer.List(ctx, conn)
	return offersOf(producers, func(p *heddlev1.Producer) offer { return offer{p.GetKeyEnv(), "for " + p.GetName()} })
}

func triggerNames(ctx context.Context, conn *caller.Conn) []offer {
	all, _ := triggers.List(ctx, conn)
	return offersOf(all, func(t *heddlev1.Trigger) offer { return offer{t.GetSpec().GetName(), occasion(t.GetSpec())} })
}

func librarySkills(ctx context.Context, conn *caller.Conn) []offer {
	stored, _ := library.List(ctx, conn)
	return offersOf(stored, skillOffer)
}

func skillOffer(skill *heddlev1.Skill) offer { return offer{skill.GetName(), skill.GetDescription()} }
