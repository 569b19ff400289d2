package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/fleet"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func (a *app) runnersCommand() *cobra.Command {
	return a.showing(&cobra.Command{
		Use:     "runners",
		Short:   "List runners, with their tools and labels",
		Example: "  heddle runners\n  heddle runners --json",
	}, a.connected(neverStart, func(ctx context.Context, conn *caller.Conn, _ []string) error {
		runners, err := fleet.Runners(ctx, conn)
		if err != nil {
			return err
		}
		// The answer must not depend on whether the last command's controller has left yet.
		if conn.Laptop() && len(runners) == 0 {
			return noFleet(conn)
		}
		return sayJSON(a, map[string][]show.Proto{"runners": show.Protos(runners)}, func() {
			if len(runners) == 0 {
				a.err.Say("No runner has joined. Get a token for one with: %s",
					a.hint("token", "create", "--kind", "runner"))
				return
			}
			a.out.Runners(runners, time.Now())
		})
	}))
}

// The claims commands may start a controller, because a laptop's claims outlive it.
func (a *app) claimsCommand() *cobra.Command {
	claims := a.showing(&cobra.Command{
		Use:     "claims",
		Short:   "List the write scopes that are held or quarantined",
		Example: "  heddle claims\n  heddle claims release 5c1f",
	}, a.connected(mayStart, func(ctx context.Context, conn *caller.Conn, _ []string) error {
		claims, err := fleet.Claims(ctx, conn)
		if err != nil {
			return err
		}
		return sayJSON(a, map[string][]show.Proto{"claims": show.Protos(claims)}, func() {
			if len(claims) == 0 {
				a.err.Say("Nothing is claimed.")
				return
			}
			a.out.Claims(claims, time.Now())
		})
	}))
	claims.AddCommand(a.showing(&cobra.Command{
		Use: "release ID", Short: "Free a quarantined claim",
		Long: "Free a quarantined claim, by its id or a unique prefix. Make sure first that the\n" +
			"task's processes are gone from its runner: the next task will write the same paths.",
		Example: "  heddle claims release 5c1f",
	}, a.connected(mayStart, func(ctx context.Context, conn *caller.Conn, args []string) error {
		claim, err := fleet.ReleaseClaim(ctx, conn, args[0])
		if err != nil {
			return err
		}
		return sayJSON(a, show.Proto{Message: claim}, func() {
			a.err.Say("Released claim %s of task %s on %s.", claim.GetId(), claim.GetTask(), plain.Some(claim.GetPaths()))
		})
	})))
	return claims
}

// drainInterval is how often `drain --wait` looks whether the runner is idle.
const drainInterval = 250 * time.Millisecond

func (a *app) drainCommand() *cobra.Command {
	var wait bool
	cmd := a.showing(&cobra.Command{
		Use: "drain NAME", Short: "Give a runner no new work",
		Long:    "Give a runner no new work. It finishes what it holds, and stays drained across\nrestarts until undrain.",
		Example: "  heddle drain build-7 --wait",
	}, a.deployed(func(ctx context.Context, conn *caller.Conn, args []string) error {
		runner, err := fleet.Drain(ctx, conn, args[0], true)
		if err != nil {
			return err
		}
		a.err.Say("%s takes no new work, and has %s left. To undo: %s",
			runner.GetName(), words.Count(runner.GetBusy(), "attempt"), a.hint("undrain", runner.GetName()))
		for wait && runner.GetBusy() > 0 {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(drainInterval):
			}
			runners, err := fleet.Runners(ctx, conn.Patient())
			if err != nil {
				return err
			}
			i := slices.IndexFunc(runners, func(r *heddlev1.Runner) bool {
				return r.GetName() == args[0] && r.GetDrained()
			})
			if i < 0 {
				return fmt.Errorf("somebody has undrained or revoked %s meanwhile", args[0])
			}
			runner = runners[i]
		}
		return a.printIfJSON(runner)
	}))
	cmd.Flags().BoolVar(&wait, "wait", false, "return only when it holds no attempt")
	return cmd
}

func (a *app) undrainCommand() *cobra.Command {
	return a.showing(&cobra.Command{
		Use: "undrain NAME", Short: "Give a drained runner work again", Example: "  heddle undrain build-7",
	}, a.deployed(func(ctx context.Context, conn *caller.Conn, args []string) error {
		runner, err := fleet.Drain(ctx, conn, args[0], false)
		if err != nil {
			return err
		}
		a.err.Say("%s is no longer drained.", runner.GetName())
		return a.printIfJSON(runner)
	}))
}
