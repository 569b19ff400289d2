package laptop

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestAControllerStaysForARunnerThatHasNotConnectedYet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var starting, left atomic.Bool
		starting.Store(true)
		go func() {
			NewController(starting.Load).AwaitQuiet(t.Context(), func() bool { return true })
			left.Store(true)
		}()
		time.Sleep(time.Minute)
		if left.Load() {
			t.Fatal("it left, so nobody can tell the runner that its run has ended")
		}
		starting.Store(false)
		time.Sleep(2 * linger)
		if !left.Load() {
			t.Error("it stays after the runner has ended")
		}
	})
}
