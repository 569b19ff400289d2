// Package triggers owns a user's calls about what starts runs by itself, and about the
// pull requests that a controller watches. Each connects if need be.
package triggers

import (
	"context"
	"path"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// call makes one call to a deployed controller. It starts none, since a laptop's would only refuse.
func call[Request, Reply any](
	ctx context.Context, conn *caller.Conn, request Request,
	method func(heddlev1.TriggerServiceClient, context.Context, Request, ...grpc.CallOption) (Reply, error),
) (reply Reply, _ error) {
	if laptop, err := conn.OnLaptop(ctx); err != nil {
		return reply, err
	} else if laptop {
		return reply, errcode.NoController.Wrap(
			caller.Conflict("triggers need a deployed controller, since a laptop's leaves when no run is under way"))
	}
	if err := conn.Connect(ctx); err != nil {
		return reply, err
	}
	return method(heddlev1.NewTriggerServiceClient(conn.Wire()), ctx, request)
}

// List lists the triggers, by name. A laptop has none.
func List(ctx context.Context, conn *caller.Conn) ([]*heddlev1.Trigger, error) {
	if laptop, err := conn.OnLaptop(ctx); laptop || err != nil {
		return nil, err
	}
	return caller.AllPages(func(token string) ([]*heddlev1.Trigger, string, error) {
		request := &heddlev1.ListTriggersRequest{PageToken: token}
		page, err := call(ctx, conn, request, heddlev1.TriggerServiceClient.ListTriggers)
		return page.GetTriggers(), page.GetNextPageToken(), err
	})
}

// PullRequests lists the open ones that runs have delivered. A laptop watches none.
func PullRequests(ctx context.Context, conn *caller.Conn) ([]*heddlev1.PullRequest, error) {
	if laptop, err := conn.OnLaptop(ctx); laptop || err != nil {
		return nil, err
	}
	return caller.AllPages(func(token string) ([]*heddlev1.PullRequest, string, error) {
		request := &heddlev1.ListPullRequestsRequest{PageToken: token}
		page, err := call(ctx, conn, request, heddlev1.TriggerServiceClient.ListPullRequests)
		return page.GetPullRequests(), page.GetNextPageToken(), err
	})
}

// Add adds a trigger, once a runner has tried its repository and its plan.
func Add(ctx context.Context, conn *caller.Conn, spec *heddlev1.TriggerSpec) (*heddlev1.AddTriggerResponse, error) {
	if _, err := proto.Marshal(spec); err != nil {
		return nil, caller.Invalid("a trigger's name, vars and other settings must be UTF-8 text")
	}
	spec = proto.CloneOf(spec)
	if spec.GetPlanPath() != "" {
		spec.PlanPath = path.Clean(spec.GetPlanPath())
	}
	return call(ctx, conn, &heddlev1.AddTriggerRequest{Spec: spec}, heddlev1.TriggerServiceClient.AddTrigger)
}

// Fire starts a trigger's run now. issue is for a label, and otherwise zero.
func Fire(ctx context.Context, conn *caller.Conn, name string, issue uint64) (*heddlev1.Run, error) {
	request := &heddlev1.FireTriggerRequest{Name: caller.Text(name), Run: link.NewRunID(), Issue: issue}
	reply, err := call(ctx, conn, request, heddlev1.TriggerServiceClient.FireTrigger)
	return reply.GetRun(), err
}

// Pause stops a trigger's firings, or with false lets them go on.
func Pause(ctx context.Context, conn *caller.Conn, name string, paused bool) (*heddlev1.Trigger, error) {
	request := &heddlev1.PauseTriggerRequest{Name: caller.Text(name), Paused: paused}
	reply, err := call(ctx, conn, request, heddlev1.TriggerServiceClient.PauseTrigger)
	return reply.GetTrigger(), err
}

// Remove removes a trigger, and returns it as it was.
func Remove(ctx context.Context, conn *caller.Conn, name string) (*heddlev1.Trigger, error) {
	request := &heddlev1.RemoveTriggerRequest{Name: caller.Text(name)}
	reply, err := call(ctx, conn, request, heddlev1.TriggerServiceClient.RemoveTrigger)
	return reply.GetTrigger(), err
}
