package launch

import (
	"context"
	"time"
)

// stopPatience is how long TERM waits for a command that has been asked to stop.
const stopPatience = 2 * time.Second

// askFirst returns a context that ends as ctx does, but only once the command has had its chance
// to stop. Call release when the command is gone.
func askFirst(ctx context.Context, askToStop func() <-chan struct{}) (_ context.Context, release func()) {
	later, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	unwatch := context.AfterFunc(ctx, func() {
		select {
		case <-askToStop():
		case <-time.After(stopPatience):
		case <-later.Done():
		}
		stop(context.Cause(ctx))
	})
	return later, func() {
		unwatch()
		stop(nil)
	}
}
