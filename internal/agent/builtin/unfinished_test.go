package builtin

import (
	"strings"
	"testing"
)

func TestAnAnswerWhileACommandRunsIsNoSuccess(t *testing.T) {
	r := newRig(t, Config{}, call(`shell {"command":"sleep 600 &"}`), say("Done."))
	_, err := r.Ask(t.Context(), "Work.")
	if err == nil {
		t.Fatal("the answer was taken")
	}
	contains(t, err.Error(), "cut off", "sleep 600 &")
	if seen := r.seen(); len(seen) != 3 || !strings.Contains(seen[2].last(), "Wait for it, or stop it") {
		t.Errorf("the model was not reminded once, in %d requests", len(seen))
	}
}

func TestOnlyARefusedCallIsMarkedSo(t *testing.T) {
	for arguments, want := range map[string]bool{`{"path":"../other"}`: true, `{"path":"missing"}`: false} {
		r := newRig(t, Config{}, call("read "+arguments), say("Done."))
		r.succeeds("Work.")
		if got := strings.Contains(r.events.String(), `"refused":true`); got != want {
			t.Errorf("%s: refused is %v", arguments, got)
		}
	}
}
