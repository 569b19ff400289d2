package logorder

import (
	"strings"
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestAnEntryFindsItsPlaceInALogThatWasCut(t *testing.T) {
	const omitted = 5000
	cut, gap := &heddlev1.ArtifactReceipt{OmittedBytes: omitted}, int64(len(Gap(omitted)))
	for _, tc := range []struct {
		name      string
		receipt   *heddlev1.ArtifactReceipt
		end, want int64
	}{
		{"in the head", cut, 7, 7},
		{"in the gap", cut, MaxHead + 1, MaxHead + gap},
		{"in the tail", cut, MaxHead + omitted + 9, MaxHead + gap + 9},
		{"in a tail that follows the head", &heddlev1.ArtifactReceipt{}, MaxHead + 9, MaxHead + 9},
		{"past what a live log has", nil, MaxHead + 9, MaxHead},
	} {
		line := Entry{heddlev1.OutputKind_OUTPUT_KIND_STDERR, tc.end}.Line()
		entry, ok := Parse(strings.TrimSuffix(string(line), "\n"))
		if got := entry.Offset(tc.receipt); !ok || got != tc.want {
			t.Errorf("%s: %q ends at %d, want %d", tc.name, line, got, tc.want)
		}
	}
}
