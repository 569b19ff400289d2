package submit

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/heddle-run/heddle/internal/agent/resolve"
	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/producer"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	byHarness  = heddlev1.InPlaceMode_IN_PLACE_MODE_HARNESS
	byProducer = heddlev1.InPlaceMode_IN_PLACE_MODE_PRODUCER
)

// wantedInPlace is who was asked for, else who did the in-place tasks of the run
// that is retried, else a producer for a person and the harness for a program.
func (r Request) wantedInPlace() heddlev1.InPlaceMode {
	byDefault := byHarness
	if r.Attended {
		byDefault = byProducer
	}
	return cmp.Or(r.InPlace, r.RetryOf.GetInPlace(), byDefault)
}

// chooseInPlace settles who does a plan's in-place tasks. A producer needs each
// role's model to resolve on this host. Unless one was asked for, the harness
// stands in otherwise, and a warning says why.
func (r Request) chooseInPlace(ctx context.Context, conn *caller.Conn, p *heddlev1.Plan) (warnings []string, _ error) {
	tasks := plan.InPlace(p)
	if tasks == nil {
		return nil, nil
	}
	if conn.ForOthers() {
		return nil, caller.Invalid("%s is done in place, on its submitter's machine; run `heddle retry %s` there",
			tasks[0].GetId(), r.RetryOf.GetId())
	}
	p.InPlace = r.wantedInPlace()
	if p.GetInPlace() == byProducer {
		why, err := unresolved(ctx, conn, tasks, p.GetProfile())
		switch {
		case err != nil:
			return nil, err
		case why != nil && r.InPlace == byProducer:
			return nil, caller.Invalid("--in-place producer: %w", why)
		case why != nil:
			p.InPlace = byHarness
			warnings = []string{why.Error()}
		}
	}
	if err := plan.CheckInPlace(p); err != nil {
		return nil, caller.Invalid("%w", err)
	}
	return warnings, nil
}

// unresolved returns why a task's model cannot be called from this host.
func unresolved(
	ctx context.Context, conn *caller.Conn, tasks []*heddlev1.TaskSpec, profile *heddlev1.Profile,
) (why, err error) {
	var producers []*heddlev1.Producer
	if conn.HasState() {
		if err = conn.Connect(ctx); err == nil {
			producers, err = producer.List(ctx, conn)
		}
		if err != nil {
			return nil, err
		}
	}
	producers = slices.DeleteFunc(producers, func(p *heddlev1.Producer) bool {
		_, missing := conn.Keys().For(p, host.Name())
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
				Route:      route,
				Override:   member,
				Profile:    profile,
				Roster:     producers,
				RosterOnly: true,
				GatewayURL: os.Getenv("FAIGATE_BASE_URL"),
			}); why != nil {
				return fmt.Errorf("the model of task %s (role %s) cannot be called from this machine: %w",
					task.GetId(), task.GetRole(), why), ctx.Err()
			}
		}
	}
	return nil, nil
}
