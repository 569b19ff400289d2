package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/sandbox/explain"
	"github.com/heddle-run/heddle/runner/internal/sandbox/landlock"
	"github.com/heddle-run/heddle/runner/internal/sandbox/layer"
	"github.com/heddle-run/heddle/runner/internal/sandbox/policy"
	"github.com/heddle-run/heddle/runner/internal/sandbox/seen"
	"github.com/heddle-run/heddle/runner/internal/sandbox/standin"
)

// fence is to the level FILES what a view is to FULL: a Landlock ruleset, and a stand-in for the home.
type fence struct {
	key   viewKey
	built time.Time
	// sources are the files of the host that it was made from.
	sources seen.Files
	policy  policy.Policy
	// project is the user's, which is hidden, or "".
	project string
	home    *standin.Home
	// variables lead to the home.
	variables []string
	// ruleset is nil once the fence is closed.
	ruleset *os.File
	// files are those of the host that lie in the home meanwhile.
	files  []*layer.File
	blanks blanks
}

// buildFence makes a home too, unless it is given one.
func buildFence(a *Attempt, s start, key viewKey, home *standin.Home) (_ *fence, err error) {
	f := &fence{key: key, built: time.Now(), project: a.hiddenProject(s), home: home}
	defer func() {
		if err != nil {
			err = errors.Join(err, f.closeAndReturn())
		}
	}()
	f.policy = policy.For(key.request).WithoutMounts(key.request, f.project)
	if home == nil {
		spec := f.homeSpec(a, s)
		if s.Role != launch.AsSetup { // Setup's is new.
			err = disk.RemoveAll(spec.Dir)
		}
		if err == nil {
			f.home, err = standin.Build(spec)
		}
		if err != nil {
			return nil, fmt.Errorf("make a stand-in for the home: %w", err)
		}
	}
	f.variables = f.home.Variables(key.request.Variables)
	if err := f.provideFiles(); err != nil {
		return nil, err
	}
	abi, err := landlock.Find()
	if err == nil {
		f.ruleset, err = abi.Ruleset(f.rules(a.box.folders.temp()), &f.sources)
	}
	return f, err
}

func (f *fence) homeSpec(a *Attempt, s start) standin.Spec {
	request := f.key.request
	spec := standin.Spec{
		Dir:      homeDir(a.box.folders, s.Role),
		Policy:   f.policy,
		Habits:   f.policy.Habits(func(name string) string { return environ.Lookup(request.Variables, name) }),
		Store:    standin.Store(policy.Resolve(a.cache.Files())),
		IsAgents: s.Role == launch.AsAgent,
		Links:    map[string]string{},
		Sources:  &f.sources,
	}
	switch setup := a.setupHome(s.Paths); {
	case s.Role == launch.AsSetup: // What it makes may have its home's path in it, so that is where it stays.
		spec.Dir = policy.Resolve(setup)
	case setup != "":
		spec.Setup = policy.Resolve(setup)
	}
	if f.project != "" {
		spec.Links[f.project] = request.Dir
	}
	for _, path := range request.Read {
		if path = f.policy.Locate(path); f.policy.IsCache(path) && f.policy.Rules.At(path).Access == policy.Own {
			spec.Links[path] = path
		}
	}
	for _, path := range request.Write {
		located := f.policy.Locate(path)
		isOwn := f.policy.Rules.At(located).Access == policy.Own
		if isOwn && slices.Contains(f.policy.Files, located) && (strings.HasPrefix(path, "~") || inode(located) != 0) {
			spec.Lent = append(spec.Lent, located)
		}
	}
	return spec
}

// provideFiles sees to it that each single file that may be written can be.
func (f *fence) provideFiles() error {
	for _, path := range f.policy.Files {
		var err error
		if slices.Contains(f.home.Lent, path) {
			var file *layer.File
			if file, err = (layer.Layer{Root: "/", Dir: f.home.Dir}).Lend(path); err == nil {
				f.files = append(f.files, file)
			}
		} else if f.policy.Rules.At(path).Access != policy.Write {
			err = f.blanks.make(path)
		}
		if err != nil {
			return fmt.Errorf("make %s writable: %w", path, err)
		}
	}
	return nil
}

// rules are the policy's, and those for what stands in for the host's folders.
func (f *fence) rules(temp string) policy.Rules {
	var more policy.Rules
	add := func(access policy.Access, paths ...string) {
		for _, path := range paths {
			more = append(more, policy.Rule{Path: path, Access: access})
		}
	}
	add(policy.Read, string(f.home.Store))
	add(policy.Write, temp, f.home.Dir)
	add(policy.Write, slices.Concat(f.home.Shared, f.policy.Files, f.blanks.folders)...)
	if setup := f.home.Setup; setup != "" {
		add(policy.Read, setup)
		// Setup may have been given credentials that the task is not.
		for _, rule := range f.policy.Rules {
			if rule.Conceals() && f.policy.Rules.OwnAround(rule.Path) && inode(setup+rule.Path) != 0 {
				add(policy.Hide, setup+rule.Path)
			}
		}
	}
	return f.policy.Rules.With(more...)
}

func (f *fence) explanation() *explain.Landlock {
	return &explain.Landlock{StandIn: f.home.Dir, Project: f.project}
}

func (f *fence) fits(key viewKey) bool {
	return f != nil && f.ruleset != nil && reflect.DeepEqual(f.key, key)
}

// fenceLife bounds how long a fence misses what its sources do not show, such as a new server's socket.
const fenceLife = 10 * time.Second

// isCurrent reports whether the fence can serve another attempt, which may need what an earlier one has made.
func (f *fence) isCurrent() bool { return time.Since(f.built) < fenceLife && f.sources.AreUnchanged() }

// lasts reports whether the fence can serve another launch.
func (f *fence) lasts() bool { return len(f.policy.Files) == 0 }

func (f *fence) close() {
	if f != nil && f.ruleset != nil {
		f.ruleset.Close()
		f.ruleset = nil
	}
}

// closeAndReturn closes the fence, and does on the host what was done to the lent files.
func (f *fence) closeAndReturn() (err error) {
	f.close()
	for _, file := range f.files {
		err = errors.Join(err, file.Return())
	}
	f.files = nil
	f.blanks.removeUnused()
	return fault.Blame(fault.Scope, err)
}

// hiddenProject returns the real path of the user's project, if a launch is to have its checkout instead.
func (a *Attempt) hiddenProject(s start) string {
	project := a.project()
	home := environ.Lookup(s.process.Env, "HOME")
	if a.isDirect() || !policy.CanShowAt(project, home) || slices.Contains(a.writablePaths(home), policy.Resolve(project)) {
		return ""
	}
	return policy.Resolve(project)
}

// towardCheckout returns a launch's variables, with the checkout's path for that of the user's project.
func (a *Attempt) towardCheckout(s start) []string {
	if a.hiddenProject(s) == "" {
		return s.process.Env
	}
	project := filepath.Clean(a.project())
	stays := append(slices.Concat(s.Paths.Lent, a.box.machine.config.State), s.Paths.Dir)
	variables := slices.Clone(s.process.Env)
	for i, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		if !strings.Contains(value, project) {
			continue
		}
		paths := filepath.SplitList(value)
		for j, path := range paths {
			isStaying := slices.ContainsFunc(stays, func(dir string) bool { return policy.Within(path, dir) })
			if policy.Within(path, project) && !isStaying {
				paths[j] = s.Paths.Dir + strings.TrimPrefix(path, project)
			}
		}
		variables[i] = name + "=" + strings.Join(paths, ":")
	}
	return variables
}
