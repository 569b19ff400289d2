package runner

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/internal/agent/inventory"
)

// toolSearch says which tools the runner looks for. A laptop asks none for its
// version, since its user would wait seconds for every run.
func toolSearch(cfg *Config, env environ.Environment) (inventory.Search, error) {
	search := inventory.Search{Managers: cfg.FindTools, Getenv: os.Getenv, Tasks: env}
	for _, dir := range cfg.ToolPath {
		absolute, err := filepath.Abs(dir)
		if err != nil || dir == "" || strings.HasPrefix(dir, "~") ||
			strings.ContainsRune(absolute, filepath.ListSeparator) {
			return search, configErrorf("--tool-path %q: give one folder, written out in full and without a colon", dir)
		}
		if info, err := os.Stat(absolute); err != nil || !info.IsDir() {
			cfg.Logger.Warn("--tool-path names no folder yet", "path", absolute)
		}
		search.Dirs = append(search.Dirs, absolute)
	}
	names, laptop := slices.Concat(adapter.Known(), slices.Collect(maps.Keys(cfg.Tools))), cfg.Laptop != nil
	if laptop {
		names = cfg.Laptop.Tools
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		given, required := cfg.Tools[name]
		program := cmp.Or(given, name)
		if !plainWord().MatchString(name) {
			return search, configErrorf(
				"--tool %q: a tool's name has only letters, digits, dots, _ and -; give a program as NAME=PATH", name)
		}
		if required && search.Locate(program) == "" {
			return search, configErrorf(
				"--tool %s: cannot run %q: there is no such executable file; give a program as NAME=PATH", name, program)
		}
		search.Tools = append(search.Tools, inventory.Wanted{
			Name: name, Program: program, Required: required, Ask: !laptop && slices.Contains(adapter.Known(), name),
			Assumed: laptop, // Its tasks may have a launch command that names another program.
		})
	}
	return search, nil
}
