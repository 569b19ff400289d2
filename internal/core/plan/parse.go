package plan

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/heddle-run/heddle/internal/core/plan/internal/script"
	"github.com/heddle-run/heddle/internal/core/profile"
	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/core/routing"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/text/yamlfile"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Parse compiles a plan file, YAML or JSON. file names it in faults, and gives
// the plan its default name. The error is Faults, with every fault at once.
func Parse(file string, data []byte, opts Options) (*heddlev1.Plan, error) {
	c := &compiler{
		opts:     opts,
		report:   &textfile.Report{File: file},
		warnings: &textfile.Report{File: file},
		plan:     &heddlev1.Plan{},
		scripts:  map[*yamlfile.Node]*script.Script{},
		groups:   map[string][]string{},
		stated:   map[int]routing.Stated{},
		examined: map[use]bool{},
		inners:   map[*yamlfile.Node]*section{},
	}
	if root := yamlfile.Read(data, c.report); root != nil {
		c.compile(root)
	}
	faults := c.report.Faults()
	if c.profileReport != nil && c.profileReport != c.report {
		faults = append(c.profileReport.Faults(), faults...)
	}
	if len(faults) > 0 {
		return nil, faults
	}
	c.listWarnings()
	if c.fetch != nil {
		addFetch(c.plan, c.fetch)
	}
	return c.plan, nil
}

func (c *compiler) listWarnings() {
	for i, warning := range append(c.warnings.Faults(), c.profileWarnings...) {
		if i == maxWarnings-1 {
			c.plan.Warnings = append(c.plan.Warnings, "there are more warnings, which are not listed")
			break
		}
		c.plan.Warnings = append(c.plan.Warnings, strings.ToValidUTF8(warning.Error(), "\uFFFD"))
	}
}

// compiler turns what was written into a Plan. It reports what only the file
// can show, and leaves every other rule to the checker.
type compiler struct {
	opts             Options
	report, warnings *textfile.Report
	plan             *heddlev1.Plan

	top, workspace, deliver *section
	fetch                   *heddlev1.Fetch     // nil unless the workspace is a repository
	origins                 []*section          // for each compiled task
	groups                  map[string][]string // the tasks of each for_each

	vars      map[string]value
	lists     map[string][]string // the vars that are lists
	usesIssue bool
	varNames  suggester
	scripts   map[*yamlfile.Node]*script.Script
	inners    map[*yamlfile.Node]*section // the maps of sandbox and services
	paths     *resolver
	examined  map[use]bool // for slips

	mode    heddlev1.RoutingMode
	profile *profile.Profile // nil if it could not be read
	// profileReport is report itself, unless the profile has a file of its own.
	profileReport   *textfile.Report
	profileWarnings Faults
	roleNames       suggester
	stated          map[int]routing.Stated // by compiled task

	spent int
	// tooBig is the limit that stopped the compilation, if any did.
	tooBig error
}

// spend counts text as it is produced, so that a small file cannot expand to
// fill the memory before its size is checked. Some of it is only an
// intermediate step, hence the margin.
func (c *compiler) spend(bytes int) bool {
	c.spent += bytes
	if c.spent > 2*MaxCompiledBytes && c.tooBig == nil {
		c.tooBig = errTooLarge
	}
	return c.tooBig == nil
}

func (c *compiler) compile(root *yamlfile.Node) {
	keys := planKeys
	if c.opts.parent != nil {
		keys = plannedKeys
		if root.Kind == yamlfile.List {
			tasks := yamlfile.Field{Key: "tasks", Line: root.Line, Value: root}
			root = &yamlfile.Node{Kind: yamlfile.Map, Line: root.Line, Fields: []yamlfile.Field{tasks}}
		}
	}
	var ok bool
	if c.top, ok = newSection(c.report, wholePlan, root, keys); !ok {
		return
	}
	c.readVars()
	top := &reader{compiler: c, section: c.top, task: noTask}
	c.plan.Name = top.text("name")
	if c.plan.Name == "" {
		c.plan.Name = stem(c.report.File)
	}
	c.plan.Objective = top.text("objective")
	c.plan.MaxParallel, _ = parsed(top, "max_parallel", yamlfile.ParseCount)
	if c.opts.MaxParallel > 0 {
		c.plan.MaxParallel = uint32(min(c.opts.MaxParallel, math.MaxInt32))
	}
	c.readWorkspace()
	c.readDeliver()
	c.readBudget()
	c.readRouting(top)
	c.readTasks(top)
	c.pairGroups()
	c.expandGroups()
	c.routeAgents()
	if c.opts.Issue == 0 && c.vars[issueVar].outside != "" && !c.usesIssue {
		c.reportUndeclared(issueVar)
	}
	if parent := c.opts.parent; parent != nil {
		for _, t := range c.plan.Tasks {
			inherit(t, parent.Task)
		}
	}
	if c.tooBig != nil {
		c.report.Addf(c.top.lineOf("tasks", ""), "%v", c.tooBig)
		return
	}
	rules := checker{report: c.broken, paths: c.paths, groups: slices.Sorted(maps.Keys(c.groups)), parent: c.opts.parent}
	rules.check(c.plan)
	c.askCanRun()
}

// stem is a file's name without folder and extension, made fit to be a plan's.
func stem(file string) string {
	base := filepath.Base(file)
	name := strings.Join(strings.FieldsFunc(strings.TrimSuffix(base, filepath.Ext(base)), unicode.IsControl), " ")
	name = strings.ToValidUTF8(name[:min(len(name), maxNameBytes)], "")
	if name == "" {
		return "plan"
	}
	return name
}

func (c *compiler) readWorkspace() {
	if parent := c.opts.parent; parent != nil {
		c.workspace = &section{line: c.top.line}
		c.plan.Workspace = parent.Workspace
		c.paths = newResolver(parent.Readlink)
		return
	}
	switch n := c.top.own("workspace"); {
	case n == nil:
		c.workspace = &section{line: c.top.line}
	case n.Kind == yamlfile.Scalar:
		c.workspace = &section{line: n.Line, fields: []yamlfile.Field{{Key: "path", Line: n.Line, Value: n}}}
	default:
		c.workspace, _ = newSection(c.report, "workspace", n, workspaceKeys)
	}
	r := &reader{compiler: c, section: c.workspace, owner: "workspace", task: noTask}
	w := &heddlev1.Workspace{Mode: heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT, Path: r.text("path"), Setup: r.script("setup")}
	if mode, ok := parsed(r, "mode", parseMode); ok {
		w.Mode = mode
	}
	w.Repo = cmp.Or(c.opts.Repo, r.text("repo"))
	w.Ref = cmp.Or(c.opts.Ref, r.text("ref"))
	var readlink scope.Readlink
	if w.Repo != "" {
		readlink = c.readRepo(r, w)
	} else if c.opts.Workspace != nil {
		declared := w.Path
		var err error
		if w.Path, readlink, err = c.opts.Workspace(declared, w.Mode); err != nil {
			if _, notMode := parseMode(declared); notMode == nil {
				err = fmt.Errorf("%w; for the mode, write workspace: {mode: %s}", err, declared)
			} else if _, notURL := repo.Parse(declared); notURL == nil && strings.Contains(declared, ":") {
				err = fmt.Errorf("%w; for a repository, write workspace: {repo: URL}", err)
			}
			r.fault(r.lineOf("path", ""), "path", sentence{err})
		}
	}
	c.paths = newResolver(readlink)
	w.Cache = r.resolved("cache")
	w.SetupInputs = r.resolved("setup_inputs")
	w.Include = r.resolved("include")
	w.History, _ = parsed(r, "history", parseHistory)
	w.Shared = r.readShared()
	w.Secrets = r.readSecrets()
	w.Sandbox = r.readSandbox()
	c.plan.Workspace = w
}

// parseHistory returns a number of commits, or nil for all.
func parseHistory(text string) (*uint32, error) {
	switch strings.ToLower(text) {
	case "full":
		return nil, nil
	case "none":
		return new(uint32(0)), nil
	}
	// To git's users a depth of 0 means all, and to others none.
	if commits, err := strconv.ParseUint(text, 10, 31); err == nil && commits > 0 {
		return new(uint32(commits)), nil
	}
	return nil, fmt.Errorf("must be full, none or a number of commits from 1, not %.40q", text)
}

func parseMode(text string) (heddlev1.WorkspaceMode, error) {
	if mode, err := words.Parse[heddlev1.WorkspaceMode](text); err == nil {
		return mode, nil
	}
	return 0, fmt.Errorf("must be snapshot, direct or none, not %.40q", text)
}

// broken reports a fault of the compiled plan at the line that caused it.
func (c *compiler) broken(at place, err error) {
	s, owner := c.top, ""
	if at.task != noTask {
		s, owner = c.origins[at.task], taskName(c.plan.Tasks[at.task].Id, at.task)
	} else if slices.Contains(workspaceKeys, at.key) {
		s, owner = c.workspace, "workspace"
	} else if slices.Contains(deliverKeys, at.key) {
		s, owner = c.deliver, "deliver"
	}
	if !c.report.Full() && s.claim(at.key, reporter{task: at.task, checking: true}) {
		c.report.Addf(s.lineOf(at.key, at.entry), "%s", describe(s.ownerOf(at.key, owner), at.key, err))
	}
}

// ownerOf blames the defaults for what came from there, so that their fault
// reads the same for every task and is shown once.
func (s *section) ownerOf(key, owner string) string {
	if s.own(key) == nil && s.defaults.own(key) != nil {
		return "defaults"
	}
	return owner
}

func (c *compiler) askCanRun() {
	if c.opts.CanRun == nil {
		return
	}
	var refused *section
	for i, t := range c.plan.Tasks {
		if c.origins[i] == refused {
			continue
		}
		if key, err := c.opts.CanRun(t); err != nil {
			refused = c.origins[i]
			if key == "tool" && t.Role != "" && refused.own(key) == nil {
				key = "role"
			}
			c.broken(place{task: i, key: key}, sentence{err})
		}
	}
}
