package adapter

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// claudeReadOnly restricts a launch, and returns the variables that it then needs.
//
// A project's settings can start commands in many ways: hooks, MCP servers, plugins, helpers
// for keys. So they are not loaded, and what restricts or instructs is handed over instead.
func (r Request) claudeReadOnly(args *commandLine) (env []string, _ error) {
	args.add("--tools", "Read,Glob,Grep", "--setting-sources", "user")
	args.supply("--strict-mcp-config")
	for _, rule := range r.claudeProjectDenials() {
		args.add("--disallowedTools", rule)
	}

	// Adding the project's own folder would load its plugins too.
	folder := filepath.Join(r.TempDir, "project-instructions")
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(folder, "CLAUDE.md"), []byte(r.claudeImports()), 0o600); err != nil {
		return nil, err
	}
	args.add("--add-dir", folder)
	return []string{"CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD=1"}, nil
}

// claudeProjectDenials include the rules that ask, since nobody is there to answer.
func (r Request) claudeProjectDenials() []string {
	var rules []string
	for _, name := range []string{"settings.json", "settings.local.json"} {
		settings := r.projectConfig(filepath.Join(r.Dir, ".claude", name))
		rules = append(rules, valueAt[[]string](settings, "permissions", "deny")...)
		rules = append(rules, valueAt[[]string](settings, "permissions", "ask")...)
	}
	// Neither is a rule, and the second would pass for a flag.
	return slices.DeleteFunc(rules, func(rule string) bool { return rule == "" || rule[0] == '-' })
}

// claudeImports is a CLAUDE.md that stands for the project's instructions.
func (r Request) claudeImports() string {
	var text strings.Builder
	for _, dir := range r.projectFolders() {
		names := filesBelow(dir, "CLAUDE.md", ".claude/CLAUDE.md")
		if len(names) == 0 {
			names = filesBelow(dir, "AGENTS.md")
		}
		for _, name := range append(names, filesBelow(dir, ".claude/rules/**/*.md", "CLAUDE.local.md")...) {
			content, ok := readBelow(dir, name)
			switch {
			case !ok:
			case dir == r.Dir:
				fmt.Fprintf(&text, "@%s\n\n", strings.ReplaceAll(r.inside(filepath.Join(dir, name)), " ", `\ `))
			default: // An import from outside its folder would need approval.
				fmt.Fprintf(&text, "%s\n\n", content)
			}
		}
	}
	return text.String() + "A folder of the project may have a CLAUDE.md of its own, which holds for the files in it.\n"
}
