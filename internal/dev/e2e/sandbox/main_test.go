// Package sandbox tests what a task can and cannot do to its host, at each level of the sandbox.
package sandbox

import (
	"os"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }
