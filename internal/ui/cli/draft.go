package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/agent/builtin"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/draft"
	"github.com/heddle-run/heddle/internal/user/producer"
	"github.com/heddle-run/heddle/internal/user/submit"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// toStdout is the file name that stands for the standard output.
const toStdout = "-"

type draftFlags struct {
	output, model, workspace word
	force                    bool
}

func (a *app) draftCommand() *cobra.Command {
	flags := draftFlags{output: submit.DefaultPlan}
	cmd := a.command(&cobra.Command{
		Use: "draft OBJECTIVE", Short: "Have a model write a plan for an objective",
		Long: `Have a producer read the repository and break an objective into a plan. It is
called from this machine, sees no ignored file, and changes nothing. A plan that
fails preflight goes back to it. Read the plan before you run it: its commands
are a model's.`,
		Example: `  heddle draft "Add per-user rate limiting to the HTTP API"
  heddle draft "Move the tests to table form" -o tests.yaml --model sonnet`,
	}, a.located(mayStart, func(ctx context.Context, conn *caller.Conn, args []string) error {
		if strings.TrimSpace(args[0]) == "" {
			return caller.Invalid("OBJECTIVE is empty; say what the plan should achieve")
		}
		if err := flags.checkOutput(); err != nil {
			return err
		}
		d, err := a.draft(ctx, conn, args[0], flags)
		if refused, ok := errors.AsType[*draft.RefusedError](err); ok {
			a.err.Say("The last answer was:\n%s", refused.Answer)
		}
		if err != nil {
			return err
		}
		return a.saveDraft(d, flags)
	}))
	cmd.Flags().VarP(&flags.output, "output", "o", "the `FILE` to write, or - for the standard output")
	cmd.Flags().Var(&flags.model, "model", "the producer that drafts, by its name or its `MODEL` (default: the strongest)")
	cmd.Flags().Var(&flags.workspace, "workspace", "the `DIR` to plan for (default: the enclosing repository)")
	cmd.Flags().BoolVar(&flags.force, "force", false, "replace FILE if it exists")
	return cmd
}

// checkOutput refuses now what would fail once the model has been paid.
func (f draftFlags) checkOutput() error {
	name := string(f.output)
	info, err := os.Stat(name)
	switch folder, _ := os.Stat(filepath.Dir(name)); {
	case name == toStdout:
	case strings.EqualFold(filepath.Ext(name), ".json"):
		return caller.Invalid("a drafted plan is YAML; give it a name that ends in .yaml")
	case folder == nil || !folder.IsDir():
		return caller.Invalid("there is no folder %s to write the plan in", filepath.Dir(name))
	case err == nil && info.IsDir():
		return caller.Invalid("%s is a folder; name a file with -o", name)
	case err == nil && info.Size() > 0 && !f.force:
		return caller.Invalid("%s already exists, and was left as it is; name another file with -o, "+
			"or replace it with --force", name)
	}
	return nil
}

func (a *app) draft(ctx context.Context, conn *caller.Conn, objective string, flags draftFlags) (*draft.Draft, error) {
	if err := conn.Connect(ctx); err != nil {
		return nil, err
	}
	drafters, err := producer.Usable(ctx, conn, string(flags.model))
	if err != nil {
		return nil, err
	}
	producers, err := producer.List(ctx, conn)
	if err != nil {
		return nil, err
	}
	survey, err := submit.TakeSurvey(ctx, conn, string(flags.workspace), string(flags.output))
	if err != nil {
		return nil, err
	}
	talk := a.converseWith(drafters, func(config *builtin.Config) {
		config.Dir = survey.Root
		config.ReadOnly = true
		config.Visible = func(path string) bool {
			_, listed := slices.BinarySearch(survey.Files, path)
			return listed
		}
	})
	defer talk.close()

	a.err.Say("Drafting with %s, from %s in %s.", talk.partner(), words.Count(len(survey.Files), "file"), survey.Root)
	return draft.Write(ctx, draft.Brief{
		Objective: objective, Files: survey.Files, Workspace: survey.Declared, Producers: producers, Ask: talk.ask,
		Preflight: func(file []byte) (*heddlev1.Plan, error) {
			return submit.Compile(submit.Source{File: "plan", Data: file, Workspace: survey.Root}, conn.Laptop())
		},
		SentBack: func(problems []string) {
			a.err.Say("The plan goes back to the model:\n  %s", strings.Join(problems, "\n  "))
		},
	})
}

func (a *app) saveDraft(d *draft.Draft, flags draftFlags) error {
	for _, weakness := range d.Weaknesses {
		a.err.Say("warning: %s", weakness)
	}
	name := string(flags.output)
	if name == toStdout {
		_, err := a.out.Write(d.File)
		return err
	}
	// Again, since a model takes minutes.
	if err := flags.checkOutput(); err != nil {
		a.out.Say("%s", d.File)
		return err
	}
	if err := os.WriteFile(name, d.File, 0o666); err != nil {
		a.out.Say("%s", d.File)
		return disk.Explain(err, name)
	}
	a.err.Say("Wrote %s, with %s:", name, words.Count(len(d.Plan.GetTasks()), "task"))
	rows := [][]string{{"TASK", "WRITES", "COMMAND"}}
	for _, task := range d.Plan.GetTasks() {
		writes := cmp.Or(strings.Join(task.GetWrites(), " "), "-")
		if task.GetGate() {
			writes = "(gate)"
		}
		rows = append(rows, []string{
			task.GetId(), writes, cmp.Or(strings.TrimSpace(task.GetRun()+" "+task.GetVerify()), "-"),
		})
	}
	a.err.Table(rows)
	next := a.hint("run", name)
	if name == submit.DefaultPlan {
		next = a.hint("run")
	}
	a.err.Say("Read it, and then:\n  %s", next)
	return nil
}
