package prompt

import (
	"strings"
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestUnchanged(t *testing.T) {
	asked := Build(Input{Task: &heddlev1.TaskSpec{Writes: []string{"a"}}, Mode: heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT})
	for answer, want := range map[string]string{
		"I looked.\nUNCHANGED: it is right\n\n":  "it is right",
		"**Unchanged:** it is right\r\n":         "it is right",
		"`UNCHANGED: it is right`":               "it is right",
		"UNCHANGED: it is right\nGAP: no tests":  "it is right",
		"UNCHANGED: " + strings.Repeat("é", 400): strings.Repeat("é", maxReasonRunes) + "…",
		"UNCHANGED:":                                  "",
		"**UNCHANGED:**":                              "",
		"UNCHANGED: so far\nShall I go on?":           "",
		"The file is unchanged: I could not edit it.": "",
		asked: "",
	} {
		if got := Unchanged(answer); got != want {
			t.Errorf("%.60q: got %q, want %q", answer, got, want)
		}
	}
}
