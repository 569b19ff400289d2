package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/heddle-run/heddle/internal/agent/tools"
	"github.com/heddle-run/heddle/internal/disk"
	"github.com/heddle-run/heddle/internal/supervise"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/environ"
)

const (
	// versionPatience allows for a tool that takes seconds on an idle machine.
	versionPatience  = time.Minute
	maxVersionOutput = 4 << 10
	maxVersion       = 100
)

// findTools maps the names of the runner's tools to absolute paths.
func findTools(cfg *Config) (map[string]string, error) {
	names := slices.Concat(tools.Known(), slices.Sorted(maps.Keys(cfg.Tools)))
	if cfg.Laptop != nil {
		names = cfg.Laptop.Tools
	}
	programs := map[string]string{}
	for _, name := range names {
		given, required := cfg.Tools[name]
		if !plainWord.MatchString(name) {
			return nil, configErrorf("--tool %q: a tool's name has only letters, digits, dots, _ and -; give a program as NAME=PATH", name)
		}
		program, err := exec.LookPath(cmp.Or(given, name))
		if err == nil {
			program, err = filepath.Abs(program)
		}
		if err == nil {
			programs[name] = program
		} else if required {
			return nil, configErrorf("--tool %s: cannot run %q: %w", name, cmp.Or(given, name), errors.Unwrap(err))
		} else if cfg.Laptop != nil {
			programs[name] = "" // Its tasks have a launch command that names another program.
		}
	}
	return programs, nil
}

// offerTools returns the tools that work, sorted. Only a known tool is asked for
// its version: any other might take the question for a task. A laptop asks none,
// since its user would wait seconds for every run.
func offerTools(ctx context.Context, cfg *Config, programs map[string]string, env environ.Environment) []*heddlev1.Tool {
	names := slices.Sorted(maps.Keys(programs))
	offered := make([]*heddlev1.Tool, len(names))
	var asking sync.WaitGroup
	for i, name := range names {
		offered[i] = &heddlev1.Tool{Name: name}
		if cfg.Laptop != nil || !slices.Contains(tools.Known(), name) {
			continue
		}
		asking.Go(func() {
			var err error
			if offered[i].Version, err = askVersion(ctx, programs[name], env); err != nil {
				cfg.Logger.Warn("a tool is not offered, because its --version fails", "tool", name, "path", programs[name], "error", err)
				offered[i] = nil
			}
		})
	}
	asking.Wait()
	return slices.DeleteFunc(offered, func(tool *heddlev1.Tool) bool { return tool == nil })
}

// askVersion runs a tool as a task would, so that it fails for the same reasons.
func askVersion(ctx context.Context, program string, env environ.Environment) (string, error) {
	dir, err := os.MkdirTemp("", "heddle-tool-")
	if err != nil {
		return "", err
	}
	defer func() { _ = disk.RemoveAll(dir) }()
	ctx, cancel := context.WithTimeout(ctx, versionPatience)
	defer cancel()
	var supervisor supervise.Supervisor
	defer supervisor.Close()
	var stdout, stderr beginning
	result, err := supervisor.Run(ctx, supervise.Command{
		Path: program, Args: []string{program, "--version"}, Dir: dir,
		Env:    environ.Merge(env.Variables, []string{"PWD=" + dir, "TMPDIR=" + dir}),
		Stdout: &stdout, Stderr: &stderr,
	})
	text := func(output beginning) string { return strings.TrimSpace(ansi.Strip(env.Secrets.Hide(string(output)))) }
	switch {
	case err != nil:
		return "", err
	case result.Ending == supervise.Stopped:
		return "", fmt.Errorf("no answer in %s", versionPatience)
	case result.Ending != supervise.Exited:
		return "", fmt.Errorf("it was killed: %s", text(stderr))
	case result.Code != 0:
		return "", fmt.Errorf("exit status %d: %s", result.Code, cmp.Or(text(stderr), text(stdout)))
	}
	line, _, _ := strings.Cut(text(stdout), "\n")
	return strings.ToValidUTF8(strings.TrimSpace(line[:min(len(line), maxVersion)]), ""), nil
}

// beginning keeps the first maxVersionOutput bytes that are written to it.
type beginning []byte

func (b *beginning) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), maxVersionOutput-len(*b))]...)
	return len(p), nil
}
