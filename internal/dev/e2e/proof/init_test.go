//go:build projects

package proof

import (
	"maps"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// The test of each project wants the word "right" in the file `answer`.
func TestRealProjectsPassAndFailTheGateThatInitWrites(t *testing.T) {
	for language, project := range map[string]struct {
		programs []string
		files    map[string]string
	}{
		"Go": {[]string{"go"}, map[string]string{
			"go.mod": "module example.com/m\ngo 1.24\n",
			"m_test.go": `package m
import ("os"; "testing")
func TestAnswer(t *testing.T) { if text, _ := os.ReadFile("answer"); string(text) != "right" { t.Fail() } }`,
		}},
		"Node": {[]string{"node", "npm"}, map[string]string{
			"package.json":            `{"name": "m", "workspaces": ["packages/*"]}`,
			"packages/a/package.json": `{"name": "a", "version": "1.0.0", "scripts": {"test": "node check.js"}}`,
			"packages/a/check.js":     `require("assert").equal(require("fs").readFileSync("../../answer", "utf8"), "right")`,
		}},
		"Rust": {[]string{"/usr/bin/cargo", "/usr/bin/rustc", "/usr/bin/rustdoc", "cc", "ld", "as"}, map[string]string{
			"Cargo.toml": "[package]\nname = \"m\"\nversion = \"0.1.0\"\n",
			"src/lib.rs": `#[test] fn answer() { assert_eq!(std::fs::read_to_string("answer").unwrap(), "right"); }`,
		}},
	} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			laptop := equippedLaptop(t, project.programs)
			files := maps.Clone(project.files)
			files["answer"] = "right"
			writeFiles(t, laptop.Project, files)
			laptop.Git("init", "--quiet")
			wrote := laptop.Start("init")
			wrote.Expect(0)
			rig.Mentions(t, "what init says", wrote.Log(), language)
			laptop.Heddle("run")
			if change := laptop.Heddle("diff", "last"); strings.TrimSpace(change) != "" {
				t.Errorf("the gate changed:\n%s", change)
			}
			laptop.Write("answer", "wrong")
			laptop.Start("run").Expect(1)
		})
	}
}
