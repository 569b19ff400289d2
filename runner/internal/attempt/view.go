package attempt

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/core/manifest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/agent"
	"github.com/heddle-run/heddle/runner/internal/leaks"
	"github.com/heddle-run/heddle/runner/internal/workspace"
)

// This file lets a person see what a running attempt has changed.

var errNoView = errors.New("it is not at work just now, but is being prepared or collected; try again in a moment")

// looking is one way to find an attempt's edits.
type looking func(context.Context) (workspace.Edits, error)

// view lets other goroutines look, one at a time, until it is shut.
type view struct {
	look    looking
	secrets mask.Secrets
	open    context.Context //nolint:containedctx // It ends every look, so that none holds up the attempt.
	turn    sync.Mutex
}

// show offers a way to look. The function that it returns ends that, and returns once nobody is looking.
func (a *attempt) show(look looking) (shut func()) {
	open, stop := context.WithCancel(context.Background())
	v := &view{look: look, secrets: a.secrets(), open: open}
	a.host.views.Store(a.lease.GetAttempt(), v)
	return func() {
		a.host.views.Delete(a.lease.GetAttempt())
		stop()
		v.turn.Lock()
		defer v.turn.Unlock()
	}
}

// inView lets people look at the folder while work runs in it.
func (a *attempt) inView(work func(context.Context) (agent.Outcome, error)) func(context.Context) (agent.Outcome, error) {
	return func(ctx context.Context) (agent.Outcome, error) {
		if viewable, ok := a.workspace.(workspace.Viewable); ok {
			defer a.show(viewable.EditsSoFar)()
		}
		return work(ctx)
	}
}

// showCollected is for the time of verify, whose own edits are none of the task's.
func (a *attempt) showCollected(changes manifest.Changeset) (shut func()) {
	viewable, ok := a.workspace.(workspace.Viewable)
	if !ok {
		return func() {}
	}
	return a.show(func(context.Context) (workspace.Edits, error) { return viewable.CollectedEdits(changes) })
}

// editsOf answers an errand. As with a change that is collected, no secret leaves the host.
func (h *Host) editsOf(ctx context.Context, errand *heddlev1.Errand) (*heddlev1.ErrandDone, error) {
	found, _ := h.views.Load(errand.GetEditsOf())
	v, ok := found.(*view)
	if !ok {
		return nil, errNoView
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(v.open, cancel)()
	v.turn.Lock()
	defer v.turn.Unlock()
	if v.open.Err() != nil {
		return nil, errNoView
	}
	edits, err := v.look(ctx)
	if err == nil {
		inspection := leaks.Inspect(v.secrets, edits)
		if err = inspection.CheckChange(edits.Changes); err == nil {
			err = inspection.Fault("the change")
		}
	}
	switch {
	case v.open.Err() != nil:
		return nil, errNoView
	case err != nil:
		return nil, errors.New(v.secrets.Hide(err.Error()))
	}
	return &heddlev1.ErrandDone{
		Id: errand.GetId(), Changeset: edits.Changes.Marshal(), Contents: slices.Collect(maps.Values(edits.Contents)),
	}, nil
}
