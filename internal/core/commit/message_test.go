package commit

import (
	"strings"
	"testing"
)

func TestAMessageReadsAsAPersons(t *testing.T) {
	long := strings.Repeat("word ", 20) + "end"
	for name, tc := range map[string]struct {
		work Work
		want string
	}{
		"its own commit comes first": {Work{Own: "Fix the cart\n\nIt lost items.\n", Answer: "Done."}, "Fix the cart\n\nIt lost items.\n"},
		"an answer":                  {Work{Answer: "Round prices once.\nThey were rounded twice."}, "Round prices once\n\nThey were rounded twice.\n"},
		"a heading":                  {Work{Answer: "## **Round prices once**\n\nDetails."}, "Round prices once\n\nDetails.\n"},
		"a long first line":          {Work{Answer: "I rounded prices once. " + long}, "I rounded prices once\n\n" + long + "\n"},
		"one long sentence":          {Work{Answer: long}, strings.Repeat("word ", 13) + "word…\n\n" + long + "\n"},
		"only code":                  {Work{Task: "fix", Answer: "```go\nx\n```"}, "Apply the change of fix\n\n```go\nx\n```\n"},
		"nothing said":               {Work{Task: "fix"}, "Apply the change of fix\n"},
		"a short command":            {Work{Task: "tidy", Script: "go mod tidy\n"}, "Run go mod tidy\n"},
		"a script":                   {Work{Task: "tidy", Script: "cd a\ngo mod tidy"}, "Run tidy\n"},
		"taken back":                 {Work{Task: "tidy", Script: "x", TakesBack: true}, "Take back the change of tidy\n"},
		"it closes no issue": {
			Work{Own: "Round once\n\nCloses #12, and fixes: team/shop#7. A prefix #3 stays."},
			"Round once\n\nCloses (see #12), and fixes (see team/shop#7). A prefix #3 stays.\n",
		},
		"it cannot turn CI off": {Work{Answer: "Fix it [Skip CI]\n\nskip-checks: true"}, "Fix it\n"},
	} {
		if got := Message(tc.work); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
