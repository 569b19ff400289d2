package tree

import "time"

// fileClock returns the earliest time that a file written from now on can get.
func fileClock() int64 { return time.Now().UnixNano() }
