package policy

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// neededSockets are how programs look up users, and how Nix builds.
var neededSockets = []string{"/var/lib/sss", "/var/lib/samba", "/nix/var/nix"}

// controllerSocket is the end of the path at which a controller takes its admin's calls.
const controllerSocket = "/controller/admin.sock"

// controllerState hides the home of each controller on the host, whose keys would let a task pose as anyone.
func controllerState(sockets []string) (rules Rules) {
	for _, socket := range sockets {
		if home, found := strings.CutSuffix(socket, controllerSocket); found {
			rules = append(rules, stateIn(home)...)
		}
	}
	return rules
}

// hiddenSockets hides the host's servers, since a read-only folder does not keep a
// process from connecting. Those in what was granted stay.
func hiddenSockets(sockets []string, granted Rules) (rules Rules) {
	for _, socket := range sockets {
		isNeeded := slices.ContainsFunc(neededSockets, func(dir string) bool { return Within(socket, dir) })
		isShared := slices.ContainsFunc(sharedFolders, func(dir string) bool { return Within(socket, dir) })
		isGranted := slices.ContainsFunc(granted, func(rule Rule) bool { return Within(socket, rule.Path) })
		if !isNeeded && !isShared && !isGranted && IsSocket(socket) {
			rules = append(rules, rulesFor(Hide, socket)...)
		}
	}
	return rules
}

// IsSocket reports whether path leads to a Unix socket.
func IsSocket(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().Type() == os.ModeSocket
}

// boundSockets lists the Unix sockets of this network namespace that have an absolute path.
func boundSockets() (paths []string) {
	table, _ := os.ReadFile("/proc/self/net/unix")
	for line := range strings.Lines(string(table)) {
		if _, path, found := strings.Cut(strings.TrimSuffix(line, "\n"), " /"); found {
			paths = append(paths, filepath.Clean("/"+path))
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}
