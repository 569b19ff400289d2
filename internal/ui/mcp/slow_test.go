package mcp

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestSlowCallReturnsInTimeAndIsDoneOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := newSlowCalls(t.Context())
		started := 0
		defer calls.close()
		verify := func(ctx context.Context) (*sdk.CallToolResult, error) {
			started++
			time.Sleep(100 * time.Second)
			return &sdk.CallToolResult{}, ctx.Err()
		}
		for i, wantResult := range []bool{false, false, true} {
			// Each call has a context of its own, which ends with it.
			ctx, cancel := context.WithCancel(t.Context())
			began := time.Now()
			result, err := calls.join(ctx, "finish", true, patience, verify)
			cancel()
			if took := time.Since(began); err != nil || (result != nil) != wantResult || took >= 50*time.Second {
				t.Fatalf("call %d gave %v and %v after %v", i+1, result, err, took)
			}
		}
		_, _ = calls.join(t.Context(), "finish", true, time.Hour, verify)
		if started != 2 {
			t.Errorf("three calls that joined and one that came later started the work %d times", started)
		}
	})
}

func TestCallsAtOnceShareOnlyWhatMayBeShared(t *testing.T) {
	for share, want := range map[bool]int32{true: 1, false: 2} {
		synctest.Test(t, func(t *testing.T) {
			calls := newSlowCalls(t.Context())
			defer calls.close()
			var started atomic.Int32
			setUp := func(context.Context) (*sdk.CallToolResult, error) {
				started.Add(1)
				time.Sleep(patience + time.Second)
				return &sdk.CallToolResult{}, nil
			}
			for _, wantResult := range []bool{false, true} {
				var agents sync.WaitGroup
				for range 2 {
					agents.Go(func() {
						result, err := calls.join(t.Context(), "take", share, patience, setUp)
						if err != nil || (result != nil) != wantResult {
							t.Errorf("share=%v: got %v and %v", share, result, err)
						}
					})
				}
				agents.Wait()
			}
			if started.Load() != want {
				t.Errorf("share=%v: the work started %d times", share, started.Load())
			}
		})
	}
}
