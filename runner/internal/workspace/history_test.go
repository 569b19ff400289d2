package workspace

import "testing"

func TestLargeTreesOfIdleRunsLeaveMemory(t *testing.T) {
	p := NewProvider()
	load := func(run string) func() {
		h, release := p.history(run, nil)
		h.files.Store(maxCachedFiles)
		return release
	}
	load("busy")
	load("idle")()
	load("latest")()
	load("new")
	for run, want := range map[string]bool{"busy": true, "idle": false, "latest": true, "new": true} {
		if kept := p.histories.Contains(historyKey{run: run}); kept != want {
			t.Errorf("the history of the run %q is kept: %t, want %t", run, kept, want)
		}
	}
}
