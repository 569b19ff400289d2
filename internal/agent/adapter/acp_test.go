package adapter

import (
	"strings"
	"testing"
)

func TestACPStepsAreShownAndOtherOutputIsNotHeldBack(t *testing.T) {
	const log = `{"acp":"call_started","kind":"execute","text":"ls"}` + "\n" + `{"acp":"alive"}` + "\n" +
		`{"acme":1}` + "\n\n" + `{"acp":"unheard_of"}` + "\nhalf a line"
	const want = "> execute ls\n" + `{"acme":1}` + "\n\n" + `{"acp":"unheard_of"}` + "\nhalf a line"
	for _, size := range []int{1, 5, len(log)} {
		var shown strings.Builder
		steps := Render("any", &shown)
		for i := 0; i < len(log); i += size {
			_, _ = steps.Write([]byte(log[i:min(i+size, len(log))]))
		}
		if shown.String() != want {
			t.Errorf("in pieces of %d: got %q", size, shown.String())
		}
		_, _ = steps.Write([]byte("\n{\"a"))
		if err := steps.Close(); err != nil || shown.String() != want+"\n{\"a" {
			t.Errorf("at the end: got %q, %v", shown.String(), err)
		}
	}
}
