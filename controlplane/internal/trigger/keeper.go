// Package trigger owns the work that no caller asks for: it fires triggers, polls forges
// through runners, and starts the rounds of upkeep. It runs beside the loop, and all
// that must last is in the ledger, so another term goes on where it left off.
package trigger

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/heddle-run/heddle/controlplane/internal/admit"
	"github.com/heddle-run/heddle/controlplane/internal/errand"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/query"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/internal/base/wake"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/text/plain"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const maxProblemBytes = 4 << 10

// Parts are what a Keeper works with.
type Parts struct {
	Loop     *loop.Loop
	Admitter *admit.Admitter
	Runs     *query.Runs
	Errands  *errand.Desk
	// Poll is the time between two looks at a repository.
	Poll   time.Duration
	Logger hclog.Logger
}

// Keeper serves one term. It is safe for concurrent use.
type Keeper struct {
	Parts
	// rescheduled is ready when some trigger may be due sooner.
	rescheduled chan struct{}
	looks       looks
}

// NewKeeper returns one that does nothing by itself until Run is called.
func NewKeeper(parts Parts) *Keeper {
	return &Keeper{Parts: parts, rescheduled: make(chan struct{}, 1), looks: looks{byRepo: map[string]*lookState{}}}
}

// Run works until ctx ends. The loop must end with it.
func (k *Keeper) Run(ctx context.Context) {
	var group sync.WaitGroup
	group.Go(func() { k.keepTime(ctx) })
	group.Go(func() { k.keepWatch(ctx) })
	group.Wait()
}

// Reschedule must follow a command that gives a trigger a time.
func (k *Keeper) Reschedule() { wake.Signal(k.rescheduled) }

// note runs a command that has no answer. A loop that has stopped says why itself.
func (k *Keeper) note(command loop.Command) { _ = k.Loop.Do(command) }

// start submits a run under the name of a trigger's or a pull request's owner.
func (k *Keeper) start(
	ownerID, ownerName string, req *heddlev1.SubmitRunRequest, origin admit.Origin,
) (*heddlev1.Run, error) {
	owner := ledger.Caller{ID: ownerID, Name: ownerName, Kind: heddlev1.CallerKind_CALLER_KIND_USER}
	reply, err := k.Admitter.Start(owner, req, origin)
	return reply.GetRun(), err
}

// overtaken reports whether a start failed only because the ledger has moved on.
func overtaken(err error) bool {
	return errors.Is(err, refusal.ErrConflict) || errors.Is(err, ledger.ErrStale) || errors.Is(err, loop.ErrStopped)
}

// problemOf words an error for the record. Nil is no problem.
func problemOf(err error) string {
	if err == nil {
		return ""
	}
	return plain.Shorten(plain.Text(errcode.Explain(err)), maxProblemBytes)
}
