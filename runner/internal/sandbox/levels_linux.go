package sandbox

import (
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/sandbox/landlock"
	"github.com/heddle-run/heddle/runner/internal/sandbox/spaces"
)

// Init turns this process into a confining supervisor if it was started as one, and then
// never returns. Call it first in main, and in TestMain.
func Init() {
	spaces.Init()
	landlock.Init()
}

func newConfiner(level heddlev1.SandboxLevel, b *Box) confiner {
	if level == Full {
		return &full{box: b}
	}
	return newFiles(b)
}

// openSockets says why a level that works here lets a task connect to the host's hidden sockets, or is nil.
func openSockets(level heddlev1.SandboxLevel) error {
	if level != Files {
		return nil
	}
	abi, _ := landlock.Find() // The level has been tried.
	return abi.OpenSockets()
}

func (b *Box) place(pid int) error { return b.machine.limits.Place(b.slot, pid) }
