// Package host owns what a runner says about its machine: its identity, name,
// labels and capacity.
package host

import (
	"os"
	"runtime"
	"strings"
	"sync"

	"github.com/heddle-run/heddle/internal/base/digest"
)

const (
	maxNameLength = 63
	minSlots      = 8
	// An agent tool peaks at about this much.
	memoryPerSlot = 2 << 30
)

// MachineID names this machine across restarts. It is a digest, because the
// system's own id is meant to stay on the machine.
func MachineID() string { return machineID() }

var machineID = sync.OnceValue(func() string {
	id := systemID()
	if id == "" {
		id, _ = os.Hostname()
	}
	return digest.Of([]byte("heddle machine\x00" + id)).String()[:32]
})

// BootID changes whenever the machine restarts. It is empty if the system does
// not say.
func BootID() string { return bootID() }

var bootID = sync.OnceValue(systemBootID)

// Name returns the host name, made fit to be a runner's name.
func Name() string {
	name, _ := os.Hostname()
	return runnerName(name)
}

func runnerName(hostname string) string {
	name := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' || r == '_' {
			return r
		}
		return '-'
	}, hostname)
	name = strings.Trim(name[:min(len(name), maxNameLength)], "._-")
	if name == "" {
		return "host"
	}
	return name
}

// Labels returns the labels that every runner has.
func Labels(name string) map[string]string {
	return map[string]string{"os": runtime.GOOS, "arch": runtime.GOARCH, "name": name}
}

// DefaultSlots is the CPU count but at least 8, since agents mostly wait for
// their model, lowered to one for each 2 GB of memory.
func DefaultSlots() int { return slotsFor(runtime.NumCPU(), memory()) }

// slotsFor takes zero memory to mean that the amount is unknown.
func slotsFor(cpus int, memory uint64) int {
	slots := max(cpus, minSlots)
	if memory == 0 {
		return slots
	}
	// Rounded, because a 16 GB machine reports a little less.
	return max(1, min(slots, int((memory+memoryPerSlot/2)/memoryPerSlot)))
}
