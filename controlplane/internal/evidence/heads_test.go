package evidence

import (
	"slices"
	"testing"
	"time"
)

func TestLargeTreesMakeRoomOnceTheyAreOutOfUse(t *testing.T) {
	hs, now := newHeads(), time.Time{}
	use := func(run string, files int, want ...string) {
		t.Helper()
		hs.weigh(hs.get(run, now), files, now)
		if kept := hs.recent.Keys(); !slices.Equal(kept, want) {
			t.Errorf("after %s it has %v, want %v", run, kept, want)
		}
	}
	use("a", maxHeadFiles, "a")
	use("b", maxHeadFiles/2, "a", "b")
	now = now.Add(headInUse)
	use("c", maxHeadFiles/2, "b", "c")
	hs.forget("b")
	now = now.Add(headInUse)
	use("d", maxHeadFiles/2, "c", "d")
	use("huge", 2*maxHeadFiles, "d", "huge")
}
