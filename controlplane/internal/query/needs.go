package query

import (
	"slices"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// AddNeeds says in each run what it needs a person for. It asks the loop at most once.
func (q *Runs) AddNeeds(runs []*heddlev1.Run) error {
	waits := func(run *heddlev1.Run) bool { return run.GetCounts().GetWaiting() > 0 }
	if !slices.ContainsFunc(runs, waits) {
		return nil
	}
	return q.loop.Inspect(func(l *ledger.Ledger) {
		for _, run := range runs {
			if waits(run) {
				run.Needs, run.NeedCount = l.Runs.Needs(run.GetId())
			}
		}
	})
}
