package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/ui/mcp"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func (a *app) mcpCommand() *cobra.Command {
	var sandbox choice[heddlev1.SandboxMode]
	var allow []string
	cmd := a.command(&cobra.Command{
		Use: "mcp", Short: "Serve these commands to an agent tool, over MCP on stdio",
		Long: `Serve an agent tool over MCP on stdin and stdout, so that its agent can submit
runs, follow them, do their in-place tasks and apply the result. The agent tool
starts this command, in the project's folder.

The agent's plans get the default sandbox and no more, unless --allow says so. Its
KEY is sandbox.read, sandbox.write, sandbox.ports, secrets, writes (an absolute
path), direct (a workspace other than this repository), sandbox (off), or all.`,
		Example: "  claude mcp add heddle -- heddle mcp\n" +
			"  claude mcp add heddle -- heddle mcp --allow sandbox.ports=5432 --allow secrets=NPM_TOKEN",
	}, func(ctx context.Context, _ []string) error {
		if a.personPresent() {
			a.err.Say("This waits for an MCP client on stdin. Add it to your agent tool, as `%s` shows.",
				a.hint("mcp", "--help"))
		}
		return mcp.Serve(ctx, a.callerOptions(mayStart), mcp.Limits{Sandbox: sandbox.value, Allow: allow})
	})
	cmd.Flags().Var(&sandbox, "sandbox", sandboxUsage)
	cmd.Flags().StringArrayVar(&allow, "allow", nil, "let the agent's plans ask for this, as `KEY[=VALUE]` (repeatable)")
	return cmd
}
