package controlplane_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestHowOftenCallsEnterTheLoop(t *testing.T) {
	if newBlobLocation() != "" {
		t.Skip("in a bucket, storing a pack enters the loop too")
	}
	c := startController(t)
	c.stop()
	c.rounds = &atomic.Int64{}
	c.start()
	c.admin.reconnect()
	w := c.join(heddlev1.CallerKind_CALLER_KIND_RUNNER, "one").attach()
	var tasks []*heddlev1.TaskSpec
	for i := range 500 {
		tasks = append(tasks, task(fmt.Sprint("t", i), "out"))
	}
	run := c.admin.submit(nil, tasks...)
	lease := w.lease()

	enters := func(what string, want int64, call func()) {
		t.Helper()
		before := c.rounds.Load()
		call()
		if got := c.rounds.Load() - before; got != want {
			t.Errorf("%s entered the loop %d times, want %d", what, got, want)
		}
	}
	enters("a log chunk", 0, func() {
		must(w.AppendLog(t.Context(), &heddlev1.AppendLogRequest{
			Attempt: lease.GetAttempt(), Kind: heddlev1.OutputKind_OUTPUT_KIND_STDOUT, Data: []byte("text"),
		}))
	})
	enters("the status of 500 tasks", 1, func() {
		listed := must(c.admin.ListTasks(t.Context(), &heddlev1.ListTasksRequest{Run: run})).GetTasks()
		if reason := listed[499].GetReason(); reason != "waits for t0, which also writes out" {
			t.Errorf("the last task says %q", reason)
		}
	})
	for what, result := range map[string]func() *heddlev1.AttemptResult{
		"a result with enclosed files": func() *heddlev1.AttemptResult {
			return enclosing(lease, map[string]string{"out/a": "a"})
		},
		"an upload and its result": func() *heddlev1.AttemptResult {
			return w.success(lease, "", map[string]string{"out/b": "b"})
		},
	} {
		enters(what, 1, func() { w.report(result()) })
		state := c.admin.task(run, lease.GetTask().GetId()).GetState()
		if state != heddlev1.TaskState_TASK_STATE_SUCCEEDED {
			t.Errorf("after %s the task is %v", what, state)
		}
		lease = w.lease()
	}
}
