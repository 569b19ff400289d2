package submit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/fleet"
	"github.com/heddle-run/heddle/internal/user/home"
	"github.com/heddle-run/heddle/internal/user/producer"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// capacity is who could take a plan's tasks now.
type capacity struct {
	conn      *caller.Conn
	profile   *heddlev1.Profile
	workspace *heddlev1.Workspace
	// thisMachine is set on a laptop, and runners otherwise.
	thisMachine func(*heddlev1.TaskSpec) (key string, err error)
	runners     []*heddlev1.Runner
	producers   []*heddlev1.Producer
}

// findCapacity starts a laptop's controller only to read a roster that the plan needs.
func findCapacity(ctx context.Context, conn *caller.Conn, p *heddlev1.Plan) (*capacity, error) {
	c := &capacity{conn: conn, profile: p.GetProfile(), workspace: p.GetWorkspace()}
	laptop, err := conn.OnLaptop(ctx)
	if err != nil {
		return nil, err
	}
	if laptop {
		c.thisMachine = home.ThisMachine()
		drawsProducer := func(task *heddlev1.TaskSpec) bool { return roster.DrawOf(task, c.profile).Wanted }
		if !conn.HasState() || !slices.ContainsFunc(p.GetTasks(), drawsProducer) {
			return c, nil
		}
	}
	if err := conn.Connect(ctx); err != nil {
		return nil, err
	}
	if c.producers, err = producer.List(ctx, conn); err == nil && !laptop {
		c.runners, err = fleet.Runners(ctx, conn)
	}
	return c, err
}

// obstacle says why a task could not be placed now.
func (c *capacity) obstacle(task *heddlev1.TaskSpec) error {
	if err := roster.CheckTask(task, c.profile, c.producers); err != nil {
		return err
	}
	if c.thisMachine != nil {
		if _, err := c.thisMachine(task); err != nil {
			return err
		}
	} else if err := c.lacksRunner(task); err != nil {
		return err
	}
	draw := roster.DrawOf(task, c.profile)
	if !draw.Required {
		return nil
	}
	var first error
	for _, p := range draw.Eligible(c.producers) {
		err := c.cannotServe(p)
		if err == nil {
			return nil
		}
		if first == nil {
			first = fmt.Errorf("no producer for it can be used; %s: %w", p.GetName(), err)
		}
	}
	return first
}

func (c *capacity) lacksRunner(task *heddlev1.TaskSpec) error {
	need := plan.NeedOf(task)
	sandbox := plan.SandboxNeedOf(c.workspace, task)
	lack := fmt.Errorf("it needs %s, and none is online and able to work", need)
	for _, r := range c.runners {
		if !r.GetOnline() || r.GetProblem() != "" || r.GetOnlyRun() != "" || !need.MetBy(r) {
			continue
		}
		if url := plan.RepoOf(task); url != "" && !repo.Granted(r.GetRepos(), url) {
			lack = fmt.Errorf("it needs a runner that was granted %s, and none is online", url)
			continue
		}
		refusal := sandbox.Refusal(r.GetSandbox())
		if refusal == nil {
			return nil
		}
		lack = fmt.Errorf("it needs %s that can take it (%s: %w)", need, r.GetName(), refusal)
	}
	return lack
}

func (c *capacity) cannotServe(p *heddlev1.Producer) error {
	if c.thisMachine != nil {
		_, err := c.conn.Keys().For(p, host.Name())
		return err
	}
	// Those that can serve it come first.
	if hosts := p.GetStatus().GetHosts(); len(hosts) > 0 && hosts[0].GetProblem() != "" {
		return errors.New(hosts[0].GetProblem())
	}
	return nil
}

// belowFloor says which of a task's strengths no producer has together.
func (c *capacity) belowFloor(task *heddlev1.TaskSpec) string {
	draw := roster.DrawOf(task, c.profile)
	meets := func(p *heddlev1.Producer) bool { return roster.Lacks(p.GetStrengths(), draw.Floor) == nil }
	if len(draw.Floor) == 0 || slices.ContainsFunc(draw.Eligible(c.producers), meets) {
		return ""
	}
	return fmt.Sprintf("no producer meets the floor %v, so the best available will do, with a reservation", draw.Floor)
}

// capacityWarnings returns a warning for each reason why nobody could take a task, or
// only a producer below its floor.
func capacityWarnings(ctx context.Context, conn *caller.Conn, p *heddlev1.Plan) (warnings []string) {
	c, err := findCapacity(ctx, conn, p)
	if err != nil {
		return []string{"cannot tell whether a runner could take the tasks: " + err.Error()}
	}
	stuck := map[string][]string{}
	weak := map[string][]string{}
	tasks := p.GetTasks()
	if p.GetDeliver() != nil {
		tasks = append(slices.Clip(tasks), plan.DeliveryTask(p.GetDeliver()))
	}
	for _, task := range tasks {
		if task.GetApproval() != "" || plan.KindOfWork(task) == heddlev1.TaskKind_TASK_KIND_IN_PLACE {
			continue
		}
		if err := c.obstacle(task); err != nil {
			stuck[err.Error()] = append(stuck[err.Error()], task.GetId())
		} else if why := c.belowFloor(task); why != "" {
			weak[why] = append(weak[why], task.GetId())
		}
	}
	for _, why := range slices.Sorted(maps.Keys(stuck)) {
		warnings = append(warnings, fmt.Sprintf("nobody could take %s: %s", plain.Some(stuck[why]), why))
	}
	for _, why := range slices.Sorted(maps.Keys(weak)) {
		warnings = append(warnings, fmt.Sprintf("%s: %s", plain.Some(weak[why]), why))
	}
	return warnings
}
