package cli

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/heddle-run/heddle/controlplane"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/home"
	"github.com/heddle-run/heddle/internal/user/storage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func (a *app) backupCommand() *cobra.Command {
	var force bool
	cmd := a.showing(&cobra.Command{
		Use: "backup FILE", Short: "Save all that the controller keeps, while it runs",
		Long: `Save the database, the blobs, the live logs and the certificate authority in one
archive, while the controller runs. "-" is stdout. It needs an admin.

Whoever can read the archive can pose as the controller or as any member.`,
		Example: "  heddle backup heddle.tar\n  heddle backup - | gzip > heddle.tar.gz",
	}, a.located(mayStart, func(ctx context.Context, conn *caller.Conn, args []string) error {
		var summary *heddlev1.BackupSummary
		write := func(to io.Writer) (err error) {
			if !conn.HasState() {
				return caller.Invalid("%s has nothing to back up; set HEDDLE_HOME to the controller's, "+
					"or log in as an admin", conn)
			}
			if err = conn.Connect(ctx); err == nil {
				summary, err = storage.Backup(ctx, conn, to)
			}
			return err
		}
		var err error
		switch {
		case args[0] != "-":
			err = writeWhole(args[0], force, write)
		case a.json || term.IsTerminal(int(os.Stdout.Fd())):
			err = caller.Invalid("an archive on stdout needs a pipe or a file, and no --json")
		default:
			err = write(os.Stdout)
		}
		if err != nil {
			return err
		}
		return sayJSON(a, show.Proto{Message: summary}, func() { a.sayContents("Saved", summary) })
	}))
	cmd.Flags().BoolVar(&force, "force", false, "replace FILE if it exists")
	return cmd
}

// writeWhole gives a file its name only once it is complete and flushed.
func writeWhole(name string, replace bool, write func(io.Writer) error) error {
	exists := caller.Invalid("%s exists; choose another name, or add --force", name)
	if info, err := os.Lstat(name); err == nil && !info.Mode().IsRegular() || name == "" {
		return caller.Invalid("%q is not a plain file; name one, or write to stdout with -", name)
	} else if err == nil && !replace {
		return exists
	}
	draft, err := os.CreateTemp(filepath.Dir(name), ".heddle-backup-")
	if err != nil {
		return caller.Invalid("cannot write %s: %w", name, errors.Unwrap(err))
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(write(draft), draft.Sync(), draft.Close()); err != nil {
		return disk.Explain(err, name)
	}
	if !replace {
		// Unlike a rename, a link cannot replace a file that has come meanwhile.
		if err = os.Link(draft.Name(), name); errors.Is(err, fs.ErrExist) {
			return exists
		}
	}
	if replace || err != nil { // Some disks have no links.
		err = os.Rename(draft.Name(), name)
	}
	if err != nil {
		return err
	}
	return disk.SyncDir(filepath.Dir(name))
}

func (a *app) sayContents(verb string, summary *heddlev1.BackupSummary) {
	a.err.Say("%s %s, %s and %s, as of %s.",
		verb, words.Count(summary.GetRuns(), "run"), words.Count(summary.GetMembers(), "member"),
		words.Count(summary.GetBlobs(), "blob"), when(summary.GetTakenAt().AsTime()))
	if lost := summary.GetLostBlobs(); lost > 0 {
		a.err.Say("The archive lacks %s that the controller had lost; its log names them.", words.Count(lost, "blob"))
	}
}

func (a *app) restoreCommand() *cobra.Command {
	var config controlplane.Config
	cmd := a.showing(&cobra.Command{
		Use: "restore FILE", Short: "Make a controller's state from a backup",
		Long: `Make a controller's state from a backup, in a HEDDLE_HOME that has none. "-" is
stdin. Start the controller afterwards, at its old address.

Runs that were unfinished in the backup fail, and "heddle retry" continues them.`,
		Example: "  heddle restore heddle.tar\n  gunzip < heddle.tar.gz | heddle restore -",
	}, func(ctx context.Context, args []string) error {
		from := os.Stdin
		if args[0] != "-" {
			var err error
			if from, err = os.Open(args[0]); err != nil {
				return caller.Invalid("%w", err)
			}
			defer from.Close()
		} else if term.IsTerminal(int(from.Fd())) {
			return caller.Invalid("stdin is a terminal; name the archive, or pipe it in")
		}
		summary, err := restore(ctx, config, bufio.NewReaderSize(from, 1<<20))
		if errors.Is(err, controlplane.ErrArchive) {
			return caller.Invalid("%w; nothing was restored", err)
		} else if err != nil {
			return err
		}
		return sayJSON(a, show.Proto{Message: summary}, func() { a.sayRestored(summary) })
	})
	cmd.Flags().Var((*word)(&config.Blobs), "blobs", "put files and logs at this unused `URL`, s3://BUCKET/PREFIX")
	return cmd
}

// restore leaves no home behind that it made in vain.
func restore(ctx context.Context, config controlplane.Config, from io.Reader) (*heddlev1.BackupSummary, error) {
	homeDir, err := home.Find("")
	if err != nil {
		return nil, caller.Invalid("%w", err)
	}
	_, absent := os.Lstat(string(homeDir))
	if err := homeDir.Make(string(homeDir)); err != nil {
		return nil, caller.Invalid("%w", err)
	}
	config.Dir = homeDir.ControllerDir()
	summary, err := controlplane.Restore(ctx, config, from)
	if entries, _ := os.ReadDir(string(homeDir)); err != nil && absent != nil && len(entries) == 1 {
		_ = os.Remove(filepath.Join(string(homeDir), ".gitignore"))
		_ = os.Remove(string(homeDir))
	}
	return summary, err
}

func (a *app) sayRestored(summary *heddlev1.BackupSummary) {
	a.sayContents("Restored", summary)
	if unfinished := summary.GetUnfinishedRuns(); unfinished > 0 {
		a.err.Say("Failed %s. `%s` continues one, and `%s` lists the real paths that are quarantined.",
			words.Count(unfinished, "unfinished run"), a.hint("retry", "RUN"), a.hint("claims"))
	}
	if voided := summary.GetVoidedTokens(); voided > 0 {
		a.err.Say("Voided %s that could still be used. `%s` makes new ones, also for CI.",
			words.Count(voided, "token"), a.hint("token", "create"))
	}
	if summary.GetMembers() > 0 {
		a.tableOr(memberRows(summary.GetRestoredMembers()), "")
		a.err.Say("Start `%s` at its old address, and these members reconnect.\n"+
			"Any that was revoked since the backup is back: shut it out again with `%s`.\n"+
			"Whoever joined since needs a new token.", a.hint("controller"), a.hint("revoke", "NAME"))
	}
}
