//go:build projects

package proof

import (
	"fmt"
	"maps"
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

func TestRealProjectsShareTheirLockFileInAnNpmWorkspace(t *testing.T) {
	files := map[string]string{
		".gitignore":   "node_modules\n",
		"package.json": "{\n  \"name\": \"shop\",\n  \"workspaces\": [\n    \"packages/*\"\n  ]\n}\n",
		"check":        "npm ci\nfor p in packages/*; do node $p; done\n",
		"heddle.yaml": `
workspace:
  setup: npm install
  shared:
    CHANGELOG.md: union
    "**/package.json": merge
    package-lock.json: {regenerate: npm install}
tasks:
  - id: use
    for_each: [a, b, c, d, e, f, g, h]
    writes: ["packages/{{item}}"]
    run: |
      npm install ./libs/{{item}}
      echo "require('lib-{{item}}')" > packages/{{item}}/index.js
      echo "- Use {{item}}." >> CHANGELOG.md
    verify: node packages/{{item}}
`,
	}
	for _, name := range eight {
		files["libs/"+name+"/package.json"] = fmt.Sprintf(`{"name": "lib-%s", "version": "1.0.0"}`, name)
		files["libs/"+name+"/index.js"] = ""
		files["packages/"+name+"/package.json"] = fmt.Sprintf(`{"name": "%s", "version": "1.0.0"}`, name)
	}
	checkEightAtOnce(t, files, "node", "npm")
}
