package controlplane_test

import (
	"slices"
	"testing"

	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestHealthAndReflection(t *testing.T) {
	viewer := startController(t).join(heddlev1.CallerKind_CALLER_KIND_VIEWER, "probe")
	if got := must(healthv1.NewHealthClient(viewer.conn).Check(t.Context(),
		&healthv1.HealthCheckRequest{})); got.GetStatus() != healthv1.HealthCheckResponse_SERVING {
		t.Errorf("its health is %v", got)
	}
	stream := must(reflectionv1.NewServerReflectionClient(viewer.conn).ServerReflectionInfo(t.Context()))
	if err := stream.Send(&reflectionv1.ServerReflectionRequest{
		MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{},
	}); err != nil {
		t.Fatal(err)
	}
	services := must(stream.Recv()).GetListServicesResponse().GetService()
	if !slices.ContainsFunc(services, func(s *reflectionv1.ServiceResponse) bool {
		return s.GetName() == "heddle.v1.RunService"
	}) {
		t.Errorf("it lists %v", services)
	}
}
