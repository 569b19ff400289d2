// Package retry owns how a runner rides out a controller that is away: which
// failures pass, and how long to pause.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// maxDoubtful bounds the tries after failures that may be a cut connection or a
// lasting fault.
const maxDoubtful = 5

// Pauses returns pauses that start short and grow to at most two seconds.
func Pauses() backoff.BackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval:     20 * time.Millisecond,
		Multiplier:          1.7,
		RandomizationFactor: 0.25,
		MaxInterval:         1600 * time.Millisecond,
	}
}

// Sleep reports whether the pause passed before ctx ended.
func Sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pause):
		return true
	}
}

// Do repeats call until it succeeds, fails for good, or ctx ends. waiting, if
// set, is told of each kind of failure that Do waits out.
func Do(ctx context.Context, waiting func(error), call func() error) error {
	pauses, doubtful, told := Pauses(), 0, codes.OK
	for {
		err := call()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		code := status.Code(err)
		switch code {
		case codes.Unavailable, codes.DeadlineExceeded, codes.Aborted, codes.ResourceExhausted:
		case codes.Internal, codes.Canceled:
			doubtful++
			if doubtful == maxDoubtful {
				return err
			}
		default:
			return err
		}
		if waiting != nil && code != told {
			told = code
			waiting(err)
		}
		if !Sleep(ctx, pauses.NextBackOff()) {
			return context.Cause(ctx)
		}
	}
}

// Call is Do for one remote call.
func Call[Request, Reply any](
	ctx context.Context, method func(context.Context, Request, ...grpc.CallOption) (Reply, error), request Request,
) (reply Reply, _ error) {
	err := Do(ctx, nil, func() (err error) {
		reply, err = method(ctx, request)
		return err
	})
	return reply, err
}

// InParts is Do for a call that keeps nothing of a list unless it gets through
// all of it. It offers less after each failure and more after each success, so
// a link that is often cut still makes progress.
func InParts[T any](ctx context.Context, waiting func(error), items []T, call func([]T) error) error {
	for size := len(items); len(items) > 0; size = min(2*size, len(items)) {
		if err := Do(ctx, waiting, func() error {
			err := call(items[:size])
			if err != nil {
				size = (size + 1) / 2
			}
			return err
		}); err != nil {
			return err
		}
		items = items[size:]
	}
	return nil
}
