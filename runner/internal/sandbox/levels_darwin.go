package sandbox

import (
	"errors"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Init has nothing to do where there is no sandbox.
func Init() {}

func newConfiner(heddlev1.SandboxLevel, *Box) confiner {
	return unavailable{errors.New("only Linux has the namespaces and the Landlock that a sandbox is made of")}
}

func openSockets(heddlev1.SandboxLevel) error { return nil }
