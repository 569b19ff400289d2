package cli

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"syscall"

	"github.com/heddle-run/heddle/internal/files/blob"
)

// serviceVariable is set by the units. The usual statuses cannot tell a service manager when to give
// up: 2 is also what Go exits with after a panic.
const serviceVariable = "HEDDLE_SERVICE"

// asService returns exitLasting in place of the status of a fault that a restart cannot mend.
func asService(status exit, err error) exit {
	if os.Getenv(serviceVariable) == "1" && (status == exitUsage || status == exitDenied) && !mayPass(err) {
		return exitLasting
	}
	return status
}

// mayPass reports whether a setting failed for the state of the machine or the network, which may be
// another at the next start: a store that is away, a port that is taken, a file that is not there yet.
func mayPass(err error) bool {
	_, system := errors.AsType[syscall.Errno](err)
	_, lookup := errors.AsType[*net.DNSError](err)
	return system && !errors.Is(err, fs.ErrPermission) || lookup || errors.Is(err, blob.ErrUnavailable)
}
