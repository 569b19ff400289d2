package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/ui/mcp"
)

func (a *app) mcpCommand() *cobra.Command {
	return a.command(&cobra.Command{
		Use: "mcp", Short: "Serve these commands to an agent tool, over MCP on stdio",
		Long: `Serve an agent tool over MCP on stdin and stdout, so that its agent can submit
runs, follow them, do their in-place tasks and apply the result. The agent tool
starts this command, in the project's folder.`,
		Example: "  claude mcp add heddle -- heddle mcp",
	}, func(ctx context.Context, _ []string) error {
		if a.personPresent() {
			a.err.Say("This waits for an MCP client on stdin. Add it to your agent tool, as `%s` shows.",
				a.hint("mcp", "--help"))
		}
		return mcp.Serve(ctx, a.callerOptions(mayStart))
	})
}
