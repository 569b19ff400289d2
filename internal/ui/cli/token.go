package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/access"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/fleet"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Each CI job that starts on a clean machine spends a use.
const (
	ciTokenUses = count(100_000)
	ciTokenTTL  = period(90 * 24 * time.Hour)
)

func (a *app) tokenCommand() *cobra.Command {
	var kind choice[heddlev1.CallerKind]
	var labels pairs
	var name word
	var ci bool
	uses := count(1)
	ttl := period(24 * time.Hour)
	const example = "  heddle token create --kind runner --uses 2\n  heddle token create --kind user --name ada\n" +
		"  heddle token create --ci"
	var create *cobra.Command
	create = a.showing(&cobra.Command{
		Use: "create", Short: "Print a token that lets a runner or a person join", Example: example,
	}, a.deployed(func(ctx context.Context, conn *caller.Conn, _ []string) error {
		if ci {
			kind.value = cmp.Or(kind.value, heddlev1.CallerKind_CALLER_KIND_USER)
		}
		if ci && !create.Flags().Changed("uses") {
			uses = ciTokenUses
		}
		if ci && !create.Flags().Changed("ttl") {
			ttl = ciTokenTTL
		}
		if kind.value == heddlev1.CallerKind_CALLER_KIND_CONTROLLER {
			// Without a cluster, the token would be of no use yet.
			if _, err := fleet.Nodes(ctx, conn); err != nil {
				return err
			}
		}
		reply, err := access.CreateToken(ctx, conn, &heddlev1.CreateTokenRequest{
			Kind:   kind.value,
			Uses:   uint32(uses),
			Ttl:    durationpb.New(time.Duration(ttl)),
			Labels: labels.values,
			Name:   string(name),
			Ci:     ci,
		})
		if err != nil {
			return err
		}
		if err := sayJSON(a, show.Proto{Message: reply}, func() { a.out.Say("%s", reply.GetText()) }); err != nil {
			return err
		}
		use := words.JoinCommand(kind.value) + " TOKEN"
		if ci {
			use = "HEDDLE_TOKEN=TOKEN heddle run"
		}
		a.err.Say("This %s token is good for %s until %s, at %s.\nUse it with: %s",
			words.KindOf(reply.GetToken()), words.Count(int(uses), "use"),
			when(reply.GetToken().GetExpiresAt().AsTime()), strings.Join(reply.GetAddresses(), ", "), use)
		return nil
	}))
	create.Flags().Var(&kind, "kind", "who may use it (required without --ci)")
	create.Flags().BoolVar(&ci, "ci", false,
		"make a user's token for CI jobs, which approve only where they are named; it lasts 90 days")
	create.Flags().Var(&uses, "uses", "how many may join with it")
	create.Flags().Var(&ttl, "ttl", "how long it can be used to join")
	create.Flags().Var(&labels, "label", "a label that a runner gets; it may then claim no other (repeatable)")
	create.Flags().Var(&name, "name", "the `NAME` of whoever joins with it, which they then cannot choose")
	create.MarkFlagsOneRequired("kind", "ci")
	return parentOf(&cobra.Command{
		Use: "token", Short: "Make, list and revoke join tokens", Example: example,
	}, create, a.tokenList(), a.tokenRevoke())
}

func tokenState(token *heddlev1.Token, now time.Time) string {
	switch {
	case token.GetRevoked():
		return "revoked"
	case token.GetUsesLeft() == 0:
		return "used up"
	case token.GetExpiresAt().AsTime().Before(now):
		return "expired"
	}
	return ""
}

func (a *app) tokenList() *cobra.Command {
	var all bool
	cmd := a.showing(&cobra.Command{
		Use:     "list",
		Short:   "List the tokens that can still be used",
		Example: "  heddle token list\n  heddle token list --all --json",
	}, a.deployed(func(ctx context.Context, conn *caller.Conn, _ []string) error {
		tokens, err := access.Tokens(ctx, conn)
		if err != nil {
			return err
		}
		now := time.Now()
		tokens = slices.DeleteFunc(tokens, func(t *heddlev1.Token) bool { return !all && tokenState(t, now) != "" })
		rows := [][]string{{"ID", "KIND", "USES LEFT", "EXPIRES", "BY", "NAME", "LABELS"}}
		for _, t := range tokens {
			rows = append(rows, []string{
				t.GetId(), words.KindOf(t), cmp.Or(tokenState(t, now), fmt.Sprint(t.GetUsesLeft())),
				when(t.GetExpiresAt().AsTime()),
				t.GetCreatedBy(), cmp.Or(t.GetName(), "-"), words.Pairs(t.GetLabels()),
			})
		}
		return sayJSON(a, map[string][]show.Proto{"tokens": show.Protos(tokens)}, func() {
			a.tableOr(rows, "No token can be used now.")
		})
	}))
	cmd.Flags().BoolVar(&all, "all", false, "also list those that are used up, expired or revoked")
	return cmd
}

func (a *app) tokenRevoke() *cobra.Command {
	return a.showing(&cobra.Command{
		Use: "revoke TOKEN", Short: "Keep anyone else from joining with a token",
		Long: "Keep anyone else from joining with a token, given whole or by its id. Those who\n" +
			"have joined with it stay, until you revoke them.",
		Example: "  heddle token revoke 3f2a9c",
	}, a.deployed(func(ctx context.Context, conn *caller.Conn, args []string) error {
		token, err := access.RevokeToken(ctx, conn, args[0])
		if err != nil {
			return err
		}
		a.err.Say("Revoked the %s token %s.", words.Of(token.GetKind()), token.GetId())
		members, err := access.Members(ctx, conn)
		var joined []string
		for _, member := range members {
			if member.GetToken() == token.GetId() {
				joined = append(joined, member.GetName())
			}
		}
		if joined != nil {
			a.err.Say("These joined with it, and stay until `%s NAME`: %s", a.hint("revoke"), plain.Some(joined))
		}
		return cmp.Or(err, a.printIfJSON(token))
	}))
}
