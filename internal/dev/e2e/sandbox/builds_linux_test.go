//go:build projects

package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

func TestRealProjectsBuildInTheSandbox(t *testing.T) {
	for level, refused := range map[string]rig.Refusal{"FULL": "", "FILES": rig.Namespaces} {
		t.Run(level, func(t *testing.T) {
			asEachUser(t, func(t *testing.T, l *laptop) {
				archive, err := txtar.ParseFile(filepath.Join("testdata", "builds.txtar"))
				rig.Check(t, err)
				for _, file := range archive.Files {
					l.Write(file.Name, string(file.Data))
				}
				l.equip(refused)
				run := l.run(0, l.Read("plan.yaml"), "--slots", "2")
				for task, want := range map[string]string{
					"go": "ok", "npm": "hello from npm", "python": "hello from python", "cargo": "hello from rust",
					"git": "Moved", "chromium": "hello from chromium",
				} {
					rig.Mentions(t, task, l.stdout(run, task), want)
					same(t, "its level", rig.OnlyAttempt(t, run, task).GetSandbox().String(), "SANDBOX_LEVEL_"+level)
					same(t, "its reservations", l.reservations(run, task), "[]")
				}

				// Nothing is compiled again, in whichever slot. At FILES each checkout has a path of
				// its own, so that holds only for what lies outside it.
				compiled := map[string]string{"FULL": "/compile ", "FILES": " -std "}[level]
				again := l.run(0, `tasks: [{id: go, for_each: [1, 2, 3], run: "cd go; go test -x ./... 2>&1"}]`, "--slots", "3")
				for _, task := range again.GetTasks() {
					for line := range strings.Lines(l.stdout(again, task.GetId())) {
						if strings.Contains(line, compiled) {
							t.Fatalf("%s did not use the cache: %s", task.GetId(), line)
						}
					}
				}
				left, _ := os.ReadDir(l.Home)
				if len(left) > 0 {
					t.Errorf("the builds wrote to the user's home: %v", left)
				}
			})
		})
	}
}

// equip gives a laptop the system's programs, which any user can run, and no network to ask.
func (l *laptop) equip(refused rig.Refusal) {
	l.Install("go", "node", "npm")
	l.Env = append(l.Env, l.fill("PATH=/usr/bin:/bin:@site/laptop/bin"),
		"npm_config_offline=true", "npm_config_audit=false", "npm_config_fund=false", "npm_config_update_notifier=false",
		"GOPROXY=off", "GOTOOLCHAIN=local", "CGO_ENABLED=0")
	if refused != "" {
		l.Refuse(refused)
		// Only at FULL can root give files away.
		l.Env = append(l.Env, "TAR_FLAGS=--no-same-owner")
	}
	// Chromium's own sandbox needs namespaces, and refuses root. Otherwise it runs inside Heddle's.
	if refused != "" || l.uid == 0 {
		l.Env = append(l.Env, "CHROMIUM_SANDBOX=--no-sandbox")
	}
}
