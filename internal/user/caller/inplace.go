package caller

import (
	"context"
	"fmt"
	"os"
	"slices"

	"google.golang.org/grpc"

	"github.com/heddle-run/heddle/internal/agent/resolve"
	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/core/plan"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	byHarness  = heddlev1.InPlaceMode_IN_PLACE_MODE_HARNESS
	byProducer = heddlev1.InPlaceMode_IN_PLACE_MODE_PRODUCER
)

// Wire is the connection itself, for the calls that a harness's attempt makes.
func (c *Conn) Wire() grpc.ClientConnInterface { return repeating{c.wire, c} }

// TaskService takes, finishes and releases in-place tasks.
func (c *Conn) TaskService() heddlev1.TaskServiceClient {
	return heddlev1.NewTaskServiceClient(c.Wire())
}

// InPlaceTasks lists the caller's tasks that can be taken, and then those that
// have been. An empty run or task matches all.
func (c *Conn) InPlaceTasks(ctx context.Context, runID, task string) ([]*heddlev1.InPlaceTask, error) {
	reply, err := c.TaskService().ListInPlaceTasks(ctx, &heddlev1.ListInPlaceTasksRequest{Run: runID, Task: task})
	return reply.GetTasks(), err
}

// CallsHarness reports whether an event says that a task can be taken.
func CallsHarness(event *heddlev1.Event) bool {
	return event.GetWaiting() == heddlev1.WaitKind_WAIT_KIND_HARNESS
}

// WaitOrHandOver is Wait for a caller who may be the run's harness, and so must
// not wait for itself. It also returns once tasks are the caller's to do.
func (c *Conn) WaitOrHandOver(ctx context.Context, run *heddlev1.Run) (_ *heddlev1.Run, own []*heddlev1.InPlaceTask, err error) {
	if run.GetInPlace() != byHarness {
		run, err = c.Wait(ctx, run)
		return run, nil, err
	}
	patient := c.Patient()
	if own, err = patient.InPlaceTasks(ctx, run.GetId(), ""); err != nil {
		return nil, nil, err
	}
	if own == nil {
		for event, err := range c.Watch(ctx, run, run.GetLastSeq()) {
			if err == nil && CallsHarness(event) {
				own, err = patient.InPlaceTasks(ctx, run.GetId(), "")
			}
			if err != nil {
				return nil, nil, err
			}
			if own != nil {
				break
			}
		}
	}
	run, err = patient.Run(ctx, run.GetId())
	return run, own, err
}

// ChooseInPlace settles who does a plan's in-place tasks. If nobody was asked for,
// that is the harness, unless a person is present and each role's model resolves
// on this host. why then says what did not.
func (c *Conn) ChooseInPlace(ctx context.Context, p *heddlev1.Plan, asked heddlev1.InPlaceMode, person bool) (why, err error) {
	tasks := plan.InPlace(p)
	if tasks == nil {
		return nil, nil
	}
	p.InPlace = byHarness
	if asked == byProducer || asked != byHarness && person {
		if why, err = c.unresolved(ctx, tasks, p.GetProfile()); err != nil {
			return nil, err
		}
		if why == nil {
			p.InPlace = byProducer
		} else if asked == byProducer {
			return nil, Invalid("--in-place producer: %w", why)
		}
	}
	if err := plan.CheckInPlace(p); err != nil {
		return nil, Invalid("%w", err)
	}
	return why, nil
}

// unresolved returns why a task's model cannot be called from this host.
func (c *Conn) unresolved(ctx context.Context, tasks []*heddlev1.TaskSpec, profile *heddlev1.Profile) (why, err error) {
	var producers []*heddlev1.Producer
	if c.HasState() {
		if err = c.Connect(ctx); err == nil {
			producers, err = c.Producers(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	producers = slices.DeleteFunc(producers, func(p *heddlev1.Producer) bool {
		_, missing := c.Keys().For(p, host.Name())
		return missing != nil
	})
	asked := map[string]bool{}
	for _, task := range tasks {
		members := task.GetPanel()
		if members == nil {
			members = []string{""}
		}
		for _, member := range members {
			route := task.GetRoute()
			question := fmt.Sprint(member, route.GetChoice(), route.GetRoleModel())
			if asked[question] {
				continue
			}
			asked[question] = true
			if _, why := resolve.Resolve(ctx, resolve.Request{
				Route: route, Override: member, Profile: profile, Roster: producers, RosterOnly: true, GatewayURL: os.Getenv("FAIGATE_BASE_URL"),
			}); why != nil {
				return fmt.Errorf("the model of task %s (role %s) cannot be called from this machine: %w", task.GetId(), task.GetRole(), why), ctx.Err()
			}
		}
	}
	return nil, nil
}
