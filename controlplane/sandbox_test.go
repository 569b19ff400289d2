package controlplane_test

import (
	"testing"

	"google.golang.org/protobuf/proto"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestAnAttemptKeepsItsSandboxAndItsNetwork(t *testing.T) {
	c := startController(t)
	w := c.join(asRunner, "one").attach()
	run := c.admin.submit(nil, task("t"))
	result := w.success(w.lease(), "", nil)
	result.Sandbox = heddlev1.SandboxLevel_SANDBOX_LEVEL_FULL
	result.Network = &heddlev1.NetworkUse{Reached: []string{"a.example:443"}, Refused: []string{"b.example"}}
	w.report(result)
	attempt := c.admin.task(run, "t").GetAttempts()[0]
	if attempt.GetSandbox() != result.GetSandbox() || !proto.Equal(attempt.GetNetwork(), result.GetNetwork()) {
		t.Errorf("the attempt is %v", attempt)
	}
}

func TestTheLiveLogOfServicesIsKeptLikeTheOthers(t *testing.T) {
	const services = heddlev1.OutputKind_OUTPUT_KIND_SERVICES
	c := startController(t)
	runner := c.join(asRunner, "one")
	w := runner.attach()
	run := c.admin.submit(nil, task("t"))
	must(w.AppendLog(t.Context(), &heddlev1.AppendLogRequest{
		Attempt: w.lease().GetAttempt(), Kind: services, Data: []byte("3000 | up"),
	}))
	c.restore(c.admin.backup(nil), runner)
	stream := must(c.admin.ReadOutput(t.Context(), &heddlev1.ReadOutputRequest{
		Run: run, Task: "t", Attempt: 1, Kind: services,
	}))
	if got := string(must(stream.Recv()).GetData()); got != "3000 | up" {
		t.Errorf("after a restore the log is %q", got)
	}
}
