package cli

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/heddle-run/heddle/internal/agent/keys"
	"github.com/heddle-run/heddle/internal/base/abandon"
	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/ui/cli/setup"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/home"
	"github.com/heddle-run/heddle/internal/user/producer"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func (a *app) producerCommand() *cobra.Command {
	return parentOf(&cobra.Command{
		Use: "producer", Short: "Keep the roster of models that agents run on",
		Example: "  heddle producer add local --provider ollama --model qwen3-coder:30b\n  heddle producer list",
	}, a.producerAdd(), a.producerList(), a.producerRemove(), a.producerImport(), a.producerKey())
}

func producerNamed(producers []*heddlev1.Producer, name string) *heddlev1.Producer {
	if i := slices.IndexFunc(producers, func(p *heddlev1.Producer) bool { return p.GetName() == name }); i >= 0 {
		return producers[i]
	}
	return nil
}

func (a *app) producerList() *cobra.Command {
	return a.showing(&cobra.Command{
		Use: "list", Short: "List the producers, their load and who can serve them", Example: "  heddle producer list",
	}, a.connected(mayStart, func(ctx context.Context, conn *caller.Conn, _ []string) error {
		producers, err := producer.ListWithHosts(ctx, conn)
		if err != nil {
			return err
		}
		return sayJSON(a, map[string][]show.Proto{"producers": show.Protos(producers)}, func() {
			if len(producers) == 0 {
				a.err.Say("There is no producer yet; add one with `%s`.", a.hint("setup"))
				return
			}
			a.out.Producers(producers)
		})
	}))
}

func (a *app) producerRemove() *cobra.Command {
	return a.command(&cobra.Command{
		Use:     "remove NAME",
		Short:   "Take a producer off the roster; its key stays",
		Example: "  heddle producer remove local",
	}, a.connected(mayStart, func(ctx context.Context, conn *caller.Conn, args []string) error {
		producers, err := producer.List(ctx, conn)
		if err != nil {
			return err
		}
		p := producerNamed(producers, args[0])
		if p == nil {
			return errcode.ProducerNotFound.Wrap(caller.Invalid("there is no producer %.80q", args[0]))
		}
		if err = producer.Remove(ctx, conn, p); err == nil {
			a.err.Say("Removed producer %s.", p.GetName())
		}
		return err
	}))
}

// hideExtraArgument keeps a command with one argument from repeating a second, which may be a key.
func hideExtraArgument(cmd *cobra.Command) *cobra.Command {
	check := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 1 {
			return errors.New("only one NAME is taken; a key is read from stdin, never from the command line")
		}
		return check(cmd, args)
	}
	return cmd
}

func (a *app) producerKey() *cobra.Command {
	var remove bool
	cmd := hideExtraArgument(a.command(&cobra.Command{
		Use: "key NAME", Short: "Save a model's key on this host",
		Long: `Save the key for the variable NAME, from stdin or a hidden prompt. Only you can read
it, and it never leaves this host. Commands and runners with this HEDDLE_HOME use it
where the variable is not set. No controller is needed.`,
		Example: "  heddle producer key OPENAI_API_KEY\n  heddle producer key OPENAI_API_KEY < key.txt\n" +
			"  heddle producer key OPENAI_API_KEY --remove",
	}, withHome(func(ctx context.Context, homeDir home.Dir, args []string) error {
		dir := keys.Dir(homeDir.KeyDir())
		variable := args[0]
		if err := roster.CheckKeyEnv(variable); err != nil {
			return caller.Invalid("%w", err)
		}
		if remove {
			return a.removeKey(dir, variable)
		}
		if provider, _ := roster.WellKnown(os.Getenv).Named(variable); provider.KeyEnv != "" && variable == provider.Name {
			return caller.Invalid("NAME is the key's variable: `heddle producer key %s`", provider.KeyEnv)
		}
		key, err := a.readKey(ctx, variable)
		if err != nil {
			return err
		}
		return setup.SaveKey(a.err, dir, variable, key)
	})))
	cmd.Flags().BoolVar(&remove, "remove", false, "forget the saved key")
	return cmd
}

func (a *app) removeKey(dir keys.Dir, variable string) error {
	removed, err := dir.Remove(variable)
	if removed {
		a.err.Say("Removed the key %s from %s.", variable, host.Name())
	} else if err == nil {
		a.err.Say("No key %s is saved on %s.", variable, host.Name())
	}
	return err
}

func (a *app) readKey(ctx context.Context, variable string) (string, error) {
	if term.IsTerminal(int(os.Stdin.Fd())) {
		key, err := setup.ReadHidden(ctx, os.Stdin, a.err, "The key for "+variable+" (not shown):")
		return key, asInterrupt(err)
	}
	text, err := abandon.IfEnded(ctx, func() (string, error) { return textfile.Read("stdin", os.Stdin) })
	if _, bad := errors.AsType[textfile.Faults](err); bad {
		return "", caller.Invalid("the key for %s: %w", variable, err)
	}
	return strings.TrimSpace(text), err
}

// sayWhoServes tells which hosts can serve the named producers, or all of them.
func (a *app) sayWhoServes(ctx context.Context, conn *caller.Conn, names ...string) error {
	producers, err := producer.ListChecked(ctx, conn)
	if err != nil {
		return err
	}
	var variables []string
	for _, p := range producers {
		if names != nil && !slices.Contains(names, p.GetName()) {
			continue
		}
		hosts := p.GetStatus().GetHosts()
		servers := roster.Servers(p)
		switch {
		case conn.Laptop():
		case len(hosts) == 0:
			a.err.Say("No runner is connected to serve %s.", p.GetName())
		case len(servers) == 0:
			a.err.Say("No runner can serve %s yet.", p.GetName())
		default:
			a.err.Say("Runners that can serve %s: %s", p.GetName(), plain.Some(servers))
		}
		a.err.Obstacles(p)
		if !conn.Laptop() && p.GetKeyEnv() != "" && len(servers) < max(1, len(hosts)) &&
			!slices.Contains(variables, p.GetKeyEnv()) {
			variables = append(variables, p.GetKeyEnv())
		}
	}
	for _, variable := range variables {
		a.err.Say("To give a runner the key, run this on its host, with its user and HEDDLE_HOME:\n"+
			"  heddle producer key %s", variable)
	}
	return nil
}
