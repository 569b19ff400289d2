package controlplane_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestDamagedPlanFailsItsRunAndNotTheController(t *testing.T) {
	c := startController(t)
	runner := c.join(asRunner, "one")
	w := runner.attach()
	request := c.admin.prepare(nil, task("the-first-task", "a"), task("second"), task("third"))
	run := must(c.admin.SubmitRun(t.Context(), request)).GetRun().GetId()
	w.report(w.success(w.lease(), "", files{"a": "1"}))
	w.lease()
	c.stop()
	err := filepath.WalkDir(filepath.Join(c.config.Dir, "blobs"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		spoilt := strings.ReplaceAll(string(must(os.ReadFile(path))), "the-first-task", "the-wrong-task")
		if err := os.Remove(path); err != nil {
			return err
		}
		return os.WriteFile(path, []byte(spoilt), 0o600)
	})
	if err != nil {
		t.Fatal(err)
	}
	c.start()
	c.admin.reconnect()
	runner.reconnect()
	runner.attach()

	if got := c.admin.task(run, "the-first-task"); got.GetState() != heddlev1.TaskState_TASK_STATE_SUCCEEDED {
		t.Errorf("the finished task is %v", got)
	}
	got := must(c.admin.GetRun(t.Context(), &heddlev1.GetRunRequest{Run: run})).GetRun()
	if got.GetState() != heddlev1.RunState_RUN_STATE_FAILED ||
		!strings.Contains(got.GetReason(), request.GetPlanSha256()) || got.GetHead() != 1 {
		t.Errorf("the run is %v", got)
	}
}
