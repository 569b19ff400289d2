package supervise

import (
	"strings"
	"testing"
)

func TestALastLineDoesNotOvertakeAFullPipe(t *testing.T) {
	flood := strings.Repeat("noise\n", 10000)
	for _, noisy := range []int{1, 2} {
		var both strings.Builder
		s, err := openStreams(Command{Stdout: &both, Stderr: &both})
		if err != nil {
			t.Fatal(err)
		}
		// Nothing reads before handedOver, as when the runner is short of a processor.
		_, _ = s.stdio[noisy].WriteString(flood)
		_, _ = s.stdio[3-noisy].WriteString("the end\n")
		s.handedOver()
		s.finish()
		if both.String() != flood+"the end\n" {
			t.Errorf("after a flood on descriptor %d the end is at byte %d", noisy, strings.Index(both.String(), "the end"))
		}
	}
}
