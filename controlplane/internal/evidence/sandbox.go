package evidence

import (
	"math"
	"slices"

	"github.com/heddle-run/heddle/internal/text/plain"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// maxHosts is for each list of a NetworkUse.
	maxHosts = 100
	// maxHostBytes has room for the longest name and a port.
	maxHostBytes = 253 + len(":65535")
)

// boundSandbox cuts down what a result says of its sandbox. A task chooses the names that it looks up.
func boundSandbox(result *heddlev1.AttemptResult) {
	if _, known := heddlev1.SandboxLevel_name[int32(result.GetSandbox())]; !known {
		result.Sandbox = heddlev1.SandboxLevel_SANDBOX_LEVEL_UNSPECIFIED
	}
	use := result.GetNetwork()
	if use == nil {
		return
	}
	omitted := uint64(use.GetOmitted())
	bound := func(hosts []string) (kept []string) {
		for _, host := range hosts[:min(len(hosts), maxHosts)] {
			kept = append(kept, CutText(plain.Line(CutText(host, maxHostBytes)), maxHostBytes))
		}
		omitted += uint64(len(hosts) - len(kept))
		slices.Sort(kept)
		return kept
	}
	result.Network = &heddlev1.NetworkUse{Reached: bound(use.GetReached()), Refused: bound(use.GetRefused())}
	result.Network.Omitted = uint32(min(omitted, math.MaxUint32))
}
