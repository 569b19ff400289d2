package proof

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

func equippedLaptop(t *testing.T, programs []string) *rig.Host {
	laptop := rig.New(t).Host("laptop")
	laptop.Install(append(programs, "sed")...)
	laptop.Env = append(laptop.Env,
		"npm_config_offline=true", "npm_config_audit=false", "npm_config_fund=false", "npm_config_update_notifier=false",
		"PIP_NO_INDEX=1", "PIP_DISABLE_PIP_VERSION_CHECK=1",
		"GOPROXY=off", "GOTOOLCHAIN=local", "CGO_ENABLED=0", "GOFLAGS="+os.Getenv("GOFLAGS"),
		// With a cache of its own, each laptop would compile the standard library.
		"GOCACHE="+strings.TrimSpace(rig.System(t, "go", "env", "GOCACHE")))
	return laptop
}

func runProject(t *testing.T, laptop *rig.Host, files map[string]string, slots int) map[string]string {
	rig.Check(t, os.RemoveAll(laptop.Project))
	writeFiles(t, laptop.Project, files)
	laptop.Git("init", "--quiet")
	laptop.Git("add", ".")
	laptop.Git("commit", "--quiet", "--message", "Start")
	laptop.Heddle("run", "--apply", "--slots", fmt.Sprint(slots))
	return readFiles(t, laptop.Project)
}

func checkFreshCopy(t *testing.T, host *rig.Host, files map[string]string) {
	writeFiles(t, host.Project, files)
	host.StartProgram("sh", "-e", "check").Expect(0)
}
