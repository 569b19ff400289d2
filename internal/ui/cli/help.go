package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/core/schema"
)

// helpCommand differs from cobra's own in that an unknown command is bad usage.
func helpCommand() *cobra.Command {
	return &cobra.Command{
		Use: "help [COMMAND...]", Short: "Explain a command",
		Example: "  heddle help run\n  heddle help skill add",
		RunE: func(help *cobra.Command, args []string) error {
			cmd, rest, err := help.Root().Find(args)
			if err != nil {
				return err
			}
			if len(rest) > 0 {
				return fmt.Errorf("unknown command %.80q for %q", strings.Join(rest, " "), cmd.CommandPath())
			}
			cmd.InitDefaultHelpFlag()
			cmd.InitDefaultVersionFlag()
			return cmd.Help()
		},
	}
}

func (a *app) completionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "completion bash|zsh|fish|powershell", Short: "Print a script that completes commands, runs and tasks",
		Long: "Print a script that lets a shell complete commands, flags, runs, tasks and names.\n" +
			"The one for bash needs the package bash-completion.",
		Example: `  source <(heddle completion bash)
  heddle completion zsh > "${fpath[1]}/_heddle"
  heddle completion fish > ~/.config/fish/completions/heddle.fish`,
	}
	return a.command(cmd, func(_ context.Context, args []string) error {
		switch root := cmd.Root(); args[0] {
		case "bash":
			return root.GenBashCompletionV2(a.out, true)
		case "zsh":
			return root.GenZshCompletion(a.out)
		case "fish":
			return root.GenFishCompletion(a.out, true)
		default:
			return root.GenPowerShellCompletionWithDesc(a.out)
		}
	})
}

func (a *app) schemaCommand() *cobra.Command {
	return a.showing(&cobra.Command{
		Use: "schema plan|profile", Short: "Print the JSON Schema of a plan or a profile, for an editor",
		Long: `Print the JSON Schema of a plan or a profile. Save it, and name it in the first
line of a YAML file: "# yaml-language-server: $schema=plan.schema.json".`,
		Example: "  heddle schema plan > plan.schema.json\n  heddle schema profile > profile.schema.json",
	}, func(_ context.Context, args []string) error {
		if args[0] == "plan" {
			return schema.Plan().Write(a.out)
		}
		return schema.Profile().Write(a.out)
	})
}
