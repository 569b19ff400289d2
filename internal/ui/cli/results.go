package cli

import (
	"cmp"
	"context"
	"encoding/base64"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/report"
	"github.com/heddle-run/heddle/internal/files/tree"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/ui/cli/show"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/change"
	"github.com/heddle-run/heddle/internal/user/output"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func (a *app) diffCommand() *cobra.Command {
	var options tree.DiffOptions
	cmd := a.showing(&cobra.Command{
		Use: "diff RUN [TASK]", Short: "Show a run's change, or one task's",
		Long: "Show all that a run has landed, or what one task changed, even if it failed\nor is still running. " +
			"In a pipe or a file, the output is a patch for `git apply`,\n" +
			"whose paths start at the top of the repository. With --json, a patch that is not\n" +
			"UTF-8 is in base64, and `encoding` says so.",
		Example: "  heddle diff last\n  heddle diff last limiter --stat",
	}, a.withRun(func(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, args []string) error {
		changes, err := change.Get(ctx, conn, run, args[0])
		options.Brief = !a.json && (a.out.Terminal() || a.out.Color)
		switch {
		case err != nil:
			return err
		case a.json:
			var patch jsonPatch
			if err := change.WriteDiff(ctx, conn, &patch, run, changes, options); err != nil {
				return cmp.Or(patch.refusal, err)
			}
			return show.JSON(a.out, newDiffJSON(changes.Paths(), patch.text.String()))
		case len(changes) == 0:
			a.err.Say("No change.")
			return nil
		case a.out.Terminal() && !a.out.Color:
			lines := &show.Lines{To: a.out}
			return cmp.Or(change.WriteDiff(ctx, conn, lines, run, changes, options), lines.Close())
		}
		options.Color = a.out.Color
		return change.WriteDiff(ctx, conn, a.out, run, changes, options)
	}))
	cmd.Flags().BoolVar(&options.Stat, "stat", false, "a line for each file")
	return cmd
}

// maxJSONPatch bounds the one patch that is held in memory.
const maxJSONPatch = 32 << 20

type jsonPatch struct {
	text    strings.Builder
	refusal error
}

func (p *jsonPatch) Write(data []byte) (int, error) {
	if p.text.Len()+len(data) > maxJSONPatch {
		p.refusal = caller.Invalid("the patch is over the limit of %d MiB for --json; add --stat, "+
			"or leave out --json and send it to a file", maxJSONPatch>>20)
		return 0, p.refusal
	}
	return p.text.Write(data)
}

// diffJSON is what `diff --json` prints.
type diffJSON struct {
	Paths []string `json:"paths"`
	Diff  string   `json:"diff"`
	// Encoding is "base64" for a patch that is not UTF-8, which a JSON string would spoil.
	Encoding string `json:"encoding,omitempty"`
}

func newDiffJSON(paths []string, patch string) diffJSON {
	if utf8.ValidString(patch) {
		return diffJSON{Paths: show.List(paths), Diff: patch}
	}
	return diffJSON{Paths: show.List(paths), Diff: base64.StdEncoding.EncodeToString([]byte(patch)), Encoding: "base64"}
}

func (a *app) applyCommand() *cobra.Command {
	var partial bool
	var branch, workspace word
	cmd := a.showing(&cobra.Command{
		Use: "apply RUN", Short: "Bring a run's change into the working tree, or onto a branch",
		Long: `Bring a run's change into the folder that it was submitted from. If you have since
edited a path that it changes, nothing is applied and the paths are named.
Somebody else's run goes into the clone that you are in.

--branch cannot conflict. It makes a commit for each task on top of the commit
that was checked out at submission, and leaves your files and index alone.

It names what --partial leaves out, and the gates that never ran.`,
		Example: "  heddle apply last\n  heddle apply last --branch rate-limit\n  heddle apply last --partial",
	}, a.withRun(func(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, _ []string) error {
		applied, err := a.apply(ctx, conn, run, change.Destination{
			Workspace: string(workspace), Branch: string(branch), Partial: partial,
		})
		if err != nil || !a.json {
			return err
		}
		applied.Paths = show.List(applied.Paths)
		applied.LeftOut = show.List(applied.LeftOut)
		applied.GatesNeverRan = show.List(applied.GatesNeverRan)
		return show.JSON(a.out, applied)
	}))
	cmd.Flags().BoolVar(&partial, "partial", false,
		"of a run that did not succeed, take what no failed gate speaks against")
	cmd.Flags().Var(&branch, "branch", "put the change on a new branch `NAME`")
	cmd.Flags().Var(&workspace, "workspace", "the `DIR` to apply to (default: the run's own)")
	return cmd
}

func (a *app) checkoutCommand() *cobra.Command {
	var attempt count
	cmd := a.command(&cobra.Command{
		Use: "checkout RUN TASK DIR", Short: "Write the tree as a task left it, failed or not",
		Long:    "Write the tree that a task started from, with its change, into a new or empty folder.",
		Example: "  heddle checkout last test ../failed-test",
	}, a.withRun(func(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, args []string) error {
		files, err := change.Checkout(ctx, conn, run, args[0], uint32(attempt), args[1])
		if err == nil {
			a.err.Say("Wrote %s to %s.", words.Count(files, "file"), manifest.Quote(args[1]))
		}
		return err
	}))
	cmd.Flags().Var(&attempt, "attempt", "this attempt, counted from 1 (default: the latest)")
	return cmd
}

// latestAttempts returns the latest attempt of each chosen task that has one.
func latestAttempts(
	ctx context.Context, conn *caller.Conn, run *heddlev1.Run, id string,
) (attempts []output.Attempt, err error) {
	tasks, err := runs.TasksNamed(ctx, conn, run.GetId(), id)
	for _, task := range tasks {
		if attempt := report.LastAttempt(task); attempt != nil {
			attempts = append(attempts, output.Attempt{Attempt: attempt, Run: run.GetId(), Task: task})
		}
	}
	return attempts, err
}

func (a *app) artifactsCommand() *cobra.Command {
	var dir word
	cmd := a.showing(&cobra.Command{
		Use: "artifacts RUN [TASK]", Short: "List or fetch the files that tasks declared",
		Long: "List the files that tasks declared in `artifacts`, or fetch them with -o.\n" +
			"Of several tasks, each one's files go in a folder of its name.",
		Example: "  heddle artifacts last\n  heddle artifacts last test -o out",
	}, a.withRun(func(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, args []string) error {
		attempts, err := latestAttempts(ctx, conn, run, args[0])
		if err != nil {
			return err
		}
		var receipts []*heddlev1.ArtifactReceipt
		rows := [][]string{{"TASK", "PATH", "SIZE", "SHA256"}}
		for _, attempt := range attempts {
			files := attempt.Files()
			into := string(dir)
			if args[0] != attempt.Task.GetId() {
				into = filepath.Join(into, attempt.Task.GetId())
			}
			if dir != "" && len(files) > 0 {
				if err := output.SaveFiles(ctx, conn, attempt, into); err != nil {
					return err
				}
			}
			receipts = append(receipts, files...)
			for _, r := range files {
				rows = append(rows, []string{
					attempt.Task.GetId(), manifest.Quote(string(r.GetPath())), humanize.IBytes(uint64(r.GetSize())),
					r.GetSha256(),
				})
			}
		}
		return sayJSON(a, map[string][]show.Proto{"artifacts": show.Protos(receipts)}, func() {
			switch {
			case len(receipts) == 0:
				a.err.Say("No artifacts. A task declares them in its `artifacts` key.")
			case dir == "":
				a.out.Table(rows)
			default:
				a.err.Say("Saved %s in %s.", words.Count(len(receipts), "file"), manifest.Quote(string(dir)))
			}
		})
	}))
	cmd.Flags().VarP(&dir, "output", "o", "the `DIR` to save them in")
	return cmd
}

func (a *app) answerCommand() *cobra.Command {
	return a.showing(&cobra.Command{
		Use: "answer RUN [TASK]", Short: "Print an agent's final answer",
		Long:    "Print an agent's final answer. Without TASK, print that of every agent.",
		Example: "  heddle answer last review",
	}, a.withRun(func(ctx context.Context, conn *caller.Conn, run *heddlev1.Run, args []string) error {
		attempts, err := latestAttempts(ctx, conn, run, args[0])
		if err != nil {
			return err
		}
		type answer struct {
			Task    string `json:"task"`
			Attempt uint32 `json:"attempt"`
			Text    string `json:"text"`
		}
		var answers []answer
		for _, attempt := range attempts {
			if receipt := runs.FindReceipt(attempt.Attempt, heddlev1.OutputKind_OUTPUT_KIND_ANSWER); receipt != nil {
				var text strings.Builder
				if err := output.ReadReceipt(ctx, conn, &text, attempt, receipt); err != nil {
					return err
				}
				answers = append(answers, answer{attempt.Task.GetId(), attempt.GetNumber(), text.String()})
			}
		}
		if len(answers) == 0 {
			return caller.Invalid("there is no answer: only an agent task that has ended has one; see `heddle logs %s`",
				strings.TrimSpace(run.GetId()+" "+args[0]))
		}
		return sayJSON(a, map[string][]answer{"answers": answers}, func() {
			for _, answer := range answers {
				if len(answers) > 1 {
					a.out.Say("== %s ==", answer.Task)
				}
				a.out.Say("%s", strings.TrimSuffix(answer.Text, "\n"))
			}
		})
	}))
}
