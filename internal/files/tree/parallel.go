package tree

import (
	"cmp"
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"
)

// InParallel calls do for each index below count, until one fails.
func InParallel(ctx context.Context, count int, do func(i int) error) error {
	const stride = 32 // Neighbours share a folder, whose lock they would fight over.
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), 8))
	for start := 0; start < count && running.Err() == nil; start += stride {
		group.Go(func() error {
			for i := start; i < min(start+stride, count); i++ {
				if err := do(i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
