//go:build cluster

package controlplane_test

import (
	"crypto/rand"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/heddle-run/heddle/internal/dev/e2e/s3"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestS3(t *testing.T) {
	store := s3.Start(t, s3.Options{})
	t.Setenv("AWS_ENDPOINT_URL_S3", "")
	t.Setenv("AWS_SESSION_TOKEN", "")
	for _, variable := range store.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	newBlobLocation = func() string { return s3.Location(rand.Text()) }
	defer func() { newBlobLocation = func() string { return "" } }()

	t.Run("GCRaces", TestGCRacesSubmissionsRetriesAndResults)
	t.Run("GCKeepsPromises", TestGCKeepsPromisesAcrossARestart)
	t.Run("GCKeepsWhatARetryBuildsOn", TestGCKeepsWhatARetryBuildsOn)
	t.Run("ResultsAreChecked", TestControllerChecksEveryResultItself)
	t.Run("GCTakesBlobsOutOfPacks", func(t *testing.T) {
		c := startController(t)
		tree := numbered("old", 100)
		tree["shared"] = "shared"
		must(c.admin.CancelRun(t.Context(), &heddlev1.CancelRunRequest{Run: c.admin.submit(tree, task("t"))}))
		c.admin.submit(files{"shared": "shared"}, task("t"))
		c.admin.collect(0)
		c.restart()
		var left int64
		for _, size := range store.Objects(strings.TrimPrefix(c.config.Blobs, s3.Location(""))) {
			left += size
		}
		if left > 1024 || !c.admin.holds("shared") || c.admin.holds(tree["old/1"]) {
			t.Errorf("%d bytes are left", left)
		}
	})
	t.Run("ResultWaitsForAStoreThatIsAway", func(t *testing.T) {
		c := startController(t)
		runner := c.join(asRunner, "one")
		w, run := runner.attach(), c.admin.submit(files{"in": "input"}, task("t", "out"))
		result, request := w.success(w.lease(), "", files{"out": "result"}), c.admin.prepare(files{"in": "other"},
			task("u"))
		c.restart(runner)
		store.Kill()
		w = runner.attach(result.GetAttempt())
		w.send(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Result{Result: result}})
		_, err := c.admin.SubmitRun(t.Context(), request)
		wantCode(t, "a submission", err, codes.Unavailable)
		store.Restart()
		for w.receive().GetAcks() == nil {
			w.send(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Heartbeat{Heartbeat: &heddlev1.Heartbeat{}}})
		}
		if got := c.admin.task(run, "t"); got.GetState() != heddlev1.TaskState_TASK_STATE_SUCCEEDED {
			t.Errorf("the task is %v", got)
		}
		must(c.admin.SubmitRun(t.Context(), request))
	})
}
