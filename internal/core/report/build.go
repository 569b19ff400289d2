package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/usage"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxTextBytes is how much a report keeps of a prompt or an answer.
const maxTextBytes = 2000

// Sources is what a report is made of.
type Sources struct {
	// Run has its tasks.
	Run *heddlev1.Run
	// Plan is nil if it could not be read.
	Plan     *heddlev1.Plan
	Landings []Landing
	// Answers are by attempt id: those of Quoted, each passed through Shorten.
	Answers    map[string]string
	Unreadable []string
	Now        time.Time
}

// Landing is a change that has landed.
type Landing struct {
	Task    string
	Changes manifest.Changeset
}

// LastAttempt returns a task's latest attempt, or nil.
func LastAttempt(task *heddlev1.Task) *heddlev1.Attempt {
	if attempts := task.GetAttempts(); len(attempts) > 0 {
		return attempts[len(attempts)-1]
	}
	return nil
}

// Quoted returns the attempts whose answers a report shows: all of a gate's,
// and any other task's latest.
func Quoted(task *heddlev1.Task) []*heddlev1.Attempt {
	attempts := task.GetAttempts()
	if task.GetGate() {
		return attempts
	}
	return attempts[max(0, len(attempts)-1):]
}

// Shorten keeps both ends of a long text, since a conclusion stands last.
func Shorten(text string) string { return plain.Shorten(strings.TrimSpace(text), maxTextBytes) }

// IsAgent reports whether a model carries the task out.
func IsAgent(task *heddlev1.Task) bool {
	kind := task.GetKind()
	return kind == heddlev1.TaskKind_TASK_KIND_TOOL || kind == heddlev1.TaskKind_TASK_KIND_PRODUCER ||
		kind == heddlev1.TaskKind_TASK_KIND_IN_PLACE
}

// Tool names what drives an agent's model.
func Tool(task *heddlev1.Task) string {
	switch task.GetKind() {
	case heddlev1.TaskKind_TASK_KIND_PRODUCER:
		return "built-in"
	case heddlev1.TaskKind_TASK_KIND_IN_PLACE:
		return words.Of(task.GetKind())
	}
	return task.GetTool()
}

// SkillName tells a project's skill from the library's of the same name.
func SkillName(skill *heddlev1.SkillUse) string {
	if skill.GetProject() {
		return "the project's " + skill.GetName()
	}
	return skill.GetName()
}

// IsFailure reports whether a task is to be shown as a failure. A verify that cannot be
// repeated is shown among the reservations, and a candidate's failure by the task that it tries.
func IsFailure(task *heddlev1.Task) bool {
	excused := task.GetFinalCheck() != nil && task.GetAllowFailure() || task.GetContestant() != nil
	return task.GetState() == heddlev1.TaskState_TASK_STATE_FAILED && !excused
}

// TaskToRedo names a task whose verify has failed the run in the final check, if there is
// one. A retry that keeps every task would only fail the same way.
func TaskToRedo(run *heddlev1.Run) string {
	for _, task := range run.GetTasks() {
		if IsFailure(task) && task.GetFinalCheck().GetVerify() && task.GetVerdict() == heddlev1.Verdict_VERDICT_FAIL {
			return task.GetFinalCheck().GetOf()
		}
	}
	return ""
}

// DescribeFinalCheck says what an added task is for.
func DescribeFinalCheck(check *heddlev1.FinalCheck) string {
	switch {
	case check.GetBaseline():
		return "verify of " + check.GetOf() + ", on the files on which it first passed"
	case check.GetVerify():
		return "final check of the verify of " + check.GetOf()
	}
	return "final check of gate " + check.GetOf()
}

// DescribeContest says what a task has to do with candidates, or is empty.
func DescribeContest(task *heddlev1.Task) string {
	switch part := task.GetContestant(); {
	case task.GetWinner() != "":
		return "won by " + task.GetWinner()
	case part == nil:
		return ""
	case part.GetCandidate() == 0:
		return "judge of the candidates of " + part.GetOf()
	}
	return "candidate for " + task.GetContestant().GetOf()
}

// DescribeDelivery says where a run's change has gone, or is empty.
func DescribeDelivery(run *heddlev1.Run) string {
	switch d := run.GetDelivered(); {
	case d == nil:
		return ""
	case d.GetCommit() == "":
		return "nothing, since the run changed nothing"
	case d.GetUrl() != "":
		return fmt.Sprintf("%s, from the branch %s", d.GetUrl(), d.GetBranch())
	default:
		return fmt.Sprintf("the branch %s of %s, at %.12s", d.GetBranch(), d.GetRepo(), d.GetCommit())
	}
}

// Continues says how a run goes on from the one in its retry_of, as a verb.
func Continues(run *heddlev1.Run) string {
	switch {
	case run.GetRebase():
		return "rebases"
	case run.GetRevision() != nil:
		return "revises"
	}
	return "retries"
}

// DescribeSample lists some paths, and counts the rest.
func DescribeSample(sample *heddlev1.PathSample) string {
	const shown = 8
	paths := sample.GetPaths()[:min(len(sample.GetPaths()), shown)]
	text := strings.Join(paths, ", ")
	if more := int(sample.GetTotal()) - len(paths); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

// Build makes the report of a run, which need not have ended.
func Build(s Sources) *Report {
	run := s.Run
	r := &Report{
		Run:         run.GetId(),
		Name:        run.GetName(),
		State:       enum(run.GetState()),
		Reason:      run.GetReason(),
		Objective:   s.Plan.GetObjective(),
		Owner:       run.GetOwner(),
		Workspace:   plan.Place(run.GetWorkspace()),
		Mode:        enum(run.GetWorkspace().GetMode()),
		Profile:     run.GetProfile(),
		RetryOf:     run.GetRetryOf(),
		Delivered:   DescribeDelivery(run),
		SubmittedAt: run.GetSubmittedAt().AsTime(),
		AsOf:        s.Now.UTC(),
		Usage:       UsageOf(run.GetUsage()),
		WholeUsage:  wholeUsage(run),
		Changes:     changes(s.Landings),
		Models:      models(run),
		LowerLevels: LowerLevels(run),
		Checks:      []Check{},
		Unreadable:  append([]string{}, s.Unreadable...),
	}
	if run.GetFinishedAt() != nil {
		r.AsOf = run.GetFinishedAt().AsTime()
	}
	r.Reservations = each(Reservations(run, s.Plan), func(r *heddlev1.Reservation) Reservation {
		return Reservation{r.GetTask(), r.GetConcern(), r.GetSuggestion()}
	})
	specs := plan.ByID(s.Plan.GetTasks())
	for _, added := range plan.AddedTasks(s.Plan, run.GetTasks()) {
		specs[added.GetId()] = added
	}
	r.Tasks = each(run.GetTasks(), func(task *heddlev1.Task) Task { return s.task(task, specs[task.GetId()], r.AsOf) })
	for _, task := range run.GetTasks() {
		r.Checks = append(r.Checks, s.checks(task, specs[task.GetId()])...)
	}
	return r
}

// each converts a list. The result is never nil, which JSON would write as null.
func each[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}

func wholeUsage(run *heddlev1.Run) *Usage {
	if run.GetEarlierUsage() == nil {
		return nil
	}
	return new(UsageOf(usage.OfRun(run)))
}

// UsageOf keeps an unknown price apart from one of zero.
func UsageOf(u *heddlev1.Usage) Usage {
	converted := Usage{InputTokens: u.GetInputTokens(), OutputTokens: u.GetOutputTokens(), Estimated: u.GetEstimated()}
	if !usage.Unpriced(u) {
		converted.CostUSD = new(u.GetCostUsd())
	}
	return converted
}

func asked(task *heddlev1.Task, spec *heddlev1.TaskSpec) string {
	text := Shorten(cmp.Or(spec.GetPrompt(), spec.GetRun(), task.GetApproval(), spec.GetApproval()))
	if plan.IsGroup(spec) {
		return "For each item of " + spec.GetForEach().GetFrom() + ": " + text
	}
	return text
}

func (s Sources) task(task *heddlev1.Task, spec *heddlev1.TaskSpec, now time.Time) Task {
	t := Task{
		ID:        task.GetId(),
		Kind:      enum(task.GetKind()),
		State:     enum(task.GetState()),
		Reason:    task.GetReason(),
		Gate:      task.GetGate(),
		Asked:     asked(task, spec),
		Question:  task.GetQuestion(),
		Messages:  each(task.GetMessages(), message),
		Role:      task.GetRole(),
		Tool:      Tool(task),
		Parent:    task.GetParent(),
		Contest:   DescribeContest(task),
		KeptFrom:  task.GetKeptFrom(),
		Artifacts: []Artifact{},
		Attempts:  each(task.GetAttempts(), func(a *heddlev1.Attempt) Attempt { return attempt(task, a, now) }),
	}
	if last := LastAttempt(task); last != nil {
		t.Answer = s.Answers[last.GetId()]
		t.Unchanged = last.GetUnchanged()
		t.SecondChance, _, _ = strings.Cut(last.GetSecondChance(), "\n")
		t.LeftOut = DescribeSample(last.GetLeftOut())
		for _, receipt := range last.GetReceipts() {
			if receipt.GetKind() == heddlev1.OutputKind_OUTPUT_KIND_FILE {
				t.Artifacts = append(t.Artifacts, Artifact{
					manifest.Quote(string(receipt.GetPath())), receipt.GetSize(), receipt.GetSha256(),
				})
			}
		}
	}
	return t
}

func attempt(task *heddlev1.Task, a *heddlev1.Attempt, now time.Time) Attempt {
	if a.GetFinishedAt() != nil {
		now = a.GetFinishedAt().AsTime()
	}
	return Attempt{
		Number:       a.GetNumber(),
		Round:        a.GetRound(),
		Runner:       a.GetRunner(),
		Producer:     a.GetProducer(),
		Merges:       a.GetMerges(),
		Seconds:      max(0, now.Sub(a.GetStartedAt().AsTime())).Round(time.Millisecond).Seconds(),
		Failure:      words.Reason(a.GetFailure().GetMessage()),
		Sandbox:      enum(a.GetSandbox()),
		Continued:    a.GetContinued(),
		NotContinued: a.GetNotContinued(),
		Reached:      a.GetNetwork().GetReached(),
		Refused:      a.GetNetwork().GetRefused(),
		HostsOmitted: a.GetNetwork().GetOmitted(),
		Skills: each(a.GetSkills(), func(s *heddlev1.SkillUse) Skill {
			return Skill{s.GetName(), s.GetSha256(), s.GetProject()}
		}),
		Models: each(votesOf(task, a), func(vote *heddlev1.Vote) Model {
			r := vote.GetRouting()
			m := Model{
				Requested: r.GetRequested().GetModel(), Resolved: r.GetResolved().GetModel(), Ran: r.GetRan().GetModel(),
				Evidence: enum(r.GetRan().GetEvidence()), Usage: UsageOf(vote.GetUsage()), Producer: vote.GetProducer(),
			}
			if tier := r.GetRequested().GetTier(); m.Requested == "" && tier != heddlev1.Tier_TIER_UNSPECIFIED {
				m.Requested = "tier " + words.Of(tier)
			}
			return m
		}),
	}
}

// votesOf returns each model's part in an attempt, as if any agent were a panel.
func votesOf(task *heddlev1.Task, a *heddlev1.Attempt) []*heddlev1.Vote {
	if a.GetMerges() {
		return nil
	}
	if !IsAgent(task) || len(a.GetVotes()) > 0 {
		return a.GetVotes()
	}
	return []*heddlev1.Vote{{Routing: cmp.Or(a.GetRouting(), task.GetRouting()), Usage: a.GetUsage()}}
}

func models(run *heddlev1.Run) []ModelUsage {
	sums := map[string]*heddlev1.Usage{}
	attempts := map[string]int{}
	for _, task := range run.GetTasks() {
		for _, a := range task.GetAttempts() {
			for _, vote := range votesOf(task, a) {
				if task.GetKeptFrom() == "" && usage.Tokens(vote.GetUsage()) > 0 {
					model := ModelName(task, vote.GetRouting())
					sums[model] = usage.Sum(sums[model], vote.GetUsage())
					attempts[model]++
				}
			}
		}
	}
	return each(slices.Sorted(maps.Keys(sums)), func(model string) ModelUsage {
		return ModelUsage{model, attempts[model], UsageOf(sums[model])}
	})
}

func changes(landings []Landing) []Change {
	authors := map[string][]string{}
	seen := map[[2]string]bool{}
	for _, landing := range landings {
		for _, e := range landing.Changes {
			if key := [2]string{e.Path, landing.Task}; !seen[key] {
				seen[key] = true
				authors[e.Path] = append(authors[e.Path], landing.Task)
			}
		}
	}
	net := manifest.Squash(each(landings, func(l Landing) manifest.Changeset { return l.Changes }))
	return each(net, func(e manifest.Entry) Change {
		return Change{manifest.Quote(e.Path), !e.Before.Exists(), !e.After.Exists(), authors[e.Path]}
	})
}
