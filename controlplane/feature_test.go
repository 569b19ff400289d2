package controlplane_test

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestPlanFromANewerClientIsRefused(t *testing.T) {
	c := startController(t)
	newer := task("t")
	newer.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 1))
	_, err := c.admin.SubmitRun(t.Context(), c.admin.prepare(nil, newer))
	if status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), "upgrade the controller") {
		t.Errorf("got %v", err)
	}
}

func TestRunnerIsListedWithItsFeatures(t *testing.T) {
	c := startController(t)
	stream := must(c.join(heddlev1.CallerKind_CALLER_KIND_RUNNER, "one").Attach(t.Context()))
	hello := &heddlev1.Hello{
		Protocol: link.Protocol, Incarnation: "first", MachineId: "machine", Slots: 1, Features: []string{"history"},
	}
	if err := stream.Send(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Hello{Hello: hello}}); err != nil {
		t.Fatal(err)
	}
	must(stream.Recv())
	listed := must(c.admin.ListRunners(t.Context(), &heddlev1.ListRunnersRequest{})).GetRunners()[0]
	if !slices.Equal(listed.GetFeatures(), hello.GetFeatures()) {
		t.Errorf("it is listed as %v", listed)
	}
}
