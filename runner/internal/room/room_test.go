package room

import (
	"testing"
	"time"
)

func TestWhoeverHasWrittenMostGivesUpFirst(t *testing.T) {
	const disk = 100 << 30
	for written, want := range map[int64]time.Duration{
		0: 2 * time.Minute, 1 << 20: 2 * time.Minute, 4 << 20: 30 * time.Second, 1 << 30: 10 * time.Second, 26 << 30: 0,
	} {
		if got := patience(written, disk); got != want {
			t.Errorf("after %d bytes: got %v, want %v", written, got, want)
		}
	}
}
