package tree

import (
	"cmp"
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"
)

// InParallel calls do for each index below count, until one fails.
func InParallel(ctx context.Context, count int, do func(i int) error) error {
	return inStrides(ctx, count, func(from, to int) error {
		for i := from; i < to; i++ {
			if err := do(i); err != nil {
				return err
			}
		}
		return nil
	})
}

func inStrides(ctx context.Context, count int, do func(from, to int) error) error {
	// Neighbours share a folder, whose lock they would fight over, and which each stride opens anew.
	stride := max(32, count/128)
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), 8))
	for from := 0; from < count && running.Err() == nil; from += stride {
		group.Go(func() error { return do(from, min(from+stride, count)) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
