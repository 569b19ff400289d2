package submit

import (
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

// ChooseInPlace settles who does a plan's in-place tasks. If nobody was asked for,
// that is the harness, unless a person is present and each role's model resolves
// on this host. why then says what did not.
func ChooseInPlace(ctx context.Context, conn *caller.Conn, p *heddlev1.Plan, asked heddlev1.InPlaceMode, person bool) (why, err error) {
	tasks := plan.InPlace(p)
	if tasks == nil {
		return nil, nil
	}
	p.InPlace = heddlev1.InPlaceMode_IN_PLACE_MODE_HARNESS
	if asked == heddlev1.InPlaceMode_IN_PLACE_MODE_PRODUCER || asked != heddlev1.InPlaceMode_IN_PLACE_MODE_HARNESS && person {
		if why, err = unresolved(ctx, conn, tasks, p.GetProfile()); err != nil {
			return nil, err
		}
		if why == nil {
			p.InPlace = heddlev1.InPlaceMode_IN_PLACE_MODE_PRODUCER
		} else if asked == heddlev1.InPlaceMode_IN_PLACE_MODE_PRODUCER {
			return nil, caller.Invalid("--in-place producer: %w", why)
		}
	}
	if err := plan.CheckInPlace(p); err != nil {
		return nil, caller.Invalid("%w", err)
	}
	return why, nil
}

// unresolved returns why a task's model cannot be called from this host.
func unresolved(ctx context.Context, conn *caller.Conn, tasks []*heddlev1.TaskSpec, profile *heddlev1.Profile) (why, err error) {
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
				Route: route, Override: member, Profile: profile, Roster: producers, RosterOnly: true, GatewayURL: os.Getenv("FAIGATE_BASE_URL"),
			}); why != nil {
				return fmt.Errorf("the model of task %s (role %s) cannot be called from this machine: %w", task.GetId(), task.GetRole(), why), ctx.Err()
			}
		}
	}
	return nil, nil
}
