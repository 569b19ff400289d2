package ledger

import (
	"fmt"
)

// supply says where a run's runners come from. Placement asks it, and so is the
// same on a laptop as in a fleet.
type supply interface {
	// allows reports whether a runner may have tasks with this demand. own says
	// that it serves only their run.
	allows(d *demand, own bool) bool
	// starting reports that the run's runner is on its way, which is no news.
	starting(r *run) bool
	// exhausted reports that no runner will come, or get better, for this demand.
	exhausted(r *run, d *demand) bool
	// describe names the runner that such a task waits for.
	describe(r *run, d *demand) string
}

// openFleet is a supply that any runner may join at any time.
type openFleet struct{}

// Beside a fleet, a user's machine does only what is meant to be done there.
func (openFleet) allows(d *demand, own bool) bool { return own == d.OwnRunner }
func (openFleet) starting(*run) bool              { return false }
func (openFleet) exhausted(*run, *demand) bool    { return false }

func (openFleet) describe(r *run, d *demand) string {
	if d.OwnRunner {
		return fmt.Sprintf("a runner on %s's own machine, which `heddle attach %s` starts there",
			r.harness.name(), r.id())
	}
	return d.Need.String()
}

// laptop is a supply of one runner for each run, which does all its tasks.
type laptop struct{ fleet *Fleet }

func (laptop) allows(*demand, bool) bool         { return true }
func (laptop) describe(_ *run, d *demand) string { return d.Need.String() }

func (s laptop) starting(r *run) bool { return !s.fleet.byKey[ownRunnerKey(r.id())].connected() }

// A tool that is withdrawn comes back, and may then work with another task's model.
func (s laptop) exhausted(r *run, d *demand) bool {
	own := s.fleet.byKey[ownRunnerKey(r.id())]
	return own.connected() && own.problem() == "" && own.withdrawn[d.Need.Tool] == ""
}
