package member

import (
	"strings"
	"testing"
)

func TestWhoMayDecide(t *testing.T) {
	two := []string{"ada", "release"}
	for _, tc := range []struct {
		name      string
		approvers []string
		decider   Decider
		refusal   string
	}{
		{"anybody, if nobody is named", nil, Decider{Name: "cy"}, ""},
		{"a fixed name", two, Decider{Name: "ada", NameFixed: true}, ""},
		{"the same name, self-chosen", two, Decider{Name: "ada"}, "yourself"},
		{"another case", two, Decider{Name: "Ada", NameFixed: true}, "only ada or release may"},
		{"a longer name", two, Decider{Name: "adam", NameFixed: true}, "you are adam"},
		{"a job, if nobody is named", nil, Decider{Name: "release", NameFixed: true, CI: true}, "CI job"},
		{"a job that is named", two, Decider{Name: "release", NameFixed: true, CI: true}, ""},
		{"a job that named itself", two, Decider{Name: "release", CI: true}, "yourself"},
	} {
		err := CheckApprover(tc.approvers, tc.decider)
		if (err == nil) != (tc.refusal == "") || err != nil && !strings.Contains(err.Error(), tc.refusal) {
			t.Errorf("%s: got %v, want %q", tc.name, err, tc.refusal)
		}
	}
}
