package starter

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/user/submit"
)

const withTests = `{"scripts": {"test": "node --test"}}`

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEachProjectGetsAValidPlanOfItsOwn(t *testing.T) {
	type files = map[string]string
	for name, tc := range map[string]struct {
		files files
		// folder is where the plan goes.
		folder       string
		want, spared []string
	}{
		"nothing known": {files: files{"pyproject.toml": "[tool.ruff]"}, want: []string{"heddle-demo"}},
		"go": {
			files: files{"go.mod": "", "CHANGELOG.md": ""},
			want:  []string{"go mod download", "go.sum: {regenerate: go mod tidy}", "CHANGELOG.md: union", "run: go test ./..."},
		},
		"go, vendored": {files: files{"go.mod": "", "vendor/modules.txt": ""}, spared: []string{"setup:", "go.sum"}},
		"go.work":      {files: files{"go.work": ""}, want: []string{"go test work"}},
		"npm": {
			files: files{"package.json": "\uFEFF" + withTests, "package-lock.json": ""},
			want:  []string{"npm ci", "cache: [node_modules]", "{regenerate: npm install}", "run: npm test\n"}, spared: []string{"no test"},
		},
		"npm without a lock or tests": {
			files: files{"package.json": "{"}, want: []string{"--no-package-lock", "no test script"}, spared: []string{"package-lock.json"},
		},
		"npm workspaces": {
			files: files{"package.json": `{"workspaces": ["packages/*"]}`, "package-lock.json": ""},
			want:  []string{`"**/package.json": manifest`, `["**/node_modules"]`, "--workspaces", "protect: [.npmrc]"},
		},
		"a script that calls others": {
			files: files{
				"package.json": `{"scripts": {"test": "run-s test:*", "test:a": "sh ci.sh", "pretest": "node src/a.js", "b": "sh b.sh"}}`,
				"ci.sh":        "node ./scripts/each.js && npx jest test/a.js", "scripts/each.js": "", "src/a.js": "", "test/a.js": "", "b.sh": "",
			},
			want: []string{`protect: [.npmrc, ci.sh, "jest.config.*", scripts/each.js]`},
		},
		"pnpm":   {files: files{"package.json": "{}", "pnpm-lock.yaml": "", "pnpm-workspace.yaml": ""}, want: []string{"pnpm -r test"}},
		"yarn":   {files: files{"package.json": withTests, "yarn.lock": ""}, want: []string{"--frozen-lockfile", "yarn test"}},
		"yarn 4": {files: files{"package.json": withTests, "yarn.lock": "", ".yarnrc.yml": ""}, want: []string{"--immutable"}},
		"bun":    {files: files{"package.json": `{"workspaces": []}`, "bun.lock": ""}, want: []string{"bun run --filter"}},
		"pip":    {files: files{"requirements.txt": ""}, want: []string{"pytest -r requirements.txt\n"}},
		"a python package": {
			files: files{"pyproject.toml": "[project]\n[build-system]"}, want: []string{"-e .", "pyproject.toml: manifest"},
		},
		"python with no build system": {files: files{"pyproject.toml": "[project]\nname = 'a'"}, want: []string{"-e .\n"}},
		"a python application": {
			files: files{"pyproject.toml": "[project]\nname = 'a'", "requirements.txt": ""}, spared: []string{"-e ."},
		},
		"python with extras": {
			files: files{"pyproject.toml": "[project.optional-dependencies]\ndev = []\ntest = ['mock']\n[project]"},
			want:  []string{"-e '.[test]'"},
		},
		"uv":     {files: files{"pyproject.toml": "", "uv.lock": ""}, want: []string{"uv sync", "{regenerate: uv lock}"}},
		"poetry": {files: files{"pyproject.toml": "", "poetry.lock": ""}, want: []string{"poetry install"}},
		"rust": {
			files: files{"Cargo.toml": "[workspace]", "Cargo.lock": ""},
			want:  []string{"cargo fetch", "cache: [target]", `"**/Cargo.toml": manifest`, "cargo test --workspace"},
		},
		"two languages": {files: files{"go.mod": "", "package.json": withTests}, want: []string{"id: test-go", "id: test-node"}},
		"a plan beside the project": {
			files: files{"go.mod": "", ".heddle/notes": ""}, folder: ".heddle", want: []string{"go test"}, spared: []string{"path: ."},
		},
		"a project inside the repository": {
			files: files{"go.mod": "", "web/package.json": withTests}, folder: "web", want: []string{"path: ."}, spared: []string{"go test"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			check(t, exec.Command("git", "init", "-q", root).Run())
			for name, text := range tc.files {
				check(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
				check(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o600))
			}
			s, err := For(filepath.Join(root, tc.folder))
			check(t, err)
			text := string(s.Text)
			p, err := submit.Compile(submit.Source{File: filepath.Join(root, tc.folder, "heddle.yaml"), Data: s.Text}, false)
			if err != nil || len(p.GetWarnings()) > 0 {
				t.Errorf("%v %q in\n%s", err, p.GetWarnings(), text)
			}
			for _, part := range append(tc.want, tc.spared...) {
				if wanted := !strings.Contains(strings.Join(tc.spared, "\x00"), part); strings.Contains(text, part) != wanted {
					t.Errorf("has %q: %v, in\n%s", part, !wanted, text)
				}
			}
		})
	}
}
