package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/access"
	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func (a *app) membersCommand() *cobra.Command {
	return a.showing(&cobra.Command{
		Use: "members", Short: "List the runners and people who have joined", Example: "  heddle members",
	}, a.deployed(func(ctx context.Context, conn *caller.Conn, _ []string) error {
		members, err := access.Members(ctx, conn)
		if err != nil {
			return err
		}
		return sayJSON(a, map[string][]show.Proto{"members": show.Protos(members)}, func() {
			a.tableOr(memberRows(members), "Nobody has joined.")
		})
	}))
}

func memberRows(members []*heddlev1.Member) [][]string {
	rows := [][]string{{"NAME", "KIND", "ID", "TOKEN", "JOINED", "CERTIFICATE ENDS", "NAMED BY"}}
	for _, m := range members {
		namedBy := "itself"
		if m.GetNameFixed() {
			namedBy = "an admin"
		}
		rows = append(rows, []string{
			m.GetName(), words.KindOf(m), m.GetId(), cmp.Or(m.GetToken(), "-"), when(m.GetJoinedAt().AsTime()),
			when(m.GetExpiresAt().AsTime()), namedBy,
		})
	}
	return rows
}

func (a *app) revokeCommand() *cobra.Command {
	var all bool
	cmd := a.showing(&cobra.Command{
		Use: "revoke NAME", Short: "Shut a runner or a person out, at once",
		Long: `Shut a member out, by its name or its id. Its open streams and pages are cut, and
a runner's attempts are lost. A person's runs go on until somebody cancels them, but
their triggers, and the upkeep of their pull requests, stop.`,
		Example: "  heddle revoke build-7\n  heddle revoke alice --all",
	}, a.deployed(func(ctx context.Context, conn *caller.Conn, args []string) error {
		members, err := access.RevokeMember(ctx, conn, args[0], all)
		if err != nil {
			return err
		}
		tokens, _ := access.Tokens(ctx, conn) // Only for advice, and the caller may have revoked themselves.
		for _, m := range members {
			a.err.Say("Revoked the %s %s (%s).", words.Of(m.GetKind()), m.GetName(), m.GetId())
			if slices.ContainsFunc(tokens, func(t *heddlev1.Token) bool {
				return t.GetId() == m.GetToken() && tokenState(t, time.Now()) == ""
			}) {
				a.err.Say("Its token still has uses, so it could join again. To stop that: %s",
					a.hint("token", "revoke", m.GetToken()))
			}
		}
		return sayJSON(a, map[string][]show.Proto{"members": show.Protos(members)}, func() {})
	}))
	cmd.Flags().BoolVar(&all, "all", false, "revoke every member of that name")
	return cmd
}

func (a *app) historyCommand() *cobra.Command {
	var after uint64
	cmd := a.showing(&cobra.Command{
		Use:     "history",
		Short:   "List the administrative acts, and who did them",
		Example: "  heddle history\n  heddle history --after 120 --json",
	}, a.connected(mayStart, func(ctx context.Context, conn *caller.Conn, _ []string) error {
		acts, err := access.History(ctx, conn, after)
		if err != nil {
			return err
		}
		rows := [][]string{{"SEQ", "TIME", "BY", "ACT", "SUBJECT"}}
		for _, act := range acts {
			rows = append(rows, []string{
				fmt.Sprint(act.GetSeq()), when(act.GetTime().AsTime()),
				fmt.Sprintf("%s (%s)", act.GetActor(), act.GetActorId()), words.Of(act.GetKind()), act.GetSubject(),
			})
		}
		return sayJSON(a, map[string][]show.Proto{"acts": show.Protos(acts)}, func() {
			a.tableOr(rows, "Nothing has been done yet.")
		})
	}))
	cmd.Flags().Uint64Var(&after, "after", 0, "list only those after this `SEQ`")
	return cmd
}
