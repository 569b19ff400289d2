package ledger

import (
	"fmt"

	"github.com/heddle-run/heddle/controlplane/internal/schedule"
	"github.com/heddle-run/heddle/internal/core/repo"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// supply says where a run's runners come from. Placement asks it, and so is the
// same on a laptop as in a fleet.
type supply interface {
	// allows reports whether a runner may have tasks with this demand. own says
	// that it serves only their run.
	allows(d *demand, own bool) bool
	// grants reports whether a runner may fetch and push a repository.
	grants(hello *heddlev1.Hello, url string) bool
	// starting reports that the run's runner is on its way, which is no news.
	starting(r *run) bool
	// exhausted reports that no runner will come, or get better, for this demand.
	exhausted(r *run, d *demand) bool
	// describe names the runner that such a task waits for.
	describe(r *run, d *demand) string
	// shared returns the slots that all runners have between them, if there is such a limit.
	shared() (_ schedule.Load, limited bool)
}

// openFleet is a supply that any runner may join at any time.
type openFleet struct{}

// Beside a fleet, a user's machine does only what is meant to be done there.
func (openFleet) allows(d *demand, own bool) bool { return own == d.OwnRunner }
func (openFleet) starting(*run) bool              { return false }
func (openFleet) exhausted(*run, *demand) bool    { return false }
func (openFleet) shared() (schedule.Load, bool)   { return schedule.Load{}, false }

func (openFleet) grants(hello *heddlev1.Hello, url string) bool {
	return repo.Granted(hello.GetRepos(), url)
}

func (openFleet) describe(r *run, d *demand) string {
	if d.Repo != "" {
		return "a runner that was granted " + d.Repo + " with --repo"
	}
	if d.OwnRunner {
		return fmt.Sprintf("a runner on %s's own machine, which `heddle attach %s` starts there",
			r.harness.name(), r.id())
	}
	return d.Need.String()
}

// laptop is a supply of one runner for each run, which does all its tasks.
type laptop struct {
	fleet *Fleet
	// slots are those that the machine has by default.
	slots int
}

func (laptop) allows(*demand, bool) bool           { return true }
func (laptop) grants(*heddlev1.Hello, string) bool { return true }
func (laptop) describe(_ *run, d *demand) string   { return d.Need.String() }

func (s laptop) starting(r *run) bool { return !s.fleet.byKey[ownRunnerKey(r.id())].connected() }

// A tool that is withdrawn comes back, and may then work with another task's model.
func (s laptop) exhausted(r *run, d *demand) bool {
	own := s.fleet.byKey[ownRunnerKey(r.id())]
	return own.connected() && own.problem() == "" && own.withdrawn[d.Need.Tool] == ""
}

// A runner that is not connected has died, and its processes with it.
func (s laptop) shared() (schedule.Load, bool) {
	return schedule.OneMachine(s.slots, s.fleet.online, (*runner).load), true
}

// crowded reports that the runs have taken all the slots that they share.
func crowded(s supply) bool {
	load, limited := s.shared()
	return limited && load.Free() == 0
}

// crowdWait is why a run with room on its own runner gets no slot. Its Reason is empty if that is not so.
func (r *run) crowdWait() Wait {
	load, limited := r.supply.shared()
	others := load.Busy - int(r.counts().GetRunning())
	if !limited || load.Free() > 0 || others <= 0 {
		return Wait{}
	}
	return Wait{heddlev1.WaitKind_WAIT_KIND_SLOT,
		fmt.Sprintf("waits for a free slot: other runs have %d of this machine's %d", others, load.Slots)}
}
