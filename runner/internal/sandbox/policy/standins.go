package policy

import (
	"slices"

	"github.com/heddle-run/heddle/internal/agent/adapter"
)

// Habits say how programs use the folders of a home. An overlay needs none of this, and a
// stand-in does, since it is made before the first write. None of the paths need exist.
type Habits struct {
	// Written are the folders to which programs add files, beside those that are there.
	Written []string
	// Tools are those of the agent tools, which also change what is below them.
	Tools []string
	// Scratch are the folders that programs fill as they run, and do as well without.
	Scratch []string
	// Shelves are the caches in which each entry is another program's.
	Shelves []string
	// Common are the caches that parallel tasks are likeliest to begin at once.
	Common []string
	// Installed are the caches in which each entry is a program that does not change.
	Installed []string
}

var (
	writtenFolders = []place{
		{names: []string{".local/bin", ".dotnet", ".android", ".java"}},
		{"XDG_CONFIG_HOME", ".config", itself},
		{"XDG_DATA_HOME", ".local/share", itself},
		{"XDG_STATE_HOME", ".local/state", itself},
		{"GOPATH", "go", []string{"bin"}},
		{"GOBIN", "go/bin", itself},
		{"CARGO_HOME", ".cargo", []string{"bin"}},
	}
	scratchFolders = []place{
		{"XDG_CONFIG_HOME", ".config", []string{"go/telemetry"}},
		{"GOTMPDIR", ".cache/go-tmp", itself},
		{"CARGO_TARGET_DIR", ".cache/cargo-target", itself},
		{"RUSTUP_HOME", ".rustup", []string{"tmp", "downloads"}},
		{"GRADLE_USER_HOME", ".gradle", []string{".tmp", "daemon", "native", "notifications", "workers"}},
	}
	commonCaches = []place{
		{"XDG_CACHE_HOME", ".cache", []string{"go-build"}},
		{"GOCACHE", ".cache/go-build", itself},
		{"npm_config_cache", ".npm", itself},
	}
	shelves           = []place{{"XDG_CACHE_HOME", ".cache", itself}}
	installedPrograms = []place{
		{names: []string{".gem/ruby", ".node-gyp", ".m2/wrapper/dists"}},
		{"XDG_CACHE_HOME", ".cache", []string{"ms-playwright", "puppeteer", "Cypress", "node-gyp"}},
		{"PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright", itself},
		{"XDG_DATA_HOME", ".local/share", []string{"uv/python", "mise/installs"}},
		{"RUSTUP_HOME", ".rustup", []string{"toolchains"}},
	}
)

// Habits returns those for a process that has the policy and the variables.
func (p Policy) Habits(getenv func(string) string) Habits {
	resolved := func(paths []string) []string {
		slices.Sort(paths)
		paths = slices.Compact(paths)
		for i, path := range paths {
			paths[i] = Resolve(path)
		}
		return paths
	}
	find := func(places []place) (paths []string) {
		for _, each := range places {
			paths = append(paths, each.paths(p.Home, getenv)...)
		}
		return resolved(paths)
	}
	return Habits{
		Written:   find(writtenFolders),
		Tools:     resolved(adapter.PlacesOf(getenv).Folders),
		Scratch:   find(scratchFolders),
		Shelves:   find(shelves),
		Common:    find(commonCaches),
		Installed: find(installedPrograms),
	}
}
