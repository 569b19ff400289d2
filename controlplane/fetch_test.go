package controlplane_test

import (
	"testing"

	"github.com/heddle-run/heddle/internal/base/digest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// A runner sends only what it believes that the controller lacks, and a sweep can prove it wrong.
func TestAFetchThatNamesWhatTheControllerLacksIsTriedAgain(t *testing.T) {
	for name, tc := range map[string]struct {
		planSHA256 string
		kind       heddlev1.FailureKind
		final      bool
	}{
		"bytes that are not there": {digest.Of([]byte("gone")).String(),
			heddlev1.FailureKind_FAILURE_KIND_EVIDENCE, false},
		"what no other try would mend": {"no digest",
			heddlev1.FailureKind_FAILURE_KIND_REFUSED, true},
	} {
		t.Run(name, func(t *testing.T) {
			c := startController(t)
			w := c.join(asRunner, "one").attachGranted()
			must(c.admin.SubmitRun(t.Context(), &heddlev1.SubmitRunRequest{Id: "fetchedtwice", Repo: shopURL, PlanPath: "heddle.yaml"}))
			lease := w.lease()
			result := w.success(lease, "", nil)
			result.Fetched = &heddlev1.Fetched{PlanSha256: tc.planSHA256}
			w.report(result)
			task := c.admin.task(lease.GetRun(), lease.GetTask().GetId())
			if task.GetAttempts()[0].GetFailure().GetKind() != tc.kind ||
				(task.GetState() == heddlev1.TaskState_TASK_STATE_FAILED) != tc.final {
				t.Errorf("the task is %v", task)
			}
		})
	}
}
