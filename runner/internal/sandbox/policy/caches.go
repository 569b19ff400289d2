package policy

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/heddle-run/heddle/internal/agent/adapter"
)

// wellKnownCaches hold what builds download and compile, and can make again.
var wellKnownCaches = []place{
	{names: []string{
		".m2/repository", ".m2/wrapper", ".ivy2/cache", ".sbt/boot", ".yarn/berry/cache", ".pnpm-store", ".node-gyp",
		".gem/ruby", ".bundle/cache", ".composer/cache", ".hex/packages", ".cabal/packages", ".stack", ".conda/pkgs",
		".conan2/p", ".konan", ".terraform.d/plugin-cache",
	}},
	{"XDG_CACHE_HOME", ".cache", itself},
	{"XDG_DATA_HOME", ".local/share", []string{"pnpm/store", "uv/python", "mise/installs"}},
	{"GOPATH", "go", []string{"pkg"}},
	{"npm_config_cache", ".npm", itself},
	{"NPM_CONFIG_CACHE", ".npm", itself},
	{"BUN_INSTALL", ".bun", []string{"install/cache"}},
	{"CARGO_HOME", ".cargo", []string{"registry", "git"}},
	{"RUSTUP_HOME", ".rustup", []string{"toolchains", "update-hashes"}},
	{"GRADLE_USER_HOME", ".gradle", []string{"caches", "wrapper", "jdks"}},
	{"NUGET_PACKAGES", ".nuget/packages", itself},
	{"PUB_CACHE", ".pub-cache", itself},
	{"CCACHE_DIR", ".ccache", itself},
}

// cacheVariables name a cache whose default place is among those.
var cacheVariables = []string{
	"GOCACHE", "GOMODCACHE", "GOLANGCI_LINT_CACHE", "PIP_CACHE_DIR", "UV_CACHE_DIR", "POETRY_CACHE_DIR",
	"YARN_CACHE_FOLDER", "COREPACK_HOME", "DENO_DIR", "PLAYWRIGHT_BROWSERS_PATH", "SCCACHE_DIR", "HF_HOME",
	"COMPOSER_CACHE_DIR", "COURSIER_CACHE", "TF_PLUGIN_CACHE_DIR",
}

// toolVariables name a folder that builds write to, as they do to a home.
var toolVariables = []string{
	"XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "GOTMPDIR", "CARGO_HOME", "CARGO_TARGET_DIR",
	"RUSTUP_HOME", "GRADLE_USER_HOME", "GEM_HOME", "PNPM_HOME", "PYENV_ROOT", "MAVEN_CONFIG", "DOTNET_CLI_HOME",
}

// mixedVariables name such a folder in which people keep their own files too.
var mixedVariables = []string{"GOPATH", "GOBIN"}

// movedFolders are those of a home that builds write to, and that may be links to another disk.
var movedFolders = []string{".config", ".local", ".local/share", ".local/state", ".m2", ".gradle", ".cargo", ".rustup"}

// linkFolders are where a manager of dotfiles puts its links, beside the home itself.
var linkFolders = []string{".config", ".local", ".local/share"}

// toolFolders returns what variables name for tools, and where the links among the dot-folders lead.
func toolFolders(r Request, home string) (paths []string) {
	if home == "" {
		return nil
	}
	for _, name := range toolVariables {
		paths = append(paths, r.getenv(name))
	}
	paths = append(paths, place{"GOPATH", "go", []string{"bin"}}.paths(home, r.getenv)...)
	for _, dir := range append([]string{"."}, linkFolders...) {
		entries, _ := os.ReadDir(filepath.Join(home, dir))
		for _, entry := range entries {
			if name := filepath.Join(dir, entry.Name()); name[0] == '.' && entry.Type() == os.ModeSymlink {
				paths = append(paths, filepath.Join(home, name))
			}
		}
	}
	var folders []string
	for _, rule := range rulesFor(Own, paths...) {
		if !Within(home, rule.Path) {
			folders = append(folders, rule.Path)
		}
	}
	return folders
}

// ownFolders gives a process its own version of its home, and of the tools' folders outside
// that. It also returns the caches among them.
func ownFolders(r Request, home string, granted Rules) (own Rules, caches []string) {
	var paths []string
	for _, p := range wellKnownCaches {
		paths = append(paths, p.paths(home, r.getenv)...)
	}
	for _, name := range cacheVariables {
		paths = append(paths, r.getenv(name))
	}
	for _, rule := range merge(rulesFor(Own, paths...)) {
		caches = append(caches, rule.Path)
	}
	for _, name := range toolVariables {
		paths = append(paths, r.getenv(name))
	}
	for _, name := range mixedVariables {
		paths = append(paths, filepath.SplitList(r.getenv(name))...)
	}
	paths = append(paths, place{names: movedFolders}.paths(home, r.getenv)...)
	paths = append(paths, adapter.PlacesOf(r.getenv).Folders...)

	own = rulesFor(Own, home)
	project := Resolve(filepath.Join("/", r.Shown))
	for _, rule := range merge(rulesFor(Own, paths...)) {
		isInside := func(other Rule) bool { return other.Access != Read && Within(rule.Path, other.Path) }
		switch {
		case slices.ContainsFunc(own, isInside), slices.ContainsFunc(granted, isInside):
		case r.Shown != "" && Within(rule.Path, project), Within(rule.Path, r.Dir):
		case usableHome(rule.Path) != "":
			own = append(own, rule)
		}
	}
	return own, caches
}

// MayVanish reports whether a process can be taken to know that what it writes at path
// is not kept: it is a tool's settings or a cache.
func (p Policy) MayVanish(path string) bool {
	if rule := p.Rules.At(path); rule.Access == Own && rule.Path != p.Home {
		return true
	}
	if p.Home == "" || path == p.Home || !Within(path, p.Home) {
		return false
	}
	inHome, _ := filepath.Rel(p.Home, path)
	isTools := slices.ContainsFunc(p.toolFolders, func(dir string) bool { return Within(path, dir) })
	return inHome[0] == '.' || filepath.Base(path) == "__pycache__" || isTools || p.IsCache(path)
}

// IsCache reports whether path is a cache or lies in one.
func (p Policy) IsCache(path string) bool {
	return slices.ContainsFunc(p.Caches, func(cache string) bool { return Within(path, cache) })
}

// HoldsCache reports whether there may be a cache below dir.
func (p Policy) HoldsCache(dir string) bool {
	return slices.ContainsFunc(p.Caches, func(cache string) bool { return Within(cache, dir) })
}
