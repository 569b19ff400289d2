package tree

import (
	"context"
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// InParallel calls do for each index below count, until one fails.
func InParallel(ctx context.Context, count int, do func(i int) error) error {
	const stride = 32 // Neighbours share a folder, whose lock they would fight over.
	var next atomic.Int64
	work := func(ctx context.Context) error {
		for ctx.Err() == nil {
			end := int(next.Add(stride))
			if end-stride >= count {
				return nil
			}
			for i := end - stride; i < min(end, count); i++ {
				if err := do(i); err != nil {
					return err
				}
			}
		}
		return ctx.Err()
	}
	if count <= stride {
		return work(ctx)
	}
	group, ctx := errgroup.WithContext(ctx)
	for range min(runtime.GOMAXPROCS(0), 8, (count+stride-1)/stride) {
		group.Go(func() error { return work(ctx) })
	}
	return group.Wait()
}
