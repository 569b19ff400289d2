package depfile

import (
	"strings"
	"testing"
)

func TestOnlyDependenciesAndDescriptionsAreOpen(t *testing.T) {
	const (
		node   = `{"scripts": {"test": "npm run unit", "unit": "jest"}}`
		python = "[project]\ndependencies = []\n"
		rust   = "[package]\nname = 'a'\n"
		module = "module a\n\ngo 1.25\n"
		setup  = "[options]\ninstall_requires =\n  a\n\n[tool:pytest]\naddopts = -q\n"
	)
	for _, tc := range []struct{ file, before, after, want string }{
		{"a/package.json", node, "\uFEFF" + `{"dependencies": {"a": "1"}, "version": "2", ` + node[1:], ""},
		{"package.json", node, `{"pnpm": {"overrides": {"a": "1"}}, ` + node[1:], ""},
		{"package.json", node, strings.Replace(node, "jest", "true", 1), "scripts.unit"},
		{"package.json", node, `{"jest": {"testMatch": []}, "workspaces": [], ` + node[1:], "jest.testMatch workspaces"},
		{"package.json", node, node[:len(node)-1] + `, "scripts": 1}`, "scripts"},
		{"package.json", "{", node, ""},
		{"pyproject.toml", python, "[project]\ndependencies = ['a']\n[dependency-groups]\ndev = ['b']\n", ""},
		{"pyproject.toml", python, python + "[tool.pytest.ini_options]\naddopts = '--co'\n", "tool.pytest.ini_options.addopts"},
		{"pyproject.toml", python, python + "[tool.pytest.ini_options]\n", "tool.pytest.ini_options"},
		{"setup.cfg", setup, strings.Replace(setup, "  a\n", "  a\n  b\n[options.extras_require]\nc = d\n", 1), ""},
		{"setup.cfg", setup, setup + "  --co\n", "tool:pytest"},
		{"Cargo.toml", rust, rust + "[dependencies]\na = '1'\n[target.'cfg(unix)'.dev-dependencies]\nb = '1'\n", ""},
		{"Cargo.toml", rust, rust + "autotests = false\n[lib]\ntest = false\n[[test]]\nname = 'a'\n", "lib.test package.autotests test"},
		{"go.mod", module, "module a\n\ngo 1.26\n\nrequire (\n\tb.org/b v1.0.0\n)\n", ""},
		{"go.mod", module, module + "ignore (\n\t./cart\n)\n", "ignore"},
	} {
		keys, err := ChangedSettings(tc.file, []byte(tc.before), []byte(tc.after))
		if got := strings.Join(keys, " "); err != nil || got != tc.want {
			t.Errorf("%s as %s: got %q, %v, want %q", tc.file, tc.after, got, err, tc.want)
		}
	}
	for _, text := range []string{module, "go 1.25\n", ""} {
		if keys, _ := ChangedSettings("cart/go.mod", nil, []byte(text)); len(keys) != 1 {
			t.Errorf("a new module as %q changes %q", text, keys)
		}
	}
	if _, err := ChangedSettings("package.json", []byte(node), []byte("{")); err == nil {
		t.Error("a broken manifest passes")
	}
}
