package checkout

import "golang.org/x/sys/unix"

// bootID changes when the machine restarts, if the system tells.
func bootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
}
