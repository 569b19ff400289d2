package cli

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/home"
)

func (a *app) loginCommand() *cobra.Command {
	return a.command(&cobra.Command{
		Use: "login TOKEN", Short: "Point this client at a controller",
		Long: "Exchange a token from `heddle token create --kind user` for a certificate.\n" +
			"Later commands with this HEDDLE_HOME go to that controller.",
		Example: "  heddle login TOKEN",
	}, withHome(func(ctx context.Context, homeDir home.Dir, args []string) error {
		identity, err := caller.Login(ctx, homeDir, args[0])
		if err == nil {
			a.err.Say("Logged in as %s to the controller at %s.", identity.Name, strings.Join(identity.Addresses, ", "))
			a.warnOfToken()
		}
		return err
	}))
}

func (a *app) logoutCommand() *cobra.Command {
	return a.command(&cobra.Command{
		Use: "logout", Short: "Point this client back at this machine", Example: "  heddle logout",
	}, withHome(func(_ context.Context, homeDir home.Dir, _ []string) error {
		was, err := caller.Logout(homeDir)
		switch {
		case err != nil:
			return err
		case was:
			a.err.Say("Logged out. Runs now stay on this machine.")
		default:
			a.err.Say("You were not logged in.")
		}
		a.warnOfToken()
		return nil
	}))
}

func (a *app) warnOfToken() {
	if os.Getenv("HEDDLE_TOKEN") != "" {
		a.err.Say("warning: HEDDLE_TOKEN is set, and decides the controller for as long as it is")
	}
}
