package plan

import (
	"errors"
	"fmt"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/core/profile"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/text/yamlfile"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has the keys candidates and pick, and the tasks that a run gains for them.

// maxCandidates keeps their diffs within what one judge can compare.
const maxCandidates = 8

var errTooManyCandidates = fmt.Errorf("has more than the limit of %d", maxCandidates)

// readCandidates reads a number or a list of models.
func (r *reader) readCandidates(t *heddlev1.TaskSpec) {
	if r.value("candidates").Kind == yamlfile.Scalar {
		if count, err := strconv.Atoi(r.text("candidates")); err == nil {
			r.readCandidateCount(t, count)
			return
		}
	}
	for _, model := range r.texts("candidates") {
		t.Candidates = append(t.Candidates, &heddlev1.Candidate{Model: model})
	}
	if len(t.Candidates) < 2 {
		r.fault(r.lineOf("candidates", ""), "candidates", errors.New("must be a number, or a list of two models or more"))
	} else if t.Model == "" && t.Role == "" {
		t.Model = t.Candidates[0].GetModel()
	}
}

func (r *reader) readCandidateCount(t *heddlev1.TaskSpec, count int) {
	switch {
	case count < 1:
		r.fault(r.lineOf("candidates", ""), "candidates", errors.New("must be 1 or more"))
	case count > maxCandidates:
		r.fault(r.lineOf("candidates", ""), "candidates", errTooManyCandidates)
	case count > 1:
		for range count {
			t.Candidates = append(t.Candidates, &heddlev1.Candidate{})
		}
	}
}

// mayHaveCandidates reports whether several agents could try a task without getting in each other's way.
func mayHaveCandidates(t *heddlev1.TaskSpec, w *heddlev1.Workspace) error {
	relative, absolute := scope.Scope(t.GetWrites()).Split()
	switch {
	case t.GetPrompt() == "":
		return errOnlyAgents
	case t.GetGate():
		return errors.New("is refused on a gate: for several opinions use panel")
	case w.GetMode() != heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT:
		return errors.New("is only for a snapshot workspace, where each has its own checkout")
	case len(absolute) > 0 || len(t.GetSandbox().GetWrite()) > 0:
		return errors.New("is refused on a task that writes real paths, since the losers' writes there would stay")
	case len(relative) == 0:
		return errors.New("belongs to a task that changes files: add writes")
	case t.GetPlans():
		return errors.New("is refused on a task with plans: give it to the tasks that are planned")
	}
	return nil
}

func (c *checker) checkCandidates(i int, t *heddlev1.TaskSpec, w *heddlev1.Workspace) {
	if t.GetContestant() != nil {
		c.rule(i, "contestant", errors.New("is set by Heddle alone"))
	}
	c.rule(i, "pick", checkText(t.GetPick(), maxTextBytes))
	switch candidates := t.GetCandidates(); {
	case len(candidates) > maxCandidates:
		c.rule(i, "candidates", errTooManyCandidates)
	case len(candidates) > 0:
		c.rule(i, "candidates", mayHaveCandidates(t, w))
		for _, candidate := range candidates {
			c.rule(i, "candidates", checkCandidate(candidate))
		}
	case t.GetPick() != "":
		c.rule(i, "pick", errors.New("has nothing to choose from: add candidates"))
	}
}

func checkCandidate(candidate *heddlev1.Candidate) error {
	if err := profile.CheckModel(candidate.GetModel()); err != nil {
		return fmt.Errorf("has a model that %w", err)
	}
	if proto.Size(candidate) > maxRouteBytes {
		return fmt.Errorf("has a route that is larger than the limit of %d KiB", maxRouteBytes>>10)
	}
	return checkRoute(candidate.GetRoute())
}

// CandidateModels lists the models that a task's candidates name.
func CandidateModels(t *heddlev1.TaskSpec) (models []string) {
	for _, candidate := range t.GetCandidates() {
		if candidate.GetModel() != "" {
			models = append(models, candidate.GetModel())
		}
	}
	return models
}

// IsJudge reports whether a task chooses among another's candidates.
func IsJudge(t *heddlev1.TaskSpec) bool {
	return t.GetContestant() != nil && t.GetContestant().GetCandidate() == 0
}

// Owner is the id that a task works under. A candidate has that of the task which it tries, so
// that a verify means the same for it as in the final check.
func Owner(t *heddlev1.TaskSpec) string {
	if t.GetContestant().GetCandidate() > 0 {
		return t.GetContestant().GetOf()
	}
	return t.GetId()
}

// ContestantTask returns the task of one of source's candidates, or of their judge. It waits for
// nothing, since it is added once source may start.
func ContestantTask(id string, part *heddlev1.Contestant, source *heddlev1.TaskSpec) *heddlev1.TaskSpec {
	task := &heddlev1.TaskSpec{
		Work:          source.GetWork(),
		Tool:          source.GetTool(),
		Model:         source.GetModel(),
		Role:          source.GetRole(),
		Route:         source.GetRoute(),
		LaunchCommand: source.GetLaunchCommand(),
		Fallback:      source.GetFallback(),
		Strengths:     source.GetStrengths(),
		Env:           source.GetEnv(),
		RunsOn:        source.GetRunsOn(),
		Secrets:       source.GetSecrets(),
		Sandbox:       source.GetSandbox(),
		Timeout:       source.GetTimeout(),
		IdleTimeout:   source.GetIdleTimeout(),
		QueueTimeout:  source.GetQueueTimeout(),
		MaxRetries:    new(max(1, source.GetMaxRetries())),
		Pick:          source.GetPick(),
	}
	if n := int(part.GetCandidate()); n > 0 && n <= len(source.GetCandidates()) {
		task = candidateTask(source, source.GetCandidates()[n-1])
	}
	task.Id = id
	task.Contestant = part
	task.AllowFailure = true
	return task
}

func candidateTask(source *heddlev1.TaskSpec, candidate *heddlev1.Candidate) *heddlev1.TaskSpec {
	task := proto.CloneOf(source)
	task.Needs = nil
	task.After = nil
	task.Parent = ""
	task.Candidates = nil
	task.Pick = ""
	task.AbortOnFailure = false
	task.Reservations = nil
	if candidate.GetModel() != "" {
		task.Model = candidate.GetModel()
		task.Route = candidate.GetRoute()
	}
	return task
}

// agentsOf counts the agents that a task is at most.
func agentsOf(t *heddlev1.TaskSpec) int {
	switch {
	case t.GetPrompt() == "" || IsGroup(t):
		return 0
	case t.GetPick() != "":
		return len(t.GetCandidates()) + 1
	}
	return max(1, len(t.GetCandidates()))
}

// ContestantID returns the id of a candidate or a judge. taken says which are in use, as after an earlier contest.
func ContestantID(part *heddlev1.Contestant, taken func(id string) bool) string {
	id := fmt.Sprint(part.GetOf(), ":", part.GetCandidate())
	if part.GetCandidate() == 0 {
		id = part.GetOf() + ":pick"
	}
	for taken(id) {
		id += "+"
	}
	return id
}
