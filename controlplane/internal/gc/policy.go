package gc

import (
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Policy says which finished runs are due. The zero Policy finds none.
type Policy struct {
	// Before is the time before which a run must have finished.
	Before time.Time
	// Keep is how many of the newest finished runs stay in any case.
	Keep int
}

// Chooser is shown every run, newest first, and picks those to remove.
type Chooser struct {
	Policy
	// Needed has the ids of the runs that must stay. A retry that stays adds the
	// run that it retries, whose attempts it shows and whose changes `apply` undoes.
	Needed map[string]bool
	// MarkForRemoval has the last word.
	MarkForRemoval func(run string) bool
	// Spared counts the runs that were due but needed.
	Spared int

	finished int
}

// Removes reports whether a run is to go.
func (c *Chooser) Removes(run *record.Run) bool {
	status := run.GetStatus()
	if status.GetState() != heddlev1.RunState_RUN_STATE_RUNNING {
		c.finished++
		if c.finished > c.Keep && status.GetFinishedAt().AsTime().Before(c.Before) {
			if !c.Needed[status.GetId()] && c.MarkForRemoval(status.GetId()) {
				return true
			}
			c.Spared++
		}
	}
	if earlier := status.GetRetryOf(); earlier != "" {
		c.Needed[earlier] = true
	}
	return false
}
