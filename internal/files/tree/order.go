package tree

import (
	"cmp"
	"slices"
	"time"

	"github.com/heddle-run/heddle/internal/core/manifest"
)

// Files keep their order in time, but not the times themselves. One that is written
// must look newer than all that was built before, or a build would not redo it.

// TimeStep is the least distance between the times of two files that are not equally old.
const TimeStep = int64(time.Microsecond)

// SetOrder gives each of files that exists its Order, by the time that mtime returns for its index.
func SetOrder(files manifest.Changeset, mtime func(i int) int64) {
	times := make([]int64, 0, len(files))
	for i, e := range files {
		if e.After.Exists() {
			times = append(times, mtime(i))
		}
	}
	slices.Sort(times)
	times = slices.Compact(times)
	for i, e := range files {
		if e.After.Exists() {
			place, _ := slices.BinarySearch(times, mtime(i))
			files[i].Order = uint32(place) + 1
		}
	}
}

// KeepOrder gives files below root, which have just been written, times that follow their Order.
func KeepOrder(root string, files manifest.Changeset) error {
	var ordered manifest.Changeset
	for _, e := range files {
		if e.Order > 0 && e.After.Exists() {
			ordered = append(ordered, e)
		}
	}
	if len(ordered) < 2 {
		return nil
	}
	slices.SortFunc(ordered, func(a, b manifest.Entry) int { return cmp.Compare(a.Order, b.Order) })
	at := time.Now().UnixNano()
	for i, e := range ordered {
		if i > 0 && e.Order > ordered[i-1].Order {
			at += TimeStep
		}
		if err := SetTime(root+"/"+e.Path, at); err != nil {
			return err
		}
	}
	AwaitFileClock(at)
	return nil
}

// SetTime sets the time of a file or of a symlink itself, in nanoseconds.
func SetTime(path string, at int64) error { return anywhere.SetTime(path, at) }

// AwaitFileClock returns once a file that is written gets a later time than at.
// The clock of file times moves in ticks.
func AwaitFileClock(at int64) {
	const longestTick = 10 * time.Millisecond
	for start := time.Now(); fileClock() <= at && time.Since(start) < 2*longestTick; {
		time.Sleep(longestTick / 40)
	}
}
