package starter

import (
	"encoding/json"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// runnerSettings has the files in which a test runner is told what to run, by its command.
var runnerSettings = map[string][]string{
	"jest":       {"jest.config.*"},
	"vitest":     {"vitest.config.*", "vitest.workspace.*", "vite.config.*"},
	"mocha":      {".mocharc.*"},
	"ava":        {"ava.config.*"},
	"tap":        {".taprc"},
	"karma":      {"karma.conf.*"},
	"playwright": {"playwright.config.*"},
	"turbo":      {"turbo.json"},
	"nx":         {"nx.json", "project.json"},
	"lerna":      {"lerna.json"},
	"make":       {"GNUmakefile", "Makefile"},
}

// testMachinery follows the test script of a Node package through the scripts that it calls.
type testMachinery struct {
	files  projectFiles
	folder string
	// settingsIn starts the pattern for a runner's settings.
	settingsIn string
	// scripts are those that have not been read yet.
	scripts map[string]string
	found   []string
}

// machineryOf returns the files, other than manifests and the tests themselves, that decide what `npm test` does.
func machineryOf(p projectFiles, several bool) (found []string) {
	manifests, settingsIn := []string{"package.json"}, ""
	if several {
		near, _ := fs.Glob(p, "*/package.json")
		far, _ := fs.Glob(p, "*/*/package.json")
		manifests, settingsIn = slices.Concat(manifests, near, far), "**/"
	}
	for _, name := range manifests {
		var manifest struct{ Scripts map[string]string }
		if strings.Contains(name, "node_modules/") || json.Unmarshal([]byte(p.text(name)), &manifest) != nil {
			continue
		}
		m := testMachinery{files: p, folder: path.Dir(name), settingsIn: settingsIn, scripts: manifest.Scripts}
		m.follow("test")
		found = append(found, m.found...)
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// follow reads the scripts that a word names. That may be a pattern, as in `run-s test:*`.
func (m *testMachinery) follow(word string) {
	for name, script := range m.scripts {
		if matches, _ := path.Match(word, name); matches && word != "*" || name == "pre"+word || name == "post"+word {
			delete(m.scripts, name)
			m.read(script)
		}
	}
}

func (m *testMachinery) read(script string) {
	for _, word := range strings.FieldsFunc(script, func(r rune) bool { return strings.ContainsRune(" \t\r\n;&|()='\"", r) }) {
		m.follow(word)
		for _, settings := range runnerSettings[path.Base(word)] {
			m.found = append(m.found, m.settingsIn+settings)
		}
		if file := path.Join(m.folder, word); m.isMachinery(file) && !slices.Contains(m.found, file) {
			m.found = append(m.found, file)
			m.read(m.files.text(file))
		}
	}
}

// isMachinery tells scripts and settings from the sources and tests that a command may name too.
func (m *testMachinery) isMachinery(file string) bool {
	if info, err := fs.Stat(m.files, file); err != nil || !info.Mode().IsRegular() {
		return false
	}
	folder, name := path.Base(path.Dir(file)), path.Base(file)
	return slices.Contains([]string{".sh", ".bash"}, path.Ext(name)) || strings.Contains(name, ".config.") ||
		slices.Contains([]string{"scripts", "script", "tools"}, folder)
}
