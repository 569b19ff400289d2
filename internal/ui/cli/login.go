package cli

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/home"
)

func (a *app) loginCommand() *cobra.Command {
	var export string
	cmd := &cobra.Command{
		Use: "login [TOKEN]", Short: "Point this client at a controller",
		Long: "Exchange a token from `heddle token create --kind user` for a certificate.\n" +
			"Later commands with this HEDDLE_HOME go to that controller.\n" +
			"--export writes the login for any gRPC client, and needs no token if you are logged in.",
		Example: "  heddle login TOKEN\n  heddle login --export ~/heddle-client",
	}
	cmd.Flags().StringVar(&export, "export", "", "write the login into `DIR` as PEM files, with the address and the TLS name")
	return a.command(cmd, withHome(func(ctx context.Context, homeDir home.Dir, args []string) error {
		token := args[0]
		switch {
		case export == "" && cmd.Flags().Changed("export"):
			return caller.Invalid("--export is empty; give a folder, or leave it out")
		case export == "" && token == "":
			return caller.Invalid("TOKEN is missing; the controller's admin makes one with `heddle token create --kind user`")
		case token != "":
			identity, err := caller.Login(ctx, homeDir, token)
			if err != nil {
				return err
			}
			a.err.Say("Logged in as %s to the controller at %s.", identity.Name, strings.Join(identity.Addresses, ", "))
		}
		a.warnOfToken()
		if export == "" {
			return nil
		}
		return a.exportLogin(ctx, export)
	}))
}

func (a *app) exportLogin(ctx context.Context, dir string) error {
	conn, err := caller.Locate(caller.Options{NeverStart: true})
	if err != nil {
		return err
	}
	defer conn.Close()
	until, err := conn.Export(ctx, dir)
	if err == nil {
		a.err.Say("Wrote the login to %s. Its key.pem acts as you; export again before %s, when the certificate ends.",
			dir, until.Format(time.DateOnly))
	}
	return err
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
