package home

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestARunThatPlansIsOfferedTheInstalledTools(t *testing.T) {
	bin := t.TempDir()
	t.Setenv("PATH", bin)
	if err := os.WriteFile(filepath.Join(bin, "opencode"), []byte("#!/bin/sh\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	for plans, want := range map[bool][]string{false: nil, true: {"opencode"}} {
		if got := Tools(&heddlev1.Plan{Tasks: []*heddlev1.TaskSpec{{Id: "split", Plans: plans}}}); !slices.Equal(got, want) {
			t.Errorf("with plans: %v, the tools are %q", plans, got)
		}
	}
}
