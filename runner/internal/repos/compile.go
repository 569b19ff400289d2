package repos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/mirror"
)

// compiler makes a run's plan from the default branch, whatever ref the run is on. So only
// those who may change that branch decide what a trigger does.
type compiler struct {
	mirror *mirror.Mirror
	fetch  *heddlev1.Fetch
	from   mirror.Target
	// file names the plan, from the top of the repository.
	file string
	text []byte
}

func newCompiler(ctx context.Context, m *mirror.Mirror, fetch *heddlev1.Fetch) (_ *compiler, err error) {
	source := fetch.GetSource()
	c := &compiler{mirror: m, fetch: fetch, file: cmp.Or(source.GetPath(), "plan"), text: []byte(source.GetText())}
	if c.from, err = m.Resolve(ctx, ""); err != nil || len(c.text) > 0 {
		return c, err
	}
	c.text, err = c.read(ctx, "plan", c.file)
	return c, err
}

func (c *compiler) read(ctx context.Context, what, file string) ([]byte, error) {
	data, err := c.mirror.ReadFile(ctx, c.from.Commit, file)
	where := fmt.Sprintf("%s, the default branch of %s", c.from.Branch, repo.Key(c.fetch.GetRepo()))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, refuse("there is no %s file %s on %s; push it there", what, manifest.Quote(file), where)
	} else if errors.Is(err, mirror.ErrNoFile) {
		return nil, refuse("cannot read the %s %s on %s: %v", what, manifest.Quote(file), where, err)
	}
	return data, err
}

// compile follows the workspace's links with readlink, which may be nil.
func (c *compiler) compile(ctx context.Context, readlink scope.Readlink) (*heddlev1.Plan, error) {
	source, folder := c.fetch.GetSource(), path.Dir(c.file)
	compiled, err := plan.Parse(c.file, c.text, plan.Options{
		Repo:      c.fetch.GetRepo(),
		Ref:       c.fetch.GetRef(),
		Folder:    folder,
		RepoLinks: func(string) scope.Readlink { return readlink },
		Vars:      source.GetVars(),
		Issue:     source.GetIssue(),
		IssueText: source.GetIssueText(),
		Tools:     adapter.Dialects(),
		ReadProfile: func(file string, _ bool) (string, []byte, error) {
			if !path.IsAbs(file) {
				file = path.Join(folder, file)
			}
			data, err := c.read(ctx, "profile", file)
			return file, data, err
		},
	})
	if err != nil {
		return nil, refuse("%v", err)
	}
	if inPlace := plan.InPlace(compiled); len(inPlace) > 0 {
		return nil, refuse("%s: task %s has a role with no tool, which only a harness in a folder of yours can do; "+
			"give the role a tool", c.file, inPlace[0].GetId())
	}
	isAgent := func(task *heddlev1.TaskSpec) bool { return task.GetPrompt() != "" }
	if source.GetNeedsBudget() && compiled.GetBudget() == nil && slices.ContainsFunc(compiled.GetTasks(), isAgent) {
		return nil, refuse("%s has agents and no budget, which a plan that starts by itself needs; "+
			"add one, such as `budget: {usd: 5}`", c.file)
	}
	return compiled, nil
}
