package cli

import (
	"testing"

	"github.com/heddle-run/heddle/runner"
)

func TestMain(m *testing.M) {
	runner.Init() // doctor sets a sandbox up.
	m.Run()
}
