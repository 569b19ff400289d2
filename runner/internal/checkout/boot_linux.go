package checkout

import "os"

// bootID changes when the machine restarts, if the system tells.
func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(id)
}
