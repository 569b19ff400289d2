package evidence

import (
	"math"
	"slices"
	"strings"
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestWhatAResultSaysOfItsSandboxIsBounded(t *testing.T) {
	result := &heddlev1.AttemptResult{Sandbox: 99, Network: &heddlev1.NetworkUse{
		Reached: slices.Repeat([]string{strings.Repeat("a", 1000)}, maxHosts+5),
		Refused: []string{"b\x1b[2J\nc"},
		Omitted: math.MaxUint32 - 1,
	}}
	boundSandbox(result)
	use := result.GetNetwork()
	if result.GetSandbox() != 0 || len(use.GetReached()) != maxHosts || len(use.GetReached()[0]) != maxHostBytes ||
		use.GetOmitted() != math.MaxUint32 || strings.ContainsAny(use.GetRefused()[0], "\x1b\n") {
		t.Errorf("got %v", result)
	}
}
