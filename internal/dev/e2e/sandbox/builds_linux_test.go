//go:build projects

package sandbox

import (
	"archive/zip"
	"bytes"
	"fmt"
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

func TestRealProjectsUseTheHostsGoModulesAtFiles(t *testing.T) {
	site := rig.New(t)
	h := &fenced{Host: site.Host("laptop"), t: t, site: site, uid: os.Geteuid()}
	h.Refuse(rig.Namespaces)
	h.Install(strings.TrimSpace(rig.System(t, "go", "env", "GOROOT")) + "/bin/go")
	h.Env = append(h.Env, "GOPROXY=off", "GONOSUMDB=example.com", "GOFLAGS=-mod=mod", "GOTOOLCHAIN=local", "CGO_ENABLED=0")

	// The host has downloaded a module, and there is no other place to get it from.
	const download = "go/pkg/mod/cache/download/example.com/lib/@v/v1.0.0"
	var archive bytes.Buffer
	files := zip.NewWriter(&archive)
	source, err := files.Create("example.com/lib@v1.0.0/lib.go")
	rig.Check(t, err)
	fmt.Fprintln(source, "package lib; const N = 1")
	rig.Check(t, files.Close())
	h.atHome(download+".zip", archive.String())
	h.atHome(download+".mod", "module example.com/lib\n")
	h.Write("go.mod", "module m\ngo 1.21\nrequire example.com/lib v1.0.0\n")
	h.Write("m_test.go", "package m\nimport (\"testing\"; \"example.com/lib\")\nfunc TestN(t *testing.T) { t.Log(lib.N) }\n")

	h.passes(nil, keys{"id": "cold", "scratch": []string{"go.sum"}, "run": "go test -vet=off ."})
	warm := `go test -vet=off -x . 2> "$TMPDIR/log" && ! grep -E 'compile .* -p (testing|example.com/lib) ' "$TMPDIR/log"`
	h.passes(nil, keys{"id": "a", "scratch": []string{"go.sum"}, "run": warm},
		keys{"id": "b", "scratch": []string{"go.sum"}, "run": warm})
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
