package starter

import (
	"encoding/json"
	"io/fs"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/heddle-run/heddle/internal/text/textfile"
)

// stack is how the projects of one language are set up and tested.
type stack struct {
	Language string
	setup    []string
	// cache is what setup makes in the project, and inputs are the files that decide that.
	cache, inputs []string
	// shared are its manifests and its lock file.
	shared []string
	Test   string
	// protect are the files beside its manifests that could make Test run nothing.
	protect []string
	// Scratch is what the tests leave behind, which not every project has git ignore.
	Scratch []string
	// Remark says why Test is only a guess.
	Remark string
}

type projectFiles struct{ fs.FS }

func (p projectFiles) has(name string) bool {
	_, err := fs.Stat(p, name)
	return err == nil
}

// those returns the names that exist.
func (p projectFiles) those(names ...string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return !p.has(name) })
}

// text is empty for a file that cannot be read. The project's own tools say what is wrong with that.
func (p projectFiles) text(name string) string {
	file, err := p.Open(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := textfile.Read(name, file)
	return text
}

// Go keeps its modules and its builds in the home, where a runner keeps them between tasks.
func goStack(p projectFiles) (stack, bool) {
	// A go.mod in a folder takes that out of ./..., so all of them count.
	s := stack{Language: "Go", Test: "go test ./...", shared: []string{"**/go.mod"}, protect: []string{"go.work"}}
	switch {
	case p.has("go.work"):
		s.setup = []string{"go mod download"}
		s.Test = "go test work"
	case p.has("vendor/modules.txt"): // Its go.sum and that folder change together.
	default:
		s.setup = []string{"go mod download"}
		s.shared = append(s.shared, "go.sum")
	}
	return s, p.has("go.mod") || p.has("go.work")
}

func nodeStack(p projectFiles) (stack, bool) {
	var manifest struct {
		Workspaces any
		Scripts    struct{ Test string }
	}
	_ = json.Unmarshal([]byte(p.text("package.json")), &manifest)
	manager := nodeManagerOf(p)
	s := stack{Language: "Node", setup: []string{manager.install}, cache: manager.cache, Test: manager.test}
	packages, modules := "package.json", "node_modules"
	several := manifest.Workspaces != nil || p.has("pnpm-workspace.yaml")
	if several {
		packages, modules = "**/package.json", "**/node_modules"
	}
	s.cache = append([]string{modules}, s.cache...)
	s.shared = append([]string{packages}, p.those(manager.lock)...)
	s.inputs = slices.Concat(s.shared, p.those(".npmrc", ".yarnrc.yml", "pnpm-workspace.yaml", "patches"))
	s.protect = slices.Concat([]string{".npmrc"}, manager.settings, machineryOf(p, several))

	// The script that `npm init` writes only fails.
	hasTests := manifest.Scripts.Test != "" && !strings.Contains(manifest.Scripts.Test, "no test specified")
	if !hasTests && several {
		s.Test = manager.testEach
	} else if !hasTests {
		s.Remark = "package.json has no test script yet, so this fails until you add one or change the command."
	}
	return s, p.has("package.json")
}

type nodeManager struct {
	lock, install  string
	test, testEach string
	cache          []string
	// settings can choose the shell that runs a script, and the packages of a workspace.
	settings []string
}

func nodeManagerOf(p projectFiles) nodeManager {
	npm := nodeManager{
		lock: "package-lock.json", install: "npm ci", test: "npm test", testEach: "npm test --workspaces --if-present",
	}
	switch {
	case p.has("pnpm-lock.yaml"):
		return nodeManager{
			lock: "pnpm-lock.yaml", install: "pnpm install --frozen-lockfile", test: "pnpm test", testEach: "pnpm -r test",
			settings: []string{"pnpm-workspace.yaml", ".pnpmfile.*"},
		}
	case p.has("yarn.lock") && p.has(".yarnrc.yml"):
		return nodeManager{
			lock: "yarn.lock", install: "yarn install --immutable",
			test: "yarn test", testEach: "yarn workspaces foreach --all run test",
			cache:    []string{".pnp.*", ".yarn/install-state.gz", ".yarn/unplugged"},
			settings: []string{".yarnrc*", ".yarn/releases", ".yarn/plugins"},
		}
	case p.has("yarn.lock"):
		return nodeManager{
			lock: "yarn.lock", install: "yarn install --frozen-lockfile", test: "yarn test", testEach: "yarn workspaces run test",
			settings: []string{".yarnrc*"},
		}
	case p.has("bun.lock"):
		return nodeManager{
			lock: "bun.lock", install: "bun install --frozen-lockfile", test: "bun run test", testEach: "bun run --filter '*' test",
			settings: []string{"bunfig.toml"},
		}
	case !p.has(npm.lock):
		npm.install = "npm install --no-package-lock"
	}
	return npm
}

func pythonStack(p projectFiles) (stack, bool) {
	requirements := p.those("requirements.txt", "requirements-dev.txt", "requirements-test.txt")
	s := stack{
		Language: "Python",
		cache:    []string{".venv", "**/*.egg-info"},
		inputs:   slices.Concat(p.those("pyproject.toml", "setup.py", "setup.cfg", "uv.lock", "poetry.lock"), requirements),
		shared:   append([]string{"pyproject.toml"}, p.those("setup.cfg", "uv.lock", "poetry.lock")...),
		protect:  []string{"conftest.py", "pytest.*", ".pytest.*", "tox.ini"},
		Test:     ".venv/bin/python -m pytest",
		Scratch:  []string{"**/__pycache__", ".pytest_cache"},
	}
	if !p.has("setup.cfg") {
		s.protect = append(s.protect, "setup.cfg")
	}
	switch {
	case p.has("uv.lock"):
		s.setup = []string{"uv sync --locked"}
		s.Test = "uv run --no-sync --with pytest python -m pytest"
	case p.has("poetry.lock"):
		s.setup = []string{"POETRY_VIRTUALENVS_IN_PROJECT=true poetry install"}
	default:
		s.setup = []string{"python3 -m venv .venv", pipInstall(p, requirements)}
	}
	// Many a project in another language has a pyproject.toml for its scripts' linter.
	packaged := strings.Contains(p.text("pyproject.toml"), "[project]")
	return s, packaged || len(requirements)+len(p.those("setup.py", "uv.lock", "poetry.lock")) > 0
}

// pipInstall installs the project, with what it declares for its tests.
func pipInstall(p projectFiles, requirements []string) string {
	var manifest struct {
		BuildSystem map[string]any `toml:"build-system"`
		Project     *struct {
			Extras map[string]any `toml:"optional-dependencies"`
		}
	}
	_ = toml.Unmarshal([]byte(p.text("pyproject.toml")), &manifest)
	install := ".venv/bin/pip install pytest"
	for _, name := range requirements {
		install += " -r " + name
	}
	if manifest.Project != nil {
		for _, extra := range []string{"test", "tests", "testing", "dev"} {
			if manifest.Project.Extras[extra] != nil {
				return install + " -e '.[" + extra + "]'"
			}
		}
	}
	// With no requirements file, only installing the project brings in its dependencies.
	if p.has("setup.py") || manifest.BuildSystem != nil || manifest.Project != nil && len(requirements) == 0 {
		install += " -e ."
	}
	return install
}

// The build is left to the tasks, since what setup makes is made anew after each task that changes it.
func rustStack(p projectFiles) (stack, bool) {
	s := stack{Language: "Rust", setup: []string{"cargo fetch"}, cache: []string{"target"}, Test: "cargo test"}
	s.protect = []string{".cargo"}
	manifests := "Cargo.toml"
	if strings.Contains(p.text("Cargo.toml"), "[workspace]") {
		manifests = "**/Cargo.toml"
		s.Test += " --workspace"
	}
	s.shared = append([]string{manifests}, p.those("Cargo.lock")...)
	s.inputs = s.shared
	if !p.has("Cargo.lock") {
		s.cache = append(s.cache, "Cargo.lock")
	}
	return s, p.has("Cargo.toml")
}
