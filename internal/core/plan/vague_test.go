package plan

import "testing"

func TestPromptMustNameItsSubject(t *testing.T) {
	for prompt, want := range map[string]string{
		"Write tests for the above.":                                   "the above",
		"Summarise the above in docs/summary.md":                       "the above",
		"Research the three topics.":                                   "the three topics",
		"Research the three topics and write a summary of each.":       "the three topics",
		"Be brief. Fix the bugs mentioned earlier.":                    "mentioned earlier",
		"Write about the second topic":                                 "the second topic",
		"Check that the report covers all three requested topics.":     "all three requested topics",
		"Address the four main open questions.":                        "the four main open questions",
		"Write up both of the agreed changes.":                         "both of the agreed changes",
		"Implement the requested feature.":                             "the requested feature",
		"Rename it as discussed.":                                      "as discussed",
		"Fix the two issues in BUGS.md. Then cover all five points.":   "all five points",
		"Cover all three requested topics: tides, winds and currents.": "",
		"Run the two tests that print options.":                        "",
		"Research the three topics: tides, winds and currents.":        "",
		"Fix the two issues in BUGS.md.":                               "",
		"Cover these points.\n- tides\n- winds":                        "",
		"Rules:\n- no panics\n- no globals\nApply the above to x.":     "",
		"Reject values above 100, and log the three fields.":           "",
	} {
		if got := leansOn(prompt); got != want {
			t.Errorf("%q: got %q, want %q", prompt, got, want)
		}
	}
}
