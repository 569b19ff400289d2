// Package limits keeps a task that runs out of memory or processes from taking the runner or a
// neighbour with it: by a cgroup where one is delegated, and else by rlimits and the OOM score.
package limits

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// maxShare bounds a task's threads on a machine that allows millions.
const maxShare = 32768

// Threads is how many processes and threads a runner's tasks may have.
type Threads struct {
	// Free is how many more the runner could start when it began, and Used how many its user had then.
	Free, Used int
}

// Share is the number at which a task is ended. Two that run away at once leave a third for all others.
func (t Threads) Share() int { return max(1, min(t.Free/3, maxShare)) }

// Rlimit is where the kernel stops a task, which takes a moment to be ended. With ownCount
// it counts the task's alone, and else all of the user's.
func (t Threads) Rlimit(ownCount bool) int {
	if ownCount {
		return t.Share() * 5 / 4
	}
	return t.Used + t.Free*7/8
}

// readNumber returns false for a file that is missing or says "max".
func readNumber(path ...string) (int, bool) {
	text, _ := os.ReadFile(filepath.Join(path...))
	n, err := strconv.Atoi(strings.TrimSpace(string(text)))
	return n, err == nil
}

// readCounter returns the number after a name in a file with one such pair a line.
func readCounter(name string, path ...string) int {
	text, _ := os.ReadFile(filepath.Join(path...))
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == name {
			n, _ := strconv.Atoi(fields[1])
			return n
		}
	}
	return 0
}
