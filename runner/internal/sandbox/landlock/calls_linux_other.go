//go:build linux && !amd64 && !arm64

package landlock

// nativeArch matches no call, so the filter lets all pass.
const nativeArch = 0

var (
	openCalls    map[uint32]uint32
	foreignCalls []uint32
)
