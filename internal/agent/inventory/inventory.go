// Package inventory owns which agent tools a runner has: where their programs
// are, whether they work, and the PATH under which they do.
package inventory

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/agent/environ"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// A broken tool whose files stay the same is asked again after a pause that
	// doubles from firstPause to longestPause.
	firstPause   = 15 * time.Second
	longestPause = 15 * time.Minute
	maxProblem   = 300
)

// Wanted is a tool to look for.
type Wanted struct {
	Name string
	// Program is a path, or a name to search for.
	Program string
	// Ask is set if it understands --version. Any other might take that for a task.
	Ask bool
	// Required makes its absence a problem, and Assumed offers it all the same.
	Required, Assumed bool
	// ACP is set if it speaks the Agent Client Protocol.
	ACP *adapter.ACPAgent
}

// Search says what to look for, and where.
type Search struct {
	Tools []Wanted
	// Dirs come ahead of PATH. Managers adds the places of npm and version managers.
	Dirs     []string
	Managers bool
	// Getenv reads the runner's own variables, and Tasks are those of its tasks.
	Getenv func(string) string
	Tasks  environ.Environment
}

// Tool is what is known of one that was found or required.
type Tool struct {
	Name, Path, Version string
	// Err is why it is not offered.
	Err error

	// stamp changes with whatever might change the answer to --version.
	stamp    string
	pause    time.Duration
	askAgain time.Time
}

// Inventory may be read by any goroutine, while one at a time refreshes it.
type Inventory struct {
	search Search

	mu    sync.Mutex
	tools []Tool
	// programs keeps a tool that has gone, so that a lease which was on its way
	// fails as the tool's fault and moves to another runner.
	programs  map[string]string
	variables []string
}

// New returns an inventory that is empty until Refresh.
func New(search Search) *Inventory {
	return &Inventory{search: search, programs: map[string]string{}}
}

// Program returns a tool's program, which is empty for one that is only assumed.
func (v *Inventory) Program(name string) (path string, known bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	path, known = v.programs[name]
	return path, known
}

// ACP returns nil unless the named tool speaks the Agent Client Protocol.
func (v *Inventory) ACP(name string) *adapter.ACPAgent {
	for _, wanted := range v.search.Tools {
		if wanted.Name == name {
			return wanted.ACP
		}
	}
	return nil
}

// Variables returns what tasks need beyond their environment: a longer PATH, or nothing.
func (v *Inventory) Variables() []string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.variables
}

// Tools returns them in the order of the Search.
func (v *Inventory) Tools() []Tool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.tools
}

// Report returns the tools for the controller.
func (v *Inventory) Report() *heddlev1.ToolsChanged {
	report := &heddlev1.ToolsChanged{}
	for _, tool := range v.Tools() {
		if tool.Err == nil {
			report.Tools = append(report.Tools, &heddlev1.Tool{
				Name: tool.Name, Version: tool.Version, Acp: v.ACP(tool.Name) != nil,
			})
			continue
		}
		problem := tool.Err.Error()
		if tool.Path != "" {
			problem = tool.Path + " --version: " + problem
		}
		problem = fmt.Sprintf("%.*s", maxProblem, strings.Join(strings.Fields(problem), " "))
		report.BrokenTools = append(report.BrokenTools, &heddlev1.Tool{
			Name: tool.Name, Problem: strings.ToValidUTF8(problem, "\uFFFD"),
		})
	}
	return report
}

// Locate returns where a program is now, or "".
func (s Search) Locate(program string) string {
	own, _ := s.paths()
	return lookIn(own, program)
}

// Locate returns where a program is now, or "".
func (v *Inventory) Locate(program string) string { return v.search.Locate(program) }

// paths returns the folders to search for tools, and those of the tasks' PATH.
// The second is nil if nothing is added to it.
func (s Search) paths() (own, tasks []string) {
	own = filepath.SplitList(s.Getenv("PATH"))
	var first, last []string
	if s.Managers {
		first, last = places(s.Getenv, own)
	}
	first = slices.Concat(s.Dirs, first)
	if len(first)+len(last) == 0 {
		return own, nil
	}
	tasks = filepath.SplitList(environ.Lookup(s.Tasks.Variables, "PATH"))
	// Without a PATH a shell has a default, which these folders must not displace.
	if len(tasks) == 0 {
		tasks = []string{"/usr/bin", "/bin"}
	}
	return distinct(slices.Concat(first, own, last)), distinct(slices.Concat(first, tasks, last))
}

func distinct(dirs []string) (kept []string) {
	for _, dir := range dirs {
		if !slices.Contains(kept, dir) {
			kept = append(kept, dir)
		}
	}
	return kept
}

func lookIn(dirs []string, program string) string {
	if strings.Contains(program, "/") {
		path, err := filepath.Abs(program)
		if err != nil {
			return ""
		}
		dirs, program = []string{filepath.Dir(path)}, filepath.Base(path)
	}
	for _, dir := range dirs {
		if path, err := exec.LookPath(filepath.Join(dir, program)); err == nil && filepath.IsAbs(dir) {
			return path
		}
	}
	return ""
}

// stampOf uses the time of the last change of status, because npm gives every
// file the same time of modification.
func stampOf(path string) string {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return ""
	}
	return fmt.Sprint(path, stat.Ino, stat.Size, stat.Ctim)
}

// Refresh looks at the files, and starts only the tools that have changed, or
// that are broken and due.
func (v *Inventory) Refresh(ctx context.Context, now time.Time) {
	own, tasks := v.search.paths()
	env, earlier := v.search.Tasks, v.Tools()
	var variables []string
	if tasks != nil {
		variables = []string{"PATH=" + strings.Join(tasks, string(filepath.ListSeparator))}
		env.Variables = environ.Merge(env.Variables, variables)
	}
	// Most tools are scripts for node, and come and go with it.
	surroundings := fmt.Sprint(tasks, stampOf(lookIn(own, "node")))

	tools := make([]Tool, len(v.search.Tools))
	var asking sync.WaitGroup
	for i, wanted := range v.search.Tools {
		tool := &tools[i]
		*tool = Tool{Name: wanted.Name, Path: lookIn(own, wanted.Program)}
		switch {
		case tool.Path == "" && wanted.Required:
			tool.Err = fmt.Errorf("its program %s is gone", wanted.Program)
		case tool.Path == "" && !wanted.Assumed:
			tool.Name = ""
		case tool.Path != "" && wanted.Ask:
			tool.stamp = stampOf(tool.Path) + surroundings
			unchanged := func(t Tool) bool { return t.Name == tool.Name && t.stamp == tool.stamp }
			if j := slices.IndexFunc(earlier, unchanged); j >= 0 {
				*tool = earlier[j]
				if tool.Err == nil || now.Before(tool.askAgain) {
					continue
				}
			}
			tool.pause = min(cmp.Or(2*tool.pause, firstPause), longestPause)
			tool.askAgain = now.Add(tool.pause)
			asking.Go(func() { tool.Version, tool.Err = askVersion(ctx, tool.Path, env) })
		}
	}
	asking.Wait()

	v.mu.Lock()
	defer v.mu.Unlock()
	v.tools, v.variables = slices.DeleteFunc(tools, func(t Tool) bool { return t.Name == "" }), variables
	for _, tool := range v.tools {
		v.programs[tool.Name] = cmp.Or(tool.Path, v.programs[tool.Name])
	}
}
