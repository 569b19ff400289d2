package adapter

import (
	"cmp"
	"path/filepath"
)

// Places are where the tools keep their own files on a host.
type Places struct {
	// Folders are those that a tool writes to. A confined launch gets its own version of each.
	Folders []string
	// Hidden are the logins and the earlier conversations among them, which no task may read.
	Hidden []string
}

// PlacesOf returns the places of all Known tools, for a process with these variables. None need exist.
func PlacesOf(getenv func(string) string) Places {
	home := getenv("HOME")
	data := cmp.Or(getenv("XDG_DATA_HOME"), filepath.Join(home, ".local", "share"))
	claude := cmp.Or(getenv("CLAUDE_CONFIG_DIR"), filepath.Join(home, ".claude"))
	codex := cmp.Or(getenv("CODEX_HOME"), filepath.Join(home, ".codex"))
	return Places{
		Folders: []string{filepath.Join(data, "opencode"), filepath.Join(data, "kilo"), claude, codex},
		Hidden: []string{
			filepath.Join(data, "opencode", "auth.json"), filepath.Join(data, "kilo", "auth.json"),
			filepath.Join(claude, ".credentials.json"), filepath.Join(codex, "auth.json"),
		},
	}
}
