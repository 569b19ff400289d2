package tree

import (
	"time"

	"golang.org/x/sys/unix"
)

// fileClock returns the earliest time that a file written from now on can get.
func fileClock() int64 {
	var now unix.Timespec
	if unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) != nil {
		return time.Now().UnixNano()
	}
	return now.Nano()
}
