package checkout

import (
	"golang.org/x/sys/unix"
)

// birthTime returns when a file was made, in nanoseconds, or zero if the system does not tell.
func birthTime(path string) int64 {
	var st unix.Stat_t
	if unix.Lstat(path, &st) != nil {
		return 0
	}
	return st.Btim.Nano()
}
