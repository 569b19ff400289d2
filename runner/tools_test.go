package runner

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/heddle-run/heddle/runner/internal/environ"
)

func TestToolWhoseVersionFailsIsNotOffered(t *testing.T) {
	programs := map[string]string{}
	for name, script := range map[string]string{"opencode": "echo 1.2.3", "kilo": "echo 'node: not found' >&2; exit 127", "mine": "exit 1"} {
		programs[name] = filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(programs[name], []byte("#!/bin/sh\n"+script), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	var log strings.Builder
	var got []string
	for _, tool := range offerTools(t.Context(), &Config{Logger: hclog.New(&hclog.LoggerOptions{Output: &log})}, programs, environ.Environment{}) {
		got = append(got, tool.GetName()+"="+tool.GetVersion())
	}
	if strings.Join(got, " ") != "mine= opencode=1.2.3" || !strings.Contains(log.String(), "node: not found") {
		t.Errorf("offered %q, and logged %s", got, log.String())
	}
}
