package cli

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/starter"
	"github.com/heddle-run/heddle/internal/user/submit"
)

func (a *app) initCommand() *cobra.Command {
	return a.command(&cobra.Command{
		Use: "init [PLAN]", Short: "Write a starter plan",
		Long: `Write a starter plan (default: heddle.yaml) that runs with no key and no agent
tool. For a Go, Node, Python or Rust project it has that project's setup, caches,
lock files and tests. A file that exists is never overwritten.`,
		Example: "  heddle init && heddle run",
	}, func(_ context.Context, args []string) error {
		name := cmp.Or(args[0], submit.DefaultPlan)
		next := a.hint("run")
		if name != submit.DefaultPlan {
			next = a.hint("run", name)
		}
		if strings.EqualFold(filepath.Ext(name), ".json") {
			return caller.Invalid("the starter plan is YAML, with comments; give it a name that ends in .yaml")
		}
		plan, err := starter.For(filepath.Dir(name))
		if err != nil {
			return err
		}
		file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if errors.Is(err, fs.ErrExist) {
			return caller.Invalid("%s already exists, and was left as it is; run it with `%s`, or name another file",
				name, next)
		}
		if err != nil {
			return caller.Invalid("cannot write the plan: %w", err)
		}
		_, err = file.Write(plan.Text)
		if err = cmp.Or(err, file.Close()); err != nil {
			return errors.Join(disk.Explain(err, name), os.Remove(name))
		}
		var project string
		if plan.Languages != nil {
			project = " for this " + strings.Join(plan.Languages, " and ") + " project"
		}
		a.err.Say("Wrote %s%s.\nNext:\n  %s", name, project, next)
		return nil
	})
}
