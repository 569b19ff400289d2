//go:build cluster

package cluster

import (
	"os"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }
