package sandbox

import (
	"errors"
	"strings"
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestATaskThatCouldReachTheHostsSocketsGetsAReservation(t *testing.T) {
	yama := errors.New("kernel.yama.ptrace_scope is above 1")
	for name, tc := range map[string]struct {
		openSockets error
		isOff       bool
		reserved    bool
	}{
		"they are closed":         {},
		"they are open":           {openSockets: yama, reserved: true},
		"the task has no sandbox": {openSockets: yama, isOff: true},
	} {
		box := &Box{machine: &Machine{level: Files, openSockets: tc.openSockets}}
		lease := &heddlev1.Lease{Task: &heddlev1.TaskSpec{Sandbox: &heddlev1.Sandbox{Off: tc.isOff}}}
		reservations, err := box.Begin(lease).Judge("")
		reserved := len(reservations) == 1 && strings.HasSuffix(reservations[0].GetConcern(), yama.Error())
		if err != nil || reserved != tc.reserved {
			t.Errorf("%s: %v, %v", name, reservations, err)
		}
		if told := box.machine.Describe().GetOpenSockets() != ""; told != (tc.openSockets != nil) {
			t.Errorf("%s: the hello has %v", name, box.machine.Describe())
		}
	}
}
