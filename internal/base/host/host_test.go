package host

import (
	"strings"
	"testing"
)

func TestSlotsFollowCPUsAndMemory(t *testing.T) {
	const gb = 1 << 30
	for _, tc := range []struct {
		name   string
		cpus   int
		memory uint64
		want   int
	}{
		{"few CPUs", 2, 64 * gb, 8},
		{"many CPUs", 32, 128 * gb, 32},
		{"little memory", 32, 8 * gb, 4},
		{"16 GB less the kernel's share", 4, 15*gb + gb/2, 8},
		{"almost none", 4, gb / 4, 1},
		{"unknown memory", 4, 0, 8},
	} {
		if got := slotsFor(tc.cpus, tc.memory); got != tc.want {
			t.Errorf("%s: %d slots, want %d", tc.name, got, tc.want)
		}
	}
}

func TestHostNamesBecomeRunnerNames(t *testing.T) {
	for hostname, want := range map[string]string{
		"build-1.example.com":    "build-1.example.com",
		"Zoë's laptop":           "Zo--s-laptop",
		"-x-":                    "x",
		"":                       "host",
		strings.Repeat("a", 100): strings.Repeat("a", 63),
	} {
		if got := runnerName(hostname); got != want {
			t.Errorf("%q became %q, want %q", hostname, got, want)
		}
	}
}

func TestMachineIDDoesNotRevealTheSystemsOwn(t *testing.T) {
	if id := MachineID(); len(id) != 32 || id == systemID() {
		t.Errorf("machine id %q", id)
	}
}
