package checkout

import (
	"time"

	"golang.org/x/sys/unix"
)

// birthTime returns when a file was made, in nanoseconds, or zero if the system does not tell.
func birthTime(path string) int64 {
	var st unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &st)
	if err != nil || st.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return time.Unix(st.Btime.Sec, int64(st.Btime.Nsec)).UnixNano()
}
