package show

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/report"
	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// What a task gets that names no model.
const (
	toolsDefault = "the tool's default"
	anyProducer  = "any producer"
)

// choice is "sonnet (balanced)", or whichever of the two there is.
func choice(tier heddlev1.Tier, model string) string {
	switch {
	case tier == heddlev1.Tier_TIER_UNSPECIFIED:
		return cmp.Or(model, toolsDefault)
	case model == "":
		return "tier " + words.Of(tier)
	}
	return fmt.Sprintf("%s (%s)", model, words.Of(tier))
}

func adjustments(r *heddlev1.Routing) (parts []string) {
	for _, a := range r.GetAdjustments() {
		parts = append(parts, fmt.Sprintf("%s: %s -> %s", a.GetKind(), a.GetFrom(), a.GetTo()))
	}
	return parts
}

func complexity(c *heddlev1.Complexity) string {
	if c.GetTier() != heddlev1.Tier_TIER_UNSPECIFIED {
		return "its stated complexity"
	}
	number := func(name string, value uint32) string {
		if slices.Contains(c.GetDerived(), name) {
			return fmt.Sprintf("%s %d (derived)", name, value)
		}
		return fmt.Sprintf("%s %d", name, value)
	}
	return number("points", c.GetPoints()) + ", " + number("criteria", c.GetCriteria()) + ", " +
		number("depth", c.GetDepth())
}

// Route explains in one line how an agent's model is chosen, as far as that is
// known before a runner has the task.
func Route(task *heddlev1.TaskSpec, profile *heddlev1.Profile) string {
	record := task.GetRoute().GetRecord()
	who := task.GetTool()
	draw := roster.DrawOf(task, profile)
	if draw.Required {
		who = "the built-in producer"
	}
	if task.GetRole() != "" && who == "" {
		who = task.GetRole() + " in place"
	} else if task.GetRole() != "" {
		who = task.GetRole() + " on " + who
	}
	if task.GetReadOnly() {
		who += ", read-only"
	}
	if len(task.GetPanel()) > 0 {
		return who + "; a panel of " + strings.Join(task.GetPanel(), ", ")
	}
	parts := slices.Concat([]string{who}, asked(record), adjustments(record), []string{outcome(task, draw, profile)})
	if len(task.GetFallback()) > 0 {
		parts = append(parts, "fallback "+strings.Join(task.GetFallback(), ", "))
	}
	if len(task.GetCandidates()) > 0 {
		parts = append(parts, candidates(task))
	}
	return strings.Join(parts, "; ")
}

// asked says what the plan and its profile ask for, if they ask for anything.
func asked(record *heddlev1.Routing) []string {
	tier, model := record.GetRequested().GetTier(), record.GetRequested().GetModel()
	switch {
	case record.GetComplexity() != nil:
		return []string{fmt.Sprintf("%s routing asks for %s, given %s",
			words.Of(record.GetMode()), choice(tier, model), complexity(record.GetComplexity()))}
	case tier == heddlev1.Tier_TIER_UNSPECIFIED && model == "":
		return nil
	}
	return []string{"asks for " + choice(tier, model)}
}

// outcome says which model that will probably come to.
func outcome(task *heddlev1.TaskSpec, draw roster.Draw, profile *heddlev1.Profile) string {
	requested := task.GetRoute().GetRecord().GetRequested()
	switch {
	case task.GetRole() != "" && task.GetTool() == "":
		return "a producer would use that, and your own agent its own model"
	case !draw.Wanted || task.GetRole() != "":
		return likely(task.GetRoute(), profile)
	}
	text := "uses any model that `heddle producer list` shows"
	if requested.GetModel() != "" || requested.GetTier() != heddlev1.Tier_TIER_UNSPECIFIED {
		text = "uses a producer that has that"
	}
	if len(draw.Floor) > 0 {
		text += ", preferring one that is good at " + strings.Join(draw.Floor, ", ")
	}
	return text
}

func candidates(task *heddlev1.TaskSpec) string {
	text := words.Count(len(task.GetCandidates()), "candidate")
	if models := plan.CandidateModels(task); models != nil {
		text += " (" + strings.Join(models, ", ") + ")"
	}
	if task.GetPick() == "" {
		return text + ", of which the first to pass wins"
	}
	return text + " and a judge"
}

func likely(route *heddlev1.Route, profile *heddlev1.Profile) string {
	model := route.GetChoice().GetModel()
	source := route.GetSource()
	tier := route.GetChoice().GetTier()
	if model == "" {
		model = profile.GetTiers()[words.Of(tier)]
		source = "tiers"
	}
	if alias := profile.GetAliases()[model]; alias != "" && source != "launch_command" {
		model = alias
		source = "aliases"
	}
	switch {
	case model == "" && tier == heddlev1.Tier_TIER_UNSPECIFIED:
		return "uses the model that the tool is set up with"
	case model == "":
		return fmt.Sprintf("probably gets the %s model of the runner's gateway, or without one %s",
			words.Of(tier), cmp.Or(route.GetRoleModel(), toolsDefault))
	case !strings.Contains(model, "/") && source != "launch_command":
		return fmt.Sprintf("probably gets %s (by the %s), as the runner resolves that name", model, sourceName(source))
	}
	return fmt.Sprintf("probably gets %s (by the %s)", model, sourceName(source))
}

// sourceName says where a model's name was written.
func sourceName(source string) string {
	if source == "tiers" || source == "aliases" {
		return "profile's " + source
	}
	return source
}

// routingCells are the requested, resolved and ran of one record, and what moved it.
func routingCells(r *heddlev1.Routing, notes ...string) []string {
	resolved, ran := "-", "-"
	if m := r.GetResolved(); m.GetModel() != "" {
		resolved = fmt.Sprintf("%s (%s)", m.GetModel(), m.GetSource())
	} else if m.GetSource() == "harness" {
		resolved = "the harness's own"
	} else if m.GetSource() != "" {
		resolved = toolsDefault
	}
	if m := r.GetRan(); m.GetModel() != "" {
		ran = fmt.Sprintf("%s (%s)", m.GetModel(), words.Of(m.GetEvidence()))
	}
	if by := r.GetRan().GetServedBy(); by != "" && by != r.GetResolved().GetModel() && by != r.GetRan().GetModel() {
		notes = append(notes, "served by "+by)
	}
	notes = append(notes, adjustments(r)...)
	if others := r.GetResolved().GetOtherMatches(); len(others) > 0 {
		notes = append(notes, "also matched "+plain.Some(others))
	}
	return []string{
		choice(r.GetRequested().GetTier(), r.GetRequested().GetModel()), resolved, ran, strings.Join(notes, "; "),
	}
}

// routing writes a row for each agent's attempt, newest first, and for each vote of a panel.
func (s Screen) routing(run *heddlev1.Run) {
	rows := [][]string{{"AGENT", "ROLE", "TOOL", "ATTEMPT", "REQUESTED", "RESOLVED", "RAN", "NOTE"}}
	for _, task := range run.GetTasks() {
		if !report.IsAgent(task) {
			continue
		}
		who := []string{task.GetId(), cmp.Or(task.GetRole(), "-"), report.Tool(task)}
		row := func(attempt string, cells []string) {
			if task.GetKind() == heddlev1.TaskKind_TASK_KIND_PRODUCER && cells[0] == toolsDefault {
				cells[0] = anyProducer
			}
			rows = append(rows, slices.Concat(who, []string{attempt}, cells))
			who = make([]string, len(who))
		}
		if len(task.GetAttempts()) == 0 {
			row("-", routingCells(task.GetRouting()))
		}
		for _, a := range slices.Backward(task.GetAttempts()) {
			if len(a.GetVotes()) == 0 {
				row(fmt.Sprint(a.GetNumber()), routingCells(cmp.Or(a.GetRouting(), task.GetRouting()), helpers(a)...))
			}
			for _, v := range a.GetVotes() {
				row(fmt.Sprint(a.GetNumber()), routingCells(v.GetRouting(), vote(v)))
			}
		}
	}
	if len(rows) > 1 {
		s.Say("")
		s.Table(rows)
	}
}

// helpers names the producer and the skills that an attempt had.
func helpers(a *heddlev1.Attempt) (notes []string) {
	if a.GetProducer() != "" {
		notes = append(notes, "producer "+a.GetProducer())
	}
	var skills []string
	for _, skill := range a.GetSkills() {
		skills = append(skills, report.SkillName(skill))
	}
	if skills != nil {
		notes = append(notes, "loaded "+plain.Some(skills))
	}
	return notes
}

func vote(v *heddlev1.Vote) string {
	if v.GetVerdict() != heddlev1.Verdict_VERDICT_UNSPECIFIED {
		return "voted " + words.Of(v.GetVerdict())
	}
	why := words.Reason(v.GetFailure().GetMessage())
	return "no vote: " + why
}

// reservations writes at most limit of a run's concerns, each with all the tasks that have it.
func (s Screen) reservations(run *heddlev1.Run, limit int) {
	distinct := report.Concerns(run.GetReservations())
	for i, r := range distinct {
		if i == limit {
			s.Say("The run's status lists %s.", words.Count(len(distinct)-limit, "more reservation"))
			return
		}
		if i == 0 {
			s.Say("")
		}
		s.Say("Reservation (%s): %s", plain.Some(r.Of), plain.Line(r.Text))
		if r.Suggestion != "" {
			s.Say("  Suggestion: %s", plain.Line(r.Suggestion))
		}
	}
}
