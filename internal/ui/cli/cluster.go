package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/controlplane"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/fleet"
	"github.com/heddle-run/heddle/internal/user/home"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func (a *app) clusterCommand() *cobra.Command {
	cmd := a.showing(&cobra.Command{
		Use: "cluster", Short: "Show the controllers of a cluster, their leader and their lag",
		Long: "Show the controllers of a cluster. Lag is how many changes one has yet to store.\n" +
			"Any node answers, with or without a leader.",
		Example: "  heddle cluster\n  heddle cluster remove ctl-2",
	}, a.deployed(func(ctx context.Context, conn *caller.Conn, _ []string) error {
		nodes, err := fleet.Nodes(ctx, conn)
		if err != nil {
			return err
		}
		rows := [][]string{{"NODE", "ADDRESS", "ROLE", "LAG", "RELEASE", "NOTE"}}
		for _, node := range nodes {
			role := "follower"
			lag := fmt.Sprint(node.GetLag())
			switch {
			case !node.GetOnline():
				role = "unreachable"
				lag = "-"
			case node.GetLeader():
				role = "leader"
			case !node.GetVoter():
				role = "joining"
			}
			rows = append(rows, []string{
				node.GetName(), strings.Join(node.GetAddresses(), ","), role, lag, cmp.Or(node.GetVersion(), "-"),
				node.GetProblem(),
			})
		}
		if !slices.ContainsFunc(nodes, (*heddlev1.Node).GetLeader) {
			a.err.Say("There is no leader. Start the nodes that are down; if they are lost for good, see `%s`.",
				a.hint("cluster", "recover", "--help"))
		}
		return sayJSON(a, map[string][]show.Proto{"members": show.Protos(nodes)}, func() { a.out.Table(rows) })
	}))
	cmd.AddCommand(a.command(&cobra.Command{
		Use: "remove NAME", Short: "Take a controller out of the cluster", Example: "  heddle cluster remove ctl-2",
	}, a.deployed(func(ctx context.Context, conn *caller.Conn, args []string) error {
		err := fleet.RemoveNode(ctx, conn, args[0])
		if err == nil {
			a.err.Say("Removed %s. Stop it, and delete its controller folder, which holds the cluster's key.", args[0])
		}
		return err
	})), a.clusterRecover())
	return cmd
}

func (a *app) clusterRecover() *cobra.Command {
	var lost bool
	cmd := a.command(&cobra.Command{
		Use: "recover", Short: "Make this stopped node a cluster of one, when the majority is lost for good",
		Long: `Make the stopped node in HEDDLE_HOME a cluster of one. Use it only when a majority
is lost for good, on the survivor with the highest revision in "cluster --json".
What had not reached this node is lost. Every other node must stay off until its
folder has been emptied, or there would be two clusters with one blob store.`,
		Example: "  heddle cluster recover --others-are-gone",
	}, withHome(func(ctx context.Context, homeDir home.Dir, _ []string) error {
		if !lost {
			return caller.Invalid("this is safe only if the other nodes never run again as they are; " +
				"if so, add --others-are-gone")
		}
		name, err := controlplane.RecoverCluster(ctx, homeDir.ControllerDir())
		if err == nil {
			a.err.Say("%s is now a cluster of one. Start it as before, and join new nodes with `%s`.",
				name, a.hint("token", "create", "--kind", "controller"))
		}
		return err
	}))
	cmd.Flags().BoolVar(&lost, "others-are-gone", false,
		"confirm that no other node will run again with its present folder")
	return cmd
}
