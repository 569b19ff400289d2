package cli

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/heddle-run/heddle/controlplane"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/ui/web"
	"github.com/heddle-run/heddle/internal/user/access"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/home"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has the team's page: how a controller serves it, and the links that sign people in.

func pageFlags(cmd *cobra.Command, page *web.Team, config *controlplane.Config) {
	flags := cmd.Flags()
	flags.Var((*word)(&page.Address), "ui", "serve the page to the team on this `ADDR`")
	flags.Var((*word)(&page.CertFile), "ui-cert", "the `FILE` with the page's certificate chain; a renewed one is picked up")
	flags.Var((*word)(&page.KeyFile), "ui-key", "the `FILE` with that certificate's key")
	flags.Var((*word)(&page.URL), "ui-url", "the `URL` at which people reach the page (default: by its certificate)")
	flags.Var((*period)(&config.SessionLifetime), "ui-session", "how long a person stays signed in to the page")
}

// serveWithPage serves a controller, and beside it the team's page if that has an address.
func serveWithPage(ctx context.Context, homeDir home.Dir, config controlplane.Config, team web.Team) error {
	if team.Address == "" {
		if team != (web.Team{}) {
			return caller.Invalid("--ui-cert, --ui-key and --ui-url describe the page; give it an address with --ui")
		}
		return serveController(ctx, homeDir, config, func(error) {})
	}
	conn := caller.ForPage(homeDir)
	defer conn.Close()
	page, pageURL, err := web.ListenForTeam(team, conn)
	if err != nil {
		return err
	}
	defer page.Close()
	config.PageURL = pageURL

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer stop()
		return serveController(ctx, homeDir, config, func(err error) {
			if err == nil {
				group.Go(func() error { return servePage(ctx, page, conn, pageURL, config.Logger) })
			}
		})
	})
	return group.Wait()
}

// servePage waits until the controller answers, which in a cluster takes an election.
func servePage(ctx context.Context, page *web.Server, conn *caller.Conn, pageURL string, logger hclog.Logger) error {
	for err := conn.Connect(ctx); err != nil; err = conn.Connect(ctx) {
		if ctx.Err() != nil {
			return nil
		}
		if !errors.Is(err, caller.ErrUnreachable) {
			return err
		}
	}
	logger.Info("serving the page", "url", pageURL)
	// Most of what the server logs is a stranger's failed handshake.
	page.Log = logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug})
	return page.Serve(ctx)
}

// linkFlags ask `heddle ui` for a link to the team's page, in place of a page of its own.
type linkFlags struct {
	wanted bool
	member word
	kind   choice[heddlev1.CallerKind]
}

func (f *linkFlags) add(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.wanted, "link", false, "print a link that signs you in to the team's page")
	cmd.Flags().Var(&f.member, "member", "for an admin: make the link for the member `NAME`")
	cmd.Flags().Var(&f.kind, "kind", "with --member: add somebody who has not joined, with these rights")
}

func (f *linkFlags) check(servesOwn bool) error {
	switch {
	case f.wanted && servesOwn:
		return caller.Invalid("--link only prints a link, so it takes neither --listen nor --open")
	case !f.wanted && f.member != "":
		return caller.Invalid("--member says whom a link is for; add --link")
	case f.kind.value != heddlev1.CallerKind_CALLER_KIND_UNSPECIFIED && f.member == "":
		return caller.Invalid("--kind is for somebody who has not joined; name them with --link --member NAME")
	}
	return nil
}

func (a *app) printLink(ctx context.Context, conn *caller.Conn, flags linkFlags, runName string) error {
	if !conn.Exists() {
		return caller.Invalid("there is no team's page to sign in to; " +
			"run `heddle login TOKEN` first, or `heddle ui` for a page on this machine")
	}
	if err := conn.Connect(ctx); err != nil {
		return err
	}
	var run *heddlev1.Run
	if runName != "" {
		var err error
		if run, err = runs.Get(ctx, conn, runName); err != nil {
			return err
		}
	}
	link, err := access.CreateLink(ctx, conn, string(flags.member), flags.kind.value)
	if err != nil {
		return err
	}
	address := web.LinkURL(link.GetPageUrl(), run.GetId(), link.GetLink())
	ends, member := link.GetExpiresAt().AsTime(), link.GetMember()
	shown := map[string]string{"url": address, "member": member.GetName(), "expires_at": ends.Format(time.RFC3339)}
	if err := sayJSON(a, shown, func() { a.out.Say("%s", address) }); err != nil {
		return err
	}
	a.err.Say("It signs in %s (%s) once, until %s. Whoever has it can act as them.",
		member.GetName(), words.Of(member.GetKind()), when(ends))
	return nil
}
