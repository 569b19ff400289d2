//go:build projects

package proof

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// Each project in testdata has a plan, and a script `check` that a person would run on the result.
func TestRealProjectsComeOutTheSameOnAnyCheckout(t *testing.T) {
	programs := map[string][]string{
		"npm":    {"node", "npm"},
		"python": {realPython(t)},
		"go":     {"go", "gofmt"},
	}
	for name, needed := range programs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			archive, err := txtar.ParseFile(filepath.Join("testdata", name+".txtar"))
			rig.Check(t, err)
			files := map[string]string{}
			for _, file := range archive.Files {
				files[file.Name] = string(file.Data)
			}
			var first map[string]string
			for _, slots := range []int{1, 4} {
				laptop := equippedLaptop(t, needed)
				for round := range 2 {
					got := runProject(t, laptop, files, slots)
					if first == nil {
						first = got
						checkFreshCopy(t, equippedLaptop(t, needed), got)
					}
					if !maps.Equal(got, first) {
						t.Errorf("run %d on %d slots gave\n%q\nand the first gave\n%q", round+1, slots, got, first)
					}
				}
			}
		})
	}
}

// realPython looks past a version manager's shim, which needs the user's home.
func realPython(t *testing.T) string {
	program := strings.TrimSpace(rig.System(t, "python3", "-c", "import sys; print(sys.executable)"))
	return filepath.Join(filepath.Dir(program), "python3")
}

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
