package skills

import (
	"strings"
	"testing"
)

func TestAuthoringIsStrict(t *testing.T) {
	for _, tc := range []struct{ header, body, name, want string }{
		{"name: a-b\ndescription: 'Use: #1'\nmetadata: {k: v}", "Do.", "a-b", ""},
		{"name: a\ndescription: d", "Do.", "b", "SKILL.md:2: the name must be b"},
		{"name: A\ndescription: d", "Do.", "", "lowercase"},
		{"name: a--b\ndescription: d", "Do.", "", "single hyphens"},
		{"name: a\nDescription: d", "Do.", "", `no field "Description"`},
		{"description: d", "Do.", "", "name"},
		{"name: a\ndescription: fix #1", "Do.", "", "SKILL.md:3:"},
		{"name: a\ndescription: " + strings.Repeat("é", strictDescription+1), "Do.", "", "1024 characters"},
		{"name: a\ndescription: d\ntags: x", "Do.", "", `no field "tags"`},
		{"name: a\ndescription: d\nmetadata: {k: [v]}", "Do.", "", "keys to text"},
		{"name: a\ndescription: d", "", "", "no instructions"},
	} {
		bundle, err := Author("---\n"+tc.header+"\n---\n"+tc.body+"\n", tc.name)
		if (bundle != nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%.60q: got %v, want %q", tc.header, err, tc.want)
		}
	}
}

func TestTheStartersAreStrictlyValid(t *testing.T) {
	seen := map[string]bool{}
	for found := range Starters() {
		if found.Bundle == nil {
			t.Fatal(found.Faults, found.Warnings)
		}
		seen[found.Bundle.GetName()] = true
		if _, err := Author(string(found.Bundle.GetFiles()[0].GetContent()), found.Bundle.GetName()); err != nil || len(found.Warnings) > 0 {
			t.Errorf("%s: %v %v", found.File, err, found.Warnings)
		}
	}
	if !seen["technical-writing"] {
		t.Errorf("the starters are %v", seen)
	}
}

func TestDraftIn(t *testing.T) {
	const draft = "---\nname: a\n---\nRun:\n```sh\nls\n```\n"
	for _, answer := range []string{draft, "Here it is.\n\n" + draft, "Sure:\n```markdown\n" + draft + "```\nAnything else?"} {
		if got, found := DraftIn(answer); !found || got != draft {
			t.Errorf("%q gave %q", answer, got)
		}
	}
	if got, found := DraftIn("Two questions.\n---\nThe first one: which database?"); found {
		t.Errorf("a question was taken for the draft %q", got)
	}
}
