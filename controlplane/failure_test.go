package controlplane_test

import (
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestUndoneCheckpointDoesNotComeBack(t *testing.T) {
	c := startController(t)
	w := c.join(asRunner, "one").attach()
	flaky := agent("t", "a")
	flaky.MaxRetries = new(uint32(2))
	c.admin.submit(nil, flaky)
	for _, made := range []files{{"a": "a dead end"}, nil} {
		lease := w.lease()
		result := w.success(lease, "", made)
		result.ExitCode, result.Resumed = new(int32(1)), lease.GetCheckpointSha256() != ""
		if result.GetResumed() != (made == nil) {
			t.Fatalf("the lease is %v", lease)
		}
		w.report(result)
	}
	if lease := w.lease(); lease.GetCheckpointSha256() != "" {
		t.Errorf("the third lease is %v", lease)
	}
}

func TestLiveLogStaysWhenTheResultLacksIt(t *testing.T) {
	const stderr = heddlev1.OutputKind_OUTPUT_KIND_STDERR
	c := startController(t)
	w := c.join(asRunner, "one").attach()
	run := c.admin.submit(nil, task("t"))
	lease := w.lease()
	must(w.AppendLog(t.Context(), &heddlev1.AppendLogRequest{
		Attempt: lease.GetAttempt(), Kind: stderr, Data: []byte("the cause"),
	}))
	result := w.success(lease, "", nil)
	result.Outputs = result.Outputs[:1]
	w.report(result)
	got, err := must(c.admin.ReadOutput(t.Context(), &heddlev1.ReadOutputRequest{
		Run: run, Task: "t", Attempt: 1, Kind: stderr,
	})).Recv()
	if string(got.GetData()) != "the cause" {
		t.Errorf("stderr is %q, %v", got.GetData(), err)
	}
}
