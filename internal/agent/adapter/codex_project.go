package adapter

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/lazy"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// codexDistrust keeps a project's config from starting MCP servers and hooks, which run outside
// the sandbox. Codex then skips AGENTS.md too, so this returns a prompt that has it, or nil.
func (r Request) codexDistrust(args *commandLine) (stdin []byte) {
	folders := r.projectFolders()
	configured := func(dir string) bool { return len(filesBelow(dir, ".codex/{config.toml,hooks.json}")) > 0 }
	if !slices.ContainsFunc(folders, configured) {
		return nil
	}
	var projects []string
	for _, dir := range folders {
		shown := r.inside(dir)
		if target, err := filepath.EvalSymlinks(shown); err == nil && target != shown {
			projects = append(projects, quoted(target)+`={trust_level="untrusted"}`)
		}
		projects = append(projects, quoted(shown)+`={trust_level="untrusted"}`)
		for _, name := range []string{"AGENTS.override.md", "AGENTS.md"} {
			if text, ok := readBelow(dir, name); ok {
				stdin = fmt.Appendf(stdin, "# The project's instructions, from %s\n\n%s\n\n",
					filepath.Join(shown, name), text)
				break
			}
		}
	}
	args.add("-c", "projects={"+strings.Join(projects, ",")+"}")
	return append(stdin, r.Prompt...)
}

var codexRefusal = lazy.Regexp(
	"codex_core::tools::router: error=.*?(?:Rejected\\(\\\\?\"(?:`(.*)` rejected)?|patch rejected)")

// codexWarnings is what only Codex's stderr tells.
type codexWarnings struct {
	refused   []string
	untrusted bool
}

func (w *codexWarnings) read(line []byte) {
	if match := codexRefusal().FindSubmatch(line); match != nil {
		w.refused = append(w.refused, named("a call", string(match[1])))
	}
	w.untrusted = w.untrusted || bytes.Contains(line, []byte("Untrusted project-local configuration is disabled"))
}

// reservations tell of a project's rules that did not hold. To trust a project is for the user to
// decide, since that lets it run commands outside the sandbox.
func (w *codexWarnings) reservations(r Request) []*heddlev1.Reservation {
	all := refusals("codex", w.refused)
	if w.untrusted && len(filesBelow(r.Dir, ".codex/rules/*.rules")) > 0 {
		all = append(all, &heddlev1.Reservation{
			Concern:    "codex did not load the rules in .codex/rules, because it did not trust the checkout",
			Suggestion: "copy them to ~/.codex/rules on the runner, where they hold for every task",
		})
	}
	return all
}
