package cli

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/storage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// defaultRetention is how long a controller keeps a finished run unless it is told otherwise.
const defaultRetention = 90 * day

// laptopRetention is that of the controller that starts on demand. A setting
// that cannot be read must not remove anything.
func laptopRetention() (time.Duration, error) {
	retention := age(defaultRetention)
	if text := os.Getenv("HEDDLE_RETENTION"); text != "" {
		if err := retention.Set(text); err != nil {
			return 0, caller.Invalid("HEDDLE_RETENTION %w", err)
		}
	}
	return time.Duration(retention), nil
}

func (a *app) gcCommand() *cobra.Command {
	var (
		cmd       *cobra.Command
		request   heddlev1.CollectGarbageRequest
		olderThan age
		keep      uint32
	)
	cmd = a.showing(&cobra.Command{
		Use: "gc", Short: "Remove old runs, and free their room",
		Long: `Remove finished runs with their logs and results, and then every blob that nothing
needs. With neither --older-than nor --keep, the controller's retention says which.
A run that a remaining retry builds on stays. It needs an admin.`,
		Example: "  heddle gc --older-than 30d --dry-run\n  heddle gc --older-than 7d --keep 100",
	}, a.connected(mayStart, func(ctx context.Context, conn *caller.Conn, _ []string) error {
		if cmd.Flags().Changed("older-than") {
			request.OlderThan = durationpb.New(time.Duration(olderThan))
		}
		if cmd.Flags().Changed("keep") {
			request.Keep = &keep
		}
		result, err := storage.CollectGarbage(ctx, conn, &request)
		if err != nil {
			return err
		}
		return sayJSON(a, show.Proto{Message: result}, func() { a.sayCollected(result, request.GetDryRun()) })
	}))
	cmd.Flags().Var(&olderThan, "older-than", "remove only runs that finished longer ago, such as 12h or 30d")
	cmd.Flags().Uint32Var(&keep, "keep", 0, "keep the `N` newest finished runs, however old")
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "only say what would go")
	return cmd
}

func (a *app) sayCollected(result *heddlev1.CollectGarbageResponse, dryRun bool) {
	verb := "Removed"
	if dryRun {
		verb = "Would remove"
	}
	parts := []string{words.Count(result.GetRuns(), "run")}
	if n := result.GetMembers(); n > 0 {
		parts = append(parts, words.Count(n, "long-expired member"))
	}
	if n := result.GetLiveLogs(); n > 0 {
		parts = append(parts, words.Count(n, "live log"))
	}
	a.out.Say("%s %s and %s, freeing %s.", verb, strings.Join(parts, ", "), words.Count(result.GetBlobs(), "blob"),
		humanize.IBytes(uint64(result.GetFreedBytes())))
	if n := result.GetNeededRuns(); n > 0 {
		a.out.Say("Kept %s that a retry or a quarantined claim refers to.", words.Count(n, "run"))
	}
	if why := result.GetBlobsPostponed(); why != "" {
		a.out.Say("Blobs stay for now: %s.", why)
	}
}
