package host

import (
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func systemID() string {
	for _, file := range []string{"/etc/machine-id", "/var/lib/dbus/machine-id"} {
		if id := readText(file); id != "" && id != "uninitialized" {
			return id
		}
	}
	return ""
}

func systemBootID() string { return readText("/proc/sys/kernel/random/boot_id") }

// memory is the machine's, or the tightest limit of this process's cgroups.
func memory() uint64 {
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) != nil {
		return 0
	}
	total := uint64(info.Totalram) * uint64(info.Unit) //nolint:unconvert // Totalram has 32 bits on some machines.
	limits := []string{"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}
	for line := range strings.SplitSeq(readText("/proc/self/cgroup"), "\n") {
		group, unified := strings.CutPrefix(line, "0::")
		for ; unified && path.IsAbs(group) && group != "/"; group = path.Dir(group) {
			limits = append(limits, path.Join("/sys/fs/cgroup", group, "memory.max"))
		}
	}
	for _, file := range limits {
		if limit, err := strconv.ParseUint(readText(file), 10, 64); err == nil {
			total = min(total, limit)
		}
	}
	return total
}

func readText(file string) string {
	data, _ := os.ReadFile(file)
	return strings.TrimSpace(string(data))
}
