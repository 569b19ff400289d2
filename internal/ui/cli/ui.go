package cli

import (
	"cmp"
	"context"
	"fmt"
	"html"
	"os"
	"os/exec"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/ui/web"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/home"
	"github.com/heddle-run/heddle/internal/user/runs"
)

func (a *app) uiCommand() *cobra.Command {
	var listen word
	var open bool
	var link linkFlags
	cmd := a.showing(&cobra.Command{
		Use: "ui [RUN]", Short: "Show runs in a browser",
		Long: `Serve a page on loopback, print its address, and go on until Ctrl-C. Whoever has
that address can do on the page all that you can, so keep it to yourself.

With --link, print a link that signs you in to your team's page, once.`,
		Example: "  heddle ui --open\n  heddle ui last\n  heddle ui --listen 127.0.0.1:7490\n" +
			"  heddle ui --link\n  heddle ui --link --member ada",
	}, a.located(mayStart, func(ctx context.Context, conn *caller.Conn, args []string) error {
		if err := link.check(listen != "" || open); err != nil {
			return err
		}
		if link.wanted {
			return a.printLink(ctx, conn, link, args[0])
		}
		server, address, err := web.Listen(cmp.Or(string(listen), "127.0.0.1:0"), conn)
		if err != nil {
			return err
		}
		defer server.Close()
		if err := conn.Connect(ctx); err != nil {
			return err
		}
		if args[0] != "" {
			run, err := runs.Get(ctx, conn, args[0])
			if err != nil {
				return err
			}
			address.Path = web.StartPath(run.GetId())
		}
		if err := sayJSON(a, map[string]string{"url": address.String()}, func() { a.out.Say("%s", address) }); err != nil {
			return err
		}
		a.err.Say("Showing %s. Ctrl-C closes the page, and runs go on.", conn)
		if open {
			defer a.openBrowser(conn.Launcher().Home, address.String())()
		}
		return server.Serve(ctx)
	}))
	cmd.Flags().Var(&listen, "listen", "the loopback `ADDR` to serve on (default: a free port of 127.0.0.1)")
	cmd.Flags().BoolVar(&open, "open", false, "open the page in a browser")
	link.add(cmd)
	return cmd
}

// openBrowser hands the browser a private file that leads on to address, since
// other users can read a command line. The file is in the home, which no task sees.
func (a *app) openBrowser(homeDir home.Dir, address string) (cleanUp func()) {
	warn := func(err error) {
		if err != nil {
			a.err.Say("warning: cannot open a browser (%v); open the address yourself", err)
		}
	}
	warn(homeDir.Make(string(homeDir)))
	file, err := os.CreateTemp(string(homeDir), "heddle-ui-*.html")
	warn(err)
	if err != nil {
		return func() {}
	}
	_, err = fmt.Fprintf(file,
		`<!doctype html><meta http-equiv="refresh" content="0;url=%s"><a href="%[1]s">Heddle</a>`,
		html.EscapeString(address))
	opener := "xdg-open"
	if runtime.GOOS == "darwin" {
		opener = "open"
	}
	warn(cmp.Or(err, file.Close()))
	if err == nil {
		// The opener may last as long as the browser, which is to outlive this command.
		go func() { warn(exec.Command(cmp.Or(os.Getenv("BROWSER"), opener), file.Name()).Run()) }()
	}
	return func() { os.Remove(file.Name()) }
}
