package inventory

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/adapter"
)

// places returns the folders in which installers have put programs for this user.
// The first go ahead of PATH, as in a login shell. The last go behind it, since
// a shim with no version chosen would hide a program that works.
func places(getenv func(string) string, path []string) (first, last []string) {
	// below is empty if its folder is not known.
	below := func(dir, rest string) string {
		if dir == "" {
			return ""
		}
		return filepath.Join(dir, rest)
	}
	home := getenv("HOME")
	data := cmp.Or(getenv("XDG_DATA_HOME"), below(home, ".local/share"))
	asdf := cmp.Or(getenv("ASDF_DATA_DIR"), below(home, ".asdf"))
	mise := cmp.Or(getenv("MISE_DATA_DIR"), below(data, "mise"))

	var nodes []installation
	for _, nvm := range []string{getenv("NVM_DIR"), below(home, ".nvm"),
		below(cmp.Or(getenv("XDG_CONFIG_HOME"), below(home, ".config")), "nvm")} {
		nodes = append(nodes, installations(below(nvm, "versions/node"), "bin")...)
	}
	for _, fnm := range []string{getenv("FNM_DIR"), below(data, "fnm"), below(home, ".fnm"),
		below(home, "Library/Application Support/fnm")} {
		nodes = append(nodes, installations(below(fnm, "node-versions"), "installation/bin")...)
	}
	nodes = slices.Concat(nodes, installations(below(asdf, "installs/nodejs"), "bin"),
		installations(below(mise, "installs/node"), "bin"))
	slices.SortStableFunc(nodes, func(a, b installation) int { return slices.Compare(b.version, a.version) })

	first = []string{below(npmPrefix(getenv), "bin"), below(home, ".npm-global/bin"), below(home, ".local/bin")}
	for _, tool := range adapter.Known() {
		if dir := adapter.TraitsOf(tool).InstallDir; dir != "" {
			first = append(first, below(home, dir))
		}
	}
	first = append(first, below(cmp.Or(getenv("BUN_INSTALL"), below(home, ".bun")), "bin"))
	for _, pnpm := range []string{getenv("PNPM_HOME"), below(data, "pnpm"), below(home, "Library/pnpm")} {
		first = append(first, below(pnpm, "bin"), pnpm)
	}
	for _, node := range nodes {
		first = append(first, node.bin)
	}
	last = []string{below(cmp.Or(getenv("VOLTA_HOME"), below(home, ".volta")), "bin"), below(asdf, "shims"),
		below(mise, "shims")}
	// Unless it is told otherwise, npm installs beside the real node.
	if node, err := filepath.EvalSymlinks(lookIn(path, "node")); err == nil && filepath.IsAbs(node) {
		last = append(last, filepath.Dir(node))
	}
	return existing(first), existing(last)
}

func existing(dirs []string) []string {
	return slices.DeleteFunc(dirs, func(dir string) bool {
		info, err := os.Stat(dir)
		return err != nil || !info.IsDir() || !filepath.IsAbs(dir) || strings.ContainsRune(dir, filepath.ListSeparator)
	})
}

// installation is one version of node.
type installation struct {
	version []int
	bin     string
}

// installations lists the folders in dir that are named as v1.2.3 or 1.2.3.
func installations(dir, bin string) (found []installation) {
	entries, _ := os.ReadDir(dir) // Most managers are not installed.
	for _, entry := range entries {
		var version []int
		for part := range strings.SplitSeq(strings.TrimPrefix(entry.Name(), "v"), ".") {
			if number, err := strconv.Atoi(part); err == nil {
				version = append(version, number)
			}
		}
		if len(version) == 3 {
			found = append(found, installation{version, filepath.Join(dir, entry.Name(), bin)})
		}
	}
	return found
}

// npmPrefix reads the user's setting, since asking npm would start node each time.
func npmPrefix(getenv func(string) string) string {
	prefix := cmp.Or(getenv("NPM_CONFIG_PREFIX"), getenv("npm_config_prefix"))
	if prefix == "" && getenv("HOME") != "" {
		settings, _ := os.ReadFile(filepath.Join(getenv("HOME"), ".npmrc"))
		for line := range strings.Lines(string(settings)) {
			if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "prefix" {
				prefix = os.Expand(strings.Trim(strings.TrimSpace(value), `"'`), getenv)
			}
		}
	}
	if rest, found := strings.CutPrefix(prefix, "~/"); found {
		return filepath.Join(getenv("HOME"), rest)
	}
	return prefix
}
