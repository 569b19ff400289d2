package query

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/commit"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/report"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// maxCommits keeps a parcel within one message, and a pull request within what a forge shows.
	maxCommits       = 250
	maxMessageSource = 16 << 10
)

// Parcel returns what a run's delivering task sends.
func (q *Runs) Parcel(lease ledger.LiveLease) (*heddlev1.Parcel, error) {
	run, err := q.Run(lease.Run)
	if err != nil {
		return nil, err
	}
	sources, landings, err := q.reportSources(run, lease.Work)
	if err != nil {
		return nil, err
	}
	status := run.GetStatus()
	parcel := &heddlev1.Parcel{
		Title:       status.GetName(),
		Description: report.Build(sources).PullRequest(status.GetIssue()),
		UpkeepOf:    status.GetUpkeepOf(),
	}
	if parcel.Commits, err = q.commits(status, sources, landings); err != nil {
		return nil, err
	}
	if len(parcel.GetCommits()) > 0 && onlyOneWrote(landings) {
		parcel.Title = commit.Subject(parcel.GetCommits()[0].GetMessage())
	}
	writes := map[string]bool{}
	// Only the plan's own, since a CI file is for its author to name, and not for a task.
	for i := range lease.Work.Planned {
		for _, entry := range lease.Work.Spec(i).GetWrites() {
			writes[entry] = true
		}
	}
	for _, entry := range lease.Work.Plan.GetWorkspace().GetShared() {
		writes[entry.GetPath()] = true
	}
	parcel.Writes = slices.Sorted(maps.Keys(writes))
	return parcel, nil
}

func onlyOneWrote(landings []*heddlev1.Landing) bool {
	return !slices.ContainsFunc(landings, func(l *heddlev1.Landing) bool { return l.GetTask() != landings[0].GetTask() })
}

// reportSources reads a run that has passed as if it had ended there.
func (q *Runs) reportSources(run *record.Run, work *ledger.Work) (s report.Sources, landings []*heddlev1.Landing, err error) {
	s = report.Sources{Run: run.GetStatus(), Now: time.Now()}
	s.Run.State = heddlev1.RunState_RUN_STATE_SUCCEEDED
	s.Plan, err = content.LoadPlan(q.blobs, s.Run.GetPlanSha256())
	if err != nil {
		return s, nil, err
	}
	segments, err := content.LoadSegments(q.blobs, s.Run)
	if err == nil {
		s.Plan, err = plan.Whole(s.Plan, segments)
	}
	if err != nil {
		return s, nil, err
	}
	plan.HideSecrets(s.Plan)
	err = q.store.View(func(r store.Reader) (err error) {
		for i := range work.Graph.Len() - 1 { // The last is the delivery.
			task, err := readTask(r, run.GetNumber(), work, i)
			if err != nil {
				return err
			}
			s.Run.Tasks = append(s.Run.Tasks, task.status)
		}
		landings, err = r.Landings(run.GetNumber(), 0, store.All)
		return err
	})
	if err != nil {
		return s, nil, err
	}
	for _, landing := range landings {
		changes, err := content.LoadChangeset(q.blobs, landing.GetChangesetSha256())
		if err != nil {
			return s, nil, err
		}
		s.Landings = append(s.Landings, report.Landing{Task: landing.GetTask(), Changes: changes})
	}
	return s, landings, nil
}

// commits makes one for each task and run, so that a revision adds to what was pushed before.
func (q *Runs) commits(
	run *heddlev1.Run, s report.Sources, landings []*heddlev1.Landing,
) (commits []*heddlev1.ParcelCommit, _ error) {
	type author struct{ run, task string }
	var authors []author
	var changes []manifest.Changeset
	for n, landing := range landings {
		authors = append(authors, author{cmp.Or(landing.GetKeptFrom(), run.GetId()), landing.GetTask()})
		changes = append(changes, s.Landings[n].Changes)
	}
	if len(manifest.Squash(changes)) == 0 {
		return nil, nil
	}
	scripts := map[string]string{}
	for _, spec := range s.Plan.GetTasks() {
		scripts[spec.GetId()] = spec.GetRun()
	}
	for n, group := range commit.Groups(authors, changes) {
		if n < maxCommits {
			// A command's first landing may be the one that takes its earlier change back.
			made := slices.IndexFunc(group.Landings, func(n int) bool { return !landings[n].GetTakesBack() })
			first := group.Landings[max(made, 0)]
			described, err := q.describe(authors[first].run, landings[first], scripts[authors[first].task])
			if err != nil {
				return nil, err
			}
			commits = append(commits, described)
		} else {
			commits[maxCommits-1].Message = "Apply the changes of the other tasks of " + run.GetName() + "\n"
		}
		last := commits[len(commits)-1]
		for _, n := range group.Landings {
			last.ChangesetsSha256 = append(last.ChangesetsSha256, landings[n].GetChangesetSha256())
		}
	}
	return commits, nil
}

// describe words and dates the commit of a landing, from what its run has on record.
func (q *Runs) describe(runID string, landing *heddlev1.Landing, script string) (*heddlev1.ParcelCommit, error) {
	run, err := q.Run(runID)
	if err != nil {
		return nil, err
	}
	attempts, err := q.Attempts(runID, landing.GetTask())
	if err != nil {
		return nil, err
	}
	work := commit.Work{Task: landing.GetTask(), Script: script, TakesBack: landing.GetTakesBack()}
	when := run.GetStatus().GetSubmittedAt()
	for _, attempt := range attempts {
		if attempt.GetStatus().GetNumber() != landing.GetAttempt() {
			continue
		}
		when = attempt.GetStatus().GetFinishedAt()
		work.Own = attempt.GetStatus().GetCommitMessage()
		if work.Answer, err = q.startOfAnswer(attempt); err != nil {
			return nil, err
		}
	}
	return &heddlev1.ParcelCommit{Message: commit.Message(work), Time: when.GetSeconds()}, nil
}

func (q *Runs) startOfAnswer(attempt *record.Attempt) (string, error) {
	receipt := content.FindReceipt(attempt, heddlev1.OutputKind_OUTPUT_KIND_ANSWER, nil)
	if receipt == nil {
		return "", nil
	}
	reader, err := content.OpenReceipt(q.blobs, attempt, receipt, 0)
	if err != nil {
		return "", err
	}
	defer reader.Close()
	text, err := io.ReadAll(io.LimitReader(reader, maxMessageSource))
	return strings.ToValidUTF8(string(text), ""), err
}
