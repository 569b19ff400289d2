package prompt

import (
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestOnlyTheLastLineChooses(t *testing.T) {
	brief := Build(Input{Task: &heddlev1.TaskSpec{Pick: "The smallest."}, Offers: 3})
	for answer, want := range map[string]uint32{
		"Both work.\nPICK: B\n":            2,
		"**Pick: Candidate c.**":           3,
		"PICK: D":                          0,
		"PICK: A or B":                     0,
		"PICK: A\nOn second thought, no.":  0,
		"@@ -1,2 +1,2 @@\n+code\n PICK: A": 0,
		brief:                              0,
	} {
		if got := Pick(answer, 3); got != want {
			t.Errorf("%q chooses %d, want %d", answer, got, want)
		}
	}
}
