package room

import (
	"testing"
	"time"
)

func TestWhoeverHasWrittenMostGivesUpFirst(t *testing.T) {
	const disk = 100 << 30
	for written, want := range map[int64]time.Duration{
		0: 10 * time.Minute, 1 << 20: 10 * time.Minute, 10 << 20: time.Minute, 1 << 30: 10 * time.Second, 26 << 30: 0,
	} {
		if got := patience(written, disk); got != want {
			t.Errorf("after %d bytes: got %v, want %v", written, got, want)
		}
	}
}
