package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// Refusal is what a kernel does not let a host have.
type Refusal string

const (
	// Namespaces are refused as Docker's default seccomp profile does it, which leaves the sandbox level FILES.
	Namespaces Refusal = "namespaces"
	// Sandboxes adds a kernel without Landlock, which leaves the level NONE.
	Sandboxes Refusal = "sandboxes"
)

const refuseArgument = "(refuse)"

// The test's own program is the wrapper.
func init() {
	if len(os.Args) > 3 && os.Args[1] == refuseArgument {
		err := Refusal(os.Args[2]).Apply()
		if err == nil {
			err = syscall.Exec(os.Args[3], os.Args[3:], os.Environ())
		}
		fmt.Fprintln(os.Stderr, "refuse", os.Args[2]+":", err)
		os.Exit(127)
	}
}

// Refuse holds for the host's later commands, and all that they start.
func (h *Host) Refuse(what Refusal) {
	h.site.t.Helper()
	self, err := os.Executable()
	Check(h.site.t, err)
	// Another user cannot reach that program.
	at := slices.IndexFunc(h.Wrapper, func(word string) bool { return filepath.Base(word) == "setpriv" })
	if at < 0 {
		at = len(h.Wrapper)
	}
	h.Wrapper = slices.Insert(h.Wrapper, at, self, refuseArgument, string(what))
}
