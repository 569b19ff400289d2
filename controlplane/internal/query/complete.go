package query

import (
	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/internal/core/report"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Complete adds its tasks and its reservations to a finished run, as a client does.
func (q *Runs) Complete(run *heddlev1.Run) error {
	run.Tasks = nil
	for more := true; more; {
		page, err := q.Tasks(&heddlev1.ListTasksRequest{Run: run.GetId()}, len(run.GetTasks()))
		if err != nil {
			return err
		}
		run.Tasks = append(run.Tasks, page.GetTasks()...)
		more = page.GetNextPageToken() != ""
	}
	var p *heddlev1.Plan
	if report.NeedsPlan(run) {
		var err error
		// A plan that is lost must not hide the run; the reservations say so.
		if p, err = content.LoadPlan(q.blobs, run.GetPlanSha256()); err != nil && !content.IsLost(err) {
			return err
		}
	}
	run.Reservations = report.Reservations(run, p)
	return nil
}

// Answer returns up to limit bytes from the end of what an agent answered last. One that is lost is empty.
func (q *Runs) Answer(runID, taskID string, limit int64) (string, error) {
	attempts, err := q.Attempts(runID, taskID)
	if err != nil || len(attempts) == 0 {
		return "", err
	}
	answer, err := q.endOf(attempts[len(attempts)-1], heddlev1.OutputKind_OUTPUT_KIND_ANSWER, limit)
	if content.IsLost(err) {
		return "", nil
	}
	return answer, err
}
