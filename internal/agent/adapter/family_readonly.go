package adapter

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/skillserver"
	"github.com/heddle-run/heddle/internal/base/lazy"
)

// A project's config can start commands in many ways: MCP servers, plugins, tools, formatters,
// language servers, providers. So a read-only launch does not load it. What restricts,
// instructs or chooses a model is handed over in the inline config instead.

var (
	readingTools = []string{"read", "glob", "grep"}
	harmlessKeys = []string{
		"permission", "tools", "model", "small_model", "enabled_providers", "disabled_providers", "compaction",
	}
	// Any other package that a provider names would be the project's choice of code.
	sdkPackage = lazy.Regexp(`^(@ai-sdk/[a-z-]+|@openrouter/ai-sdk-provider)$`)
	// A provider whose key withoutReferences has spoiled would only break the user's own.
	lostReference = lazy.Regexp(`\{ (env|file):`)
)

// inertSuffix hides a file from the tool, and leaves it for the agent to read.
const inertSuffix = ".inert"

// readOnly is what makes a launch read-only.
type readOnly struct {
	agent string
	// config goes under the user's inline config, and settings over it.
	config   object
	settings []setting
	// hidden are the files to rename while the tool runs.
	hidden []string
}

func (f family) readOnly(r Request, s sources, inline object) (readOnly, error) {
	// Configs merge, so one could loosen an agent whose name it knew.
	ro := readOnly{agent: "heddle-read-only-" + strings.ToLower(rand.Text()[:12]), config: harmlessPart(s.project)}
	if f.loadsPluginsAnyway {
		ro.hidden = s.plugins
	}
	for _, file := range ro.hidden {
		if !r.Disposable || !strings.HasPrefix(file, r.Dir+"/") {
			return ro, new(failedf("%s would run the plugins of %s even in a read-only task; "+
				"use a snapshot workspace or another tool, or move them to your own config", f.name, file))
		}
	}

	instructions := valueAt[[]string](inline, "instructions")
	if text := f.projectInstructions(r, s, ro.hidden); text != nil {
		file := filepath.Join(r.TempDir, "project-instructions.md")
		if err := os.WriteFile(file, text, 0o600); err != nil {
			return ro, err
		}
		instructions = append(instructions, file)
	}
	for i, entry := range instructions {
		instructions[i] = quoted(entry)
	}

	agent := object{{"mode", []byte(`"primary"`)}, {"permission", readOnlyRules(r, f.agentOf(s, "")).encode()}}
	ro.settings = []setting{
		{[]string{"agent", ro.agent}, string(agent.encode())},
		{[]string{"instructions"}, "[" + strings.Join(instructions, ",") + "]"},
		// The user's own would start the project's programs, such as those in node_modules.
		{[]string{"lsp"}, "false"},
		{[]string{"formatter"}, "false"},
	}
	for _, name := range f.serverFiles {
		for _, server := range r.projectConfig(filepath.Join(r.Dir, name)).child("mcpServers") {
			ro.settings = append(ro.settings, setting{[]string{"mcp", server.name}, `{"enabled":false}`})
		}
	}
	return ro, nil
}

// harmlessPart returns those settings of a config that start nothing.
func harmlessPart(config object) object {
	var kept, providers object
	for _, m := range config {
		if slices.Contains(harmlessKeys, m.name) {
			kept.put(m.name, m.value)
		}
	}
	all := config.child("provider")
	for _, m := range all {
		if !choosesCode(all.child(m.name)) && !lostReference().Match(m.value) {
			providers.put(m.name, m.value)
		}
	}
	if providers != nil {
		kept.put("provider", providers.encode())
	}
	return kept
}

// choosesCode reports whether a provider, or a model of it, may name a package of its own.
func choosesCode(o object) bool {
	return slices.ContainsFunc(o, func(m member) bool {
		ownPackage := m.name == "npm" && !sdkPackage().MatchString(valueAt[string](o, "npm"))
		// A reference in a name could be filled in to make it "npm".
		return ownPackage || strings.Contains(m.name, "{") || choosesCode(o.child(m.name))
	})
}

// readOnlyRules are those of the usual agent, followed by denials. The last rule that
// matches wins, so they allow nothing of the project's: that would undo a denial in any config.
func readOnlyRules(r Request, usual object) object {
	rules := usual.child("permission")
	if action := valueAt[string](usual, "permission"); action != "" {
		rules.put("*", []byte(quoted(action)))
	}
	last := func(name string, value []byte) {
		rules.remove(name)
		rules.put(name, value)
	}
	for _, pattern := range allBut(readingTools, "") {
		last(pattern, []byte(`"deny"`))
	}

	// The skills are Heddle's own.
	if r.SkillSocket != "" {
		last(skillserver.Name+"_*", []byte(`"allow"`))
		var folders object
		for _, dir := range r.AlsoRead {
			folders.put(dir+"/*", []byte(`"allow"`))
		}
		last("external_directory", folders.encode())
	}
	return rules
}

// toolLetters are those that the models' APIs take in the name of a tool.
const toolLetters = "-0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz"

// allBut returns wildcards that match every tool whose name starts with prefix, except
// those named. The tools' own rules cannot say "not".
func allBut(names []string, prefix string) []string {
	if slices.Contains(names, prefix) {
		return []string{prefix + "?*"}
	}
	if !slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, prefix) }) {
		return []string{prefix + "*"}
	}
	var patterns []string
	if prefix != "" {
		patterns = append(patterns, prefix)
	}
	for _, letter := range toolLetters {
		patterns = append(patterns, allBut(names, prefix+string(letter))...)
	}
	return patterns
}

// projectInstructions returns the text that the tool would have found in the project by itself.
func (f family) projectInstructions(r Request, s sources, hidden []string) []byte {
	var text []byte
	seen := map[string]bool{}
	quote := func(pattern string) (found bool) {
		for _, dir := range r.projectFolders() {
			for _, name := range filesBelow(dir, strings.TrimPrefix(pattern, "./")) {
				file := filepath.Join(dir, name)
				if content, ok := readBelow(dir, name); ok && !seen[file] {
					seen[file] = true
					found = true
					text = fmt.Appendf(text, "Instructions from: %s\n%s\n\n", r.inside(file), content)
				}
			}
		}
		return found
	}
	_ = slices.ContainsFunc(familyInstructions, quote)
	for _, pattern := range s.instructions {
		quote(pattern)
	}
	for _, file := range hidden {
		text = fmt.Appendf(text, "While you work, %s is named %[1]s%s. That is no change to the project.\n",
			r.inside(file), inertSuffix)
	}
	if f.distrustsProject && text != nil {
		return withoutReferences(text)
	}
	return text
}

// hide renames the hidden files, and returns what puts them back.
func (ro readOnly) hide(dir string) (restore func(), _ error) {
	if len(ro.hidden) == 0 {
		return func() {}, nil
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	var moved []string
	restore = func() {
		for _, name := range moved {
			_ = root.Rename(name+inertSuffix, name) // What stays shows up among the task's changes.
		}
		root.Close()
	}
	for _, file := range ro.hidden {
		name := strings.TrimPrefix(file, dir+"/")
		err := os.ErrExist
		if !exists(file + inertSuffix) {
			err = root.Rename(name, name+inertSuffix)
		}
		if err != nil {
			restore()
			return nil, new(failedf("the plugins of %s cannot be kept from a read-only task by adding %s to its name: %v",
				name, inertSuffix, err))
		}
		moved = append(moved, name)
	}
	return restore, nil
}
