//go:build hosts && linux

package units

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/network"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	"github.com/heddle-run/heddle/internal/dev/e2e/s3"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

const (
	controller = "heddle-controller"
	runner     = "heddle-runner"

	// asAdmin is the manual's `sudo -u`.
	asAdmin = "setpriv --reuid heddle-controller --regid heddle-controller --clear-groups " +
		"env HEDDLE_HOME=/var/lib/heddle-controller heddle "
)

// install follows the manual.
func install(t *testing.T) *machine {
	t.Parallel()
	m := startMachine(t)
	m.run(`cd /root/archive
install -D -m 644 heddle.sysusers /etc/sysusers.d/heddle.conf && systemd-sysusers heddle.conf
install -m 644 heddle-*.service /etc/systemd/system/ && systemctl daemon-reload
mkdir /etc/heddle`)
	return m
}

// start gives a service its settings, and starts it anew.
func (m *machine) start(service string, settings ...string) {
	if service == controller {
		settings = append(settings, "HEDDLE_ADVERTISE=127.0.0.1")
	}
	file := m.path("/etc/heddle/" + strings.TrimPrefix(service, "heddle-") + ".env")
	rig.Check(m.t, os.WriteFile(file, []byte(strings.Join(settings, "\n")+"\n"), 0o644))
	m.run(fmt.Sprintf("systemctl stop %s; systemctl enable --now %[1]s", service))
}

func (m *machine) show(service, property string) string {
	return m.run("systemctl show --value --property " + property + " " + service)
}

func (m *machine) restarts(service string) int {
	n, err := strconv.Atoi(m.show(service, "NRestarts"))
	rig.Check(m.t, err)
	return n
}

// awaitLog waits for one more of a line than a service had logged before the action.
func (m *machine) awaitLog(service, line string, action func()) {
	m.t.Helper()
	before := strings.Count(m.log(service), line)
	action()
	m.site.Await(service+" to say "+line, func() bool {
		if m.show(service, "ActiveState") == "failed" {
			m.t.Fatalf("%s stays down, with the status %s", service, m.show(service, "ExecMainStatus"))
		}
		return strings.Count(m.log(service), line) > before
	})
}

// staysDown waits for a state from which systemd starts nothing by itself.
func (m *machine) staysDown(service, state, status, line string) {
	m.t.Helper()
	m.site.Await(service+" to be "+state, func() bool {
		if m.restarts(service) > 0 {
			m.t.Fatalf("%s was started again", service)
		}
		return m.show(service, "ActiveState") == state
	})
	if got := m.show(service, "ExecMainStatus"); got != status {
		m.t.Errorf("%s ended with the status %s, want %s", service, got, status)
	}
	rig.Mentions(m.t, "the log", m.log(service), line)
}

func (m *machine) token(kind string) string {
	return m.run(asAdmin + "token create --kind " + kind + " 2> /dev/null")
}

var ready = map[string]string{controller: "listening", runner: "connected to the controller"}

func (m *machine) up(service string, settings ...string) {
	m.t.Helper()
	m.awaitLog(service, ready[service], func() { m.start(service, settings...) })
}

func TestTheUnitsRestartWhatCrashed(t *testing.T) {
	m := install(t)
	m.up(controller)
	m.up(runner, "HEDDLE_JOIN="+m.token("runner"), "HEDDLE_NAME=build")
	m.run("heddle login " + m.token("user") + `; mkdir /root/project; cd /root/project
echo 'tasks: [{id: who, run: id -un > who.txt, writes: who.txt}]' > heddle.yaml`)

	for _, service := range []string{controller, runner} {
		// Go answers the first two as it does a panic, with the status 2. systemd takes the last for a clean end.
		for _, signal := range []string{"QUIT", "ABRT", "KILL", "HUP"} {
			before := m.restarts(service)
			m.awaitLog(service, ready[service], func() {
				m.run(fmt.Sprintf("systemctl kill --kill-whom=main --signal=%s %s", signal, service))
			})
			if after := m.restarts(service); after != before+1 {
				t.Errorf("after %s, %s has been restarted %d times, and %d before", signal, service, after, before)
			}
		}
		if service == controller { // So that the runner's next such line is a new process's.
			m.up(runner)
		}
	}
	status := m.run("cd /root/project; heddle run --apply --json --timeout 2m")
	rig.Mentions(t, "the run", status, "SANDBOX_LEVEL_FULL")
	rig.Mentions(t, "the task's file", m.run("cat /root/project/who.txt"), runner)

	m.up(runner)
	m.run(asAdmin + "revoke build")
	m.staysDown(runner, "failed", "78", "revoked")
}

func TestOnlyWhatARestartCannotMendKeepsAServiceDown(t *testing.T) {
	m := install(t)
	m.start(controller, "HEDDLE_LOST_AFTER=soon")
	m.staysDown(controller, "failed", "78", "HEDDLE_LOST_AFTER")
	m.start(controller, "HEDDLE_BLOBS=ftp://files")
	m.staysDown(controller, "failed", "78", "s3://BUCKET/PREFIX")
	m.start(runner)
	m.staysDown(runner, "failed", "78", "has not joined")

	// Nothing listens at the store's address yet. systemd's default would give up after five starts.
	store := s3.Start(t, s3.Options{})
	m.start(controller, append(store.Env(), "HEDDLE_BLOBS="+s3.Location("units"))...)
	m.awaitRestarts(controller, 6)
	rig.Mentions(t, "the log", m.log(controller), "connection refused")
	address := strings.TrimPrefix(store.Endpoint, "http://")
	m.awaitLog(controller, ready[controller], func() {
		network.RelayInto(t, fmt.Sprintf("/proc/%d/ns/net", m.pid), address, address)
	})

	// Whatever sets the machine up may write the token later.
	m.start(runner, "HEDDLE_JOIN_FILE=/etc/heddle/token", "HEDDLE_EXIT_WHEN_IDLE=1s")
	m.awaitRestarts(runner, 1)
	token := m.token("runner")
	m.awaitLog(runner, ready[runner], func() {
		m.run("cd /etc/heddle; echo " + token + " > new; chmod 644 new; mv new token")
	})
	m.site.Await("the idle runner to leave for good", func() bool { return m.show(runner, "ActiveState") == "inactive" })
	if status, joins := m.show(runner, "ExecMainStatus"), strings.Count(m.log(runner), ready[runner]); status != "0" || joins != 1 {
		t.Errorf("the idle runner connected %d times, and ended with the status %s", joins, status)
	}
}

func (m *machine) awaitRestarts(service string, n int) {
	m.t.Helper()
	m.site.Await(service+" to be started again", func() bool {
		if m.show(service, "ActiveState") == "failed" {
			m.t.Fatalf("%s stays down, with the status %s", service, m.show(service, "ExecMainStatus"))
		}
		return m.restarts(service) >= n
	})
}
