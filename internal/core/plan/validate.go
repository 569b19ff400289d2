package plan

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/base/bounded"
	"github.com/heddle-run/heddle/internal/core/dag"
	"github.com/heddle-run/heddle/internal/core/profile"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Validate holds a compiled plan to the rules that Parse ends with, so a
// controller need trust no client. Scopes must be resolved already, and the
// defaults filled in. readlink may be nil. The error is Faults.
func Validate(p *heddlev1.Plan, readlink scope.Readlink) error {
	var report textfile.Report
	c := validator(p, readlink, &report)
	c.check(p)
	c.checkFetch(p)
	c.checkDestination(p)
	return report.Err()
}

// validator is a checker for a plan that has no file, and so no lines.
func validator(p *heddlev1.Plan, readlink scope.Readlink, report *textfile.Report) *checker {
	return &checker{paths: newResolver(readlink), report: func(at place, err error) {
		if at.task == noTask {
			report.Addf(0, "%s", describe("", at.key, err))
		} else {
			report.Addf(0, "%s", describe(taskName(p.Tasks[at.task].GetId(), at.task), at.key, err))
		}
	}}
}

// noTask is the place of the keys outside `tasks`.
const noTask = -1

// place is where in a compiled plan a rule is broken.
type place struct {
	task  int
	key   string
	entry string // in that key's list or map, if the fault has one
}

// sentence is an error that does not go on from the name of its key.
type sentence struct{ error }

func sentencef(format string, args ...any) error { return sentence{fmt.Errorf(format, args...)} }

func describe(owner, key string, err error) string {
	message := key + " " + err.Error()
	if errors.As(err, new(sentence)) {
		message = err.Error()
	}
	if owner == "" {
		return message
	}
	return owner + ": " + message
}

func taskName(id string, index int) string {
	if id == "" {
		return fmt.Sprintf("task number %d", index+1)
	}
	return fmt.Sprintf("task %.80q", id)
}

// checker holds the rules of a compiled plan.
type checker struct {
	report func(at place, err error)
	paths  *resolver
	// groups are the ids of for_each tasks, which a misspelt name may mean.
	groups []string
	// parent is set for the tasks that another has planned.
	parent *Parent
}

// rule reports err, if there is one.
func (c *checker) rule(task int, key string, err error) {
	if err != nil {
		c.report(place{task: task, key: key}, err)
	}
}

func (c *checker) check(p *heddlev1.Plan) {
	if err := checkTotals(p); err != nil {
		c.rule(noTask, "tasks", err)
		return
	}
	if c.parent != nil {
		c.checkPlanned(p.GetTasks())
	} else {
		c.checkTop(p)
	}
	ids := make(map[string]string, len(p.GetTasks()))
	for i, t := range p.GetTasks() {
		if i == 0 && t.GetFetch() != nil && c.parent == nil {
			continue // checkFetch has its rules.
		}
		if id := foldID(t.GetId()); id == FetchID && (p.GetWorkspace().GetRepo() != "" || p.GetDeliver() != nil) ||
			id == DeliveryID && p.GetDeliver() != nil {
			c.rule(i, "id", errors.New("is that of a task which Heddle adds for the repository: choose another"))
		}
		if t.GetParent() != "" {
			c.rule(i, "parent", errors.New("is set by Heddle alone"))
		}
		c.checkTask(i, t)
		c.checkWritesLand(i, t, p.GetWorkspace())
		c.checkProtect(i, t, p.GetWorkspace())
		c.checkRouting(i, t, p)
		c.checkCandidates(i, t, p.GetWorkspace())
		folded := foldID(t.GetId())
		if other, taken := ids[folded]; taken {
			c.rule(i, "id", duplicateID(t.GetId(), other))
		} else if folded != "" {
			ids[folded] = t.GetId()
		}
	}
	c.checkInputs(p)
	c.checkGroups(p.GetTasks())
	if graph := c.checkGraph(p.GetTasks()); graph != nil {
		c.checkRework(p.GetTasks(), graph)
	}
}

// checkTop holds the keys outside the tasks.
func (c *checker) checkTop(p *heddlev1.Plan) {
	if len(p.GetTasks()) == 0 {
		c.rule(noTask, "tasks", errors.New("is missing or empty: a plan needs at least one task"))
	}
	c.rule(noTask, "name", profile.CheckName(p.GetName()))
	c.rule(noTask, "objective", checkText(p.GetObjective(), maxTextBytes))
	c.checkWorkspace(p.GetWorkspace())
	c.checkRepo(p.GetWorkspace())
	c.checkDeliver(p)
	c.rule(noTask, "budget", checkBudget(p.GetBudget()))
	c.rule(noTask, "profile", profile.CheckShared(p.GetProfile()))
	c.rule(noTask, "warnings", checkWarnings(p.GetWarnings()))
}

func duplicateID(id, other string) error {
	if id == other {
		return sentencef("duplicate id: an earlier task has it too")
	}
	return sentencef("duplicate id: it differs from %.80q only by letter case", other)
}

var (
	errTooManyTasks = sentencef("the plan has more than the limit of %d tasks: split it into several runs", MaxTasks)
	errTooManyEdges = sentencef("the plan has more than the limit of %d entries in needs and after: "+
		"put one task between two large groups", maxEdges)
	errTooManyValues = sentencef("with for_each and defaults written out, the plan has more than the limit of %d values: "+
		"split it into several runs", maxValues)
	errTooLarge = sentencef("with for_each, vars and defaults written out, the plan is larger than the limit of %d MiB: "+
		"move long text into files in the workspace", MaxCompiledBytes>>20)
)

func checkTotals(p *heddlev1.Plan) error {
	edges := 0
	for _, t := range p.GetTasks() {
		edges += len(t.GetNeeds()) + len(t.GetAfter())
	}
	switch size := proto.Size(p); {
	case len(p.GetTasks()) > MaxTasks:
		return errTooManyTasks
	case edges > maxEdges:
		return errTooManyEdges
	case size > MaxCompiledBytes:
		return errTooLarge
	case size > 2*maxValues: // A value takes two bytes or more.
		// Text that cannot be encoded is reported at its key.
		if data, _ := proto.Marshal(p); bounded.Exceeds(data, p, maxValues) {
			return errTooManyValues
		}
	}
	return nil
}

func (c *checker) checkWorkspace(w *heddlev1.Workspace) {
	if _, err := parseMode(words.Of(w.GetMode())); err != nil {
		c.rule(noTask, "mode", sentencef("the workspace's mode must be snapshot, direct or none"))
	}
	c.rule(noTask, "path", checkText(w.GetPath(), maxTextBytes))
	if w.GetMode() == heddlev1.WorkspaceMode_WORKSPACE_MODE_DIRECT && !path.IsAbs(w.GetPath()) {
		c.rule(noTask, "path", errors.New("of a direct workspace must be absolute"))
	}
	c.rule(noTask, "setup", checkText(w.GetSetup(), maxTextBytes))
	c.checkPaths(noTask, "cache", w.GetCache())
	c.checkPaths(noTask, "setup_inputs", w.GetSetupInputs())
	c.checkPaths(noTask, "include", w.GetInclude())
	c.checkSetupAccess(w)
	c.checkShared(w)
	if w.GetMode() != heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT {
		onlySnapshot := errors.New("is only for a snapshot workspace: remove it")
		if len(w.GetInclude()) > 0 {
			c.rule(noTask, "include", onlySnapshot)
		}
		if w != nil && w.History != nil {
			c.rule(noTask, "history", onlySnapshot)
		}
	}
	if proto.Size(w) > maxSpecBytes {
		c.rule(noTask, "workspace", fmt.Errorf("is larger than the limit of %d MiB", maxSpecBytes>>20))
	}
}

// checkGraph returns the graph, or nil if it has a cycle.
func (c *checker) checkGraph(tasks []*heddlev1.TaskSpec) *dag.Graph {
	var names *suggester
	nodes := graphNodes(&dag.Graph{}, tasks, func(task int, key, name string) {
		if names == nil {
			names = &suggester{known: slices.Clone(c.groups)}
			for _, t := range tasks {
				names.known = append(names.known, t.GetId())
			}
		}
		c.report(place{task, key, name}, fmt.Errorf("names the unknown task %.80q%s", name, names.hint(name)))
	})
	// Ids are checked elsewhere, and a bad one must not hide a cycle.
	index := make(map[string]int, len(nodes))
	for i := range nodes {
		if _, taken := index[nodes[i].ID]; taken || checkID(nodes[i].ID) != nil {
			nodes[i].ID = fmt.Sprintf("(task number %d)", i+1)
		}
		index[nodes[i].ID] = i
	}
	var first *dag.CycleError
	if graph, err := dag.NewGraph(nodes); !errors.As(err, &first) {
		c.rule(noTask, "tasks", err)
		return graph
	}
	for _, cycle := range append([]*dag.CycleError{first}, first.More...) {
		at := place{task: index[cycle.Path[0]], key: "needs", entry: cycle.Path[1]}
		if !slices.Contains(nodes[at.task].Needs, index[at.entry]) {
			at.key = "after"
		}
		c.report(at, fmt.Errorf("makes a cycle: %s", abridge(cycle.Path)))
	}
	return nil
}

// abridge keeps a very long cycle to one screen.
func abridge(cycle []string) string {
	const shown = 50 // at each end
	if hidden := len(cycle) - 2*shown; hidden > 1 {
		cycle = slices.Concat(cycle[:shown], []string{fmt.Sprintf("(%d more)", hidden)}, cycle[len(cycle)-shown:])
	}
	return strings.Join(cycle, " -> ")
}

// suggester names the known word that a mistyped one may mean.
type suggester struct {
	known    []string
	compared int
}

func (s *suggester) hint(word string) string {
	// Many misspellings in a large plan would otherwise take quadratic time.
	const maxComparisons = 1_000_000
	s.compared += len(s.known)
	if s.compared > maxComparisons {
		return ""
	}
	if nearest := words.Nearest(word, s.known); nearest != "" {
		return fmt.Sprintf("; did you mean %.80q?", nearest)
	}
	return ""
}
