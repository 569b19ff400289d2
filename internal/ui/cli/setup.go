package cli

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/heddle-run/heddle/internal/ui/cli/setup"
	"github.com/heddle-run/heddle/internal/user/caller"
)

func (a *app) setupCommand() *cobra.Command {
	return a.command(&cobra.Command{
		Use: "setup", Short: "Set up keys and producers, by answering questions",
		Long: `Ask for your keys, then for up to eight producers, and try each with one short
request. What you have confirmed is kept, also when you leave with Ctrl-C or run
this again. ACCESSIBLE=1 asks in plain lines, for a screen reader.`,
		Example: "  heddle setup",
	}, a.located(mayStart, func(ctx context.Context, conn *caller.Conn, _ []string) error {
		if !term.IsTerminal(int(os.Stdin.Fd())) || !a.err.Terminal() {
			return caller.Invalid("setup asks questions, and there is no terminal; "+
				"for each producer, this does the same:\n  %s --key-env VARIABLE",
				a.hint("producer", "add", "NAME", "--model", "ID", "--base-url", "URL"))
		}
		if err := conn.Connect(ctx); err != nil {
			return err
		}
		if err := setup.Run(ctx, conn, os.Stdin, a.err); err != nil {
			return asInterrupt(err)
		}
		if err := a.sayWhoServes(ctx, conn); err != nil {
			return err
		}
		a.err.Say("\nReady. Next, in your project's folder:\n  %[1]s draft \"what you want done\" -o heddle.yaml\n"+
			"  %[1]s run", a.program)
		return nil
	}))
}

// asInterrupt gives Ctrl-C its exit status where it was read as a key, and raised no signal.
func asInterrupt(err error) error {
	if errors.Is(err, context.Canceled) {
		return exitInterrupted
	}
	return err
}
