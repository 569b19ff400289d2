package mounts

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/heddle-run/heddle/runner/internal/sandbox/policy"
)

var deviceLinks = []Entry{
	{Path: "fd", Mode: fs.ModeSymlink, Content: []byte("/proc/self/fd")},
	{Path: "stdin", Mode: fs.ModeSymlink, Content: []byte("/proc/self/fd/0")},
	{Path: "stdout", Mode: fs.ModeSymlink, Content: []byte("/proc/self/fd/1")},
	{Path: "stderr", Mode: fs.ModeSymlink, Content: []byte("/proc/self/fd/2")},
	{Path: "ptmx", Mode: fs.ModeSymlink, Content: []byte("pts/ptmx")},
}

// kernelSettings can be written by root, even in a user namespace.
var kernelSettings = []string{"sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi", "asound", "driver", "mtrr"}

// addSystem gives the process its own temporary folders and devices, unless its plan asks for the host's.
func (pl *planner) addSystem() {
	for _, dir := range []string{"/tmp", "/var/tmp"} {
		if pl.isHidden(dir) {
			pl.put(Mount{Kind: Bind, Target: dir, Source: pl.host.Temp, Writable: true}, policy.Hide)
		}
	}
	if pl.isHidden("/dev/shm") {
		pl.put(Mount{Kind: Memory, Target: "/dev/shm", Writable: true}, policy.Hide)
	}
	if dir := filepath.Clean(pl.host.RuntimeDir); !pl.hasRule(dir) && pl.rules.At(dir).Access == policy.Hide {
		pl.put(Mount{Kind: Memory, Target: dir, Writable: true}, policy.Hide)
	}
	if !pl.hasRule("/dev") {
		pl.addDevices()
	}
	// A sandbox inside this one needs to write its own processes' files.
	pl.rules = pl.rules.With(policy.Rule{Path: "/proc", Access: policy.Write})
	for _, name := range kernelSettings {
		if _, err := os.Lstat("/proc/" + name); err == nil && pl.host.IsRoot {
			pl.rules = pl.rules.With(policy.Rule{Path: "/proc/" + name, Access: policy.Guard})
		}
	}
}

func (pl *planner) isHidden(path string) bool {
	return pl.hasRule(path) && pl.rules.At(path).Access == policy.Hide
}

func (pl *planner) addDevices() {
	pl.put(Mount{Kind: Memory, Target: "/dev", Entries: deviceLinks}, policy.Hide)
	pl.put(Mount{Kind: Terminals, Target: "/dev/pts", Writable: true}, policy.Hide)
	for _, pattern := range policy.Devices {
		paths, _ := filepath.Glob("/dev/" + pattern)
		for _, path := range paths {
			// A device can be written on a read-only mount, and its mode cannot.
			pl.rules = pl.rules.With(policy.Rule{Path: path, Access: policy.Read})
		}
	}
}
