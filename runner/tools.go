package runner

import (
	"cmp"
	"errors"
	"fmt"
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
		if _, speaksACP := cfg.ACP[name]; speaksACP {
			continue
		}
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
	for _, name := range slices.Sorted(maps.Keys(cfg.ACP)) {
		agent, err := acpAgent(cfg, search, name)
		if err != nil {
			return search, configErrorf("--acp %.63q: %w", name, err)
		}
		search.Tools = append(search.Tools, inventory.Wanted{
			Name: name, Program: agent.Program, Required: !laptop, Assumed: laptop, ACP: agent,
		})
	}
	return search, nil
}

func acpAgent(cfg *Config, search inventory.Search, name string) (*adapter.ACPAgent, error) {
	agent, err := adapter.NewACPAgent(name, cfg.ACP[name])
	if err != nil {
		return nil, err
	}
	if _, both := cfg.Tools[name]; both {
		return nil, errors.New("--tool has that name too; give it once")
	}
	// A laptop's runner must start even so, to tidy up after its run.
	if cfg.Laptop == nil && search.Locate(agent.Program) == "" {
		return nil, fmt.Errorf("cannot run %q: there is no such executable file; install it, or write its whole path",
			agent.Program)
	}
	return agent, nil
}
