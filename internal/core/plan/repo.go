package plan

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has the task that a run on a repository begins with.

const (
	// FetchID and DeliveryID name the tasks that Heddle adds for a repository.
	FetchID    = "repo.fetch"
	DeliveryID = "repo.deliver"

	// With these retries, a server that is away for two minutes fails no run.
	repoRetries = 7
	repoTimeout = time.Hour
)

// repoTask is what the fetching and the delivering task have in common.
func repoTask(id string) *heddlev1.TaskSpec {
	return &heddlev1.TaskSpec{
		Id:           id,
		Timeout:      durationpb.New(repoTimeout),
		QueueTimeout: durationpb.New(defaultQueueTimeout),
		MaxRetries:   new(uint32(repoRetries)),
	}
}

func fetchTask(fetch *heddlev1.Fetch) *heddlev1.TaskSpec {
	task := repoTask(FetchID)
	task.Work = &heddlev1.TaskSpec_Fetch{Fetch: fetch}
	return task
}

// FetchOf returns the work of a plan's fetching task, or nil if it has none.
func FetchOf(p *heddlev1.Plan) *heddlev1.Fetch {
	if len(p.GetTasks()) == 0 {
		return nil
	}
	return p.GetTasks()[0].GetFetch()
}

// Place names a workspace for a reader: by its repository, or else its path.
func Place(w *heddlev1.Workspace) string { return cmp.Or(w.GetRepo(), w.GetPath()) }

// RepoOf returns the repository that a task needs a grant for, if any.
func RepoOf(task *heddlev1.TaskSpec) string {
	return cmp.Or(task.GetFetch().GetRepo(), task.GetDeliver().GetRepo())
}

// Uncompiled returns the plan that a run has until its fetching task has compiled the real one.
func Uncompiled(fetch *heddlev1.Fetch) *heddlev1.Plan {
	return &heddlev1.Plan{
		Name:      stem(cmp.Or(fetch.GetSource().GetPath(), "plan")),
		Workspace: &heddlev1.Workspace{Mode: heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT, Repo: fetch.GetRepo()},
		Tasks:     []*heddlev1.TaskSpec{fetchTask(fetch)},
	}
}

// OnRepository returns a plan that was made for somebody's clone as one for the repository
// that it delivers to. folder is where its workspace lies there.
func OnRepository(p *heddlev1.Plan, folder string) *heddlev1.Plan {
	p = proto.CloneOf(p)
	p.Workspace.Repo = p.GetDeliver().GetRepo()
	p.Workspace.Path = ""
	p.Workspace.Ref = ""
	p.Workspace.Include = nil
	addFetch(p, &heddlev1.Fetch{Repo: p.GetDeliver().GetRepo(), Ref: p.GetDeliver().GetBase(), Folder: folder})
	return p
}

func addFetch(p *heddlev1.Plan, fetch *heddlev1.Fetch) {
	p.Tasks = slices.Insert(p.Tasks, 0, fetchTask(fetch))
}

// readRepo reads the keys of a workspace that is a repository, and returns the reader of its links.
func (c *compiler) readRepo(r *reader, w *heddlev1.Workspace) scope.Readlink {
	c.fetch = &heddlev1.Fetch{Repo: w.GetRepo(), Ref: w.GetRef()}
	if declared := w.GetPath(); declared != "" {
		// A plan that names its repository may be kept anywhere.
		c.fetch.Folder = path.Clean(declared)
		if c.workspace.own("repo") == nil {
			c.fetch.Folder = path.Join(c.opts.Folder, declared)
		}
		if path.IsAbs(declared) || c.fetch.GetFolder() == ".." || strings.HasPrefix(c.fetch.GetFolder(), "../") {
			r.fault(r.lineOf("path", ""), "path", errors.New("must lie inside the repository"))
			c.fetch.Folder = ""
		} else if c.fetch.GetFolder() == "." {
			c.fetch.Folder = ""
		}
	}
	if w.GetRef() != "" {
		if err := repo.CheckRef(w.GetRef()); err != nil {
			r.fault(r.lineOf("ref", ""), "ref", sentence{err})
		}
	}
	w.Path = ""
	w.Ref = ""
	if c.opts.RepoLinks == nil {
		return nil
	}
	return c.opts.RepoLinks(c.fetch.GetFolder())
}

// checkRepo holds the workspace's rules for a repository.
func (c *checker) checkRepo(w *heddlev1.Workspace) {
	if w.GetMode() != heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT {
		for key, value := range map[string]string{"repo": w.GetRepo(), "ref": w.GetRef()} {
			if value != "" {
				c.rule(noTask, key, errors.New("is only for a snapshot workspace: remove it, or the mode"))
			}
		}
	}
	c.rule(noTask, "ref", checkText(w.GetRef(), maxNameBytes))
	if w.GetRepo() == "" {
		return
	}
	if _, err := repo.Parse(w.GetRepo()); err != nil {
		c.rule(noTask, "repo", sentence{err})
	}
	if len(w.GetInclude()) > 0 {
		c.rule(noTask, "include", errors.New("is for a folder of yours, since a fetched repository has no ignored files: "+
			"make them in setup, or use secrets"))
	}
}

// checkFetch holds a compiled plan to having the fetching task that its workspace calls for.
func (c *checker) checkFetch(p *heddlev1.Plan) {
	fetch := FetchOf(p)
	if fetch.GetRepo() != p.GetWorkspace().GetRepo() {
		c.rule(noTask, "repo", errors.New("must be the repository that the first task fetches"))
		return
	}
	if fetch == nil {
		return
	}
	if !proto.Equal(p.GetTasks()[0], fetchTask(fetch)) {
		c.rule(0, "", sentencef("a fetching task has no keys of its own"))
	}
	if fetch.GetRef() != "" {
		c.rule(noTask, "ref", asSentence(repo.CheckRef(fetch.GetRef())))
	}
	if fetch.GetFolder() != "" {
		c.rule(noTask, "path", asSentence(manifest.CheckPath(fetch.GetFolder())))
	}
	if source := fetch.GetSource(); source != nil {
		c.rule(noTask, "", asSentence(checkSource(source, p)))
	}
}

func checkSource(source *heddlev1.PlanSource, p *heddlev1.Plan) error {
	switch {
	case len(p.GetTasks()) > 1:
		return errors.New("a plan that has yet to be compiled has no other task")
	case source.GetPath() == "" && strings.TrimSpace(source.GetText()) == "":
		return errors.New("give the plan's text, or the path of its file in the repository")
	case proto.Size(source) > maxTextBytes:
		return fmt.Errorf("the plan's text and vars have more than the limit of %d MiB; "+
			"put the plan in the repository, and give its path", maxTextBytes>>20)
	case source.GetPath() == "":
		return nil
	}
	if err := manifest.CheckPath(source.GetPath()); err != nil {
		return fmt.Errorf("the plan's path must lead from the top of the repository to a file in it: %w", err)
	}
	return nil
}

func asSentence(err error) error {
	if err == nil {
		return nil
	}
	return sentence{err}
}
