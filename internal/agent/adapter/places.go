package adapter

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/heddle-run/heddle/internal/agent/login"
)

// Places are where the tools keep their own files on a host.
type Places struct {
	// Folders are those that a tool writes to. A confined launch gets its own version of each.
	Folders []string
	// Hidden are the logins, the settings that may hold keys, and the earlier conversations, which
	// no task may read. A tool's own launch is given copies of the first two.
	Hidden []string
}

// toolPlaces are those of one tool.
type toolPlaces struct {
	folders []string
	// private are the files that only its own launches get.
	private []login.File
	// history has patterns for what no launch gets. Only their last part has wildcards.
	history []string
}

// PlacesOf returns the places of all Known tools, for a process with these variables. None need exist.
// It looks for databases whose names vary, so its answer does not last.
func PlacesOf(getenv func(string) string) Places {
	var all Places
	for _, tool := range Known() {
		own := TraitsOf(tool).places(getenv)
		all.Folders = append(all.Folders, own.folders...)
		for _, file := range own.private {
			all.Hidden = append(append(all.Hidden, file.Path), file.Locks()...)
		}
		for _, pattern := range own.history {
			all.Hidden = append(all.Hidden, expand(pattern)...)
		}
	}
	// Without HOME, some are no place at all.
	isRelative := func(path string) bool { return !filepath.IsAbs(path) }
	return Places{slices.DeleteFunc(all.Folders, isRelative), slices.DeleteFunc(all.Hidden, isRelative)}
}

func expand(pattern string) []string {
	dir, name := filepath.Split(pattern)
	if !slices.Contains([]byte(name), '*') {
		return []string{pattern}
	}
	var found []string
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if matches, _ := filepath.Match(name, entry.Name()); matches {
			found = append(found, dir+entry.Name())
		}
	}
	return found
}

// inFolder returns the path of each name in dir.
func inFolder(dir string, names ...string) []string {
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = filepath.Join(dir, name)
	}
	return paths
}

// settingsFiles are private files without tokens.
func settingsFiles(paths ...string) []login.File {
	files := make([]login.File, len(paths))
	for i, path := range paths {
		files[i].Path = path
	}
	return files
}
