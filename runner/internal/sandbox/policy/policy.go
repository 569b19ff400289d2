// Package policy decides what one launch may do with each path of its host. It only
// reads the host, and each level of the sandbox enforces its rules as well as it can.
package policy

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/environ"
)

// Request is all that a Policy depends on, besides the host. Its paths are absolute, and
// need not exist.
type Request struct {
	// Variables are those of the process, as NAME=VALUE.
	Variables []string
	// Dir is the folder that it works in.
	Dir string
	// Shown, if set, is the user's project, in whose place it finds Dir.
	Shown string
	// KeepsDir says that it then finds Dir at its own path too.
	KeepsDir bool
	// Lent are folders of that project which it has all the same.
	Lent []string
	// Direct says that Dir is the user's own folder, and ReadOnly that it may not change that.
	Direct, ReadOnly bool
	// Frozen says that it may not change a checkout either.
	Frozen bool
	// Private are hidden files that it has wherever it may write to their folder on the host.
	Private []string
	// Read and Write are what its plan and Heddle give it. Those of a plan may start with "~/".
	Read, Write []string
	// Claimed are the real paths of its task, with no symlink in them.
	Claimed []string
	// State are Heddle's own folders, and Homes the homes of the user that Heddle runs as.
	State, Homes []string
	// Files replace those of the host, by path.
	Files map[string][]byte
}

func (r Request) getenv(name string) string { return environ.Lookup(r.Variables, name) }

// Policy is what one launch may do with its host's files. Its paths have no symlink in them.
type Policy struct {
	// Rules start with one that makes the root read-only.
	Rules Rules
	// Home is empty if it has none.
	Home string
	// Caches are the parts of its own folders that may outlast it.
	Caches []string
	// Files may be written, replaced and removed. Each is a regular file or does not exist,
	// so no rule can stand for it.
	Files []string
	// Scrubbed are the files of settings that it has without their credentials.
	Scrubbed []string

	state Rules
	// toolFolders are as the dot-folders of the home are, under other names.
	toolFolders []string
}

// IsState reports whether path is part of Heddle's own state.
func (p Policy) IsState(path string) bool { return p.state.At(path).Access == Hide }

// Abbreviate writes a path in the home with "~".
func (p Policy) Abbreviate(path string) string {
	if p.Home != "" && Within(path, p.Home) {
		return "~" + strings.TrimPrefix(path, p.Home)
	}
	return path
}

// For returns the policy for a request.
func For(r Request) Policy {
	p := Policy{Home: usableHome(r.getenv("HOME"))}
	var granted Rules
	granted, p.Files = grants(r, p.Home)
	var own Rules
	own, p.Caches = ownFolders(r, p.Home, granted)
	p.toolFolders = toolFolders(r, p.Home)
	// To be allowed to read a folder takes nothing away.
	granted = slices.DeleteFunc(granted, func(rule Rule) bool {
		return rule.Access == Read && own.At(rule.Path).Path == rule.Path
	})

	sockets := boundSockets()
	p.state = merge(heddleState(r, p.Home), controllerState(sockets))
	gitFiles, gitCredentials := gitLogins(r)
	scrubbed := settings(r, gitFiles)

	// Of two rules for one path, the later holds.
	p.Rules = merge(
		Rules{{Path: "/", Access: Read}},
		rulesFor(Hide, sharedFolders...),
		toolchains(r),
		hiddenSockets(sockets, granted),
		credentials(r),
		rulesFor(Hide, gitCredentials...),
		scrubbed,
		replacements(r),
		p.state,
		own,
		granted,
		gitGuards(r),
		workspace(r),
	)
	opened := slices.Clone(p.Files)
	for _, path := range r.Private {
		if around := p.Rules.At(Resolve(filepath.Dir(path))); around.Access == Write && around.ShowsHost() {
			opened = append(opened, Resolve(path))
		}
	}
	p.Rules = slices.DeleteFunc(p.Rules, func(rule Rule) bool { return slices.Contains(opened, rule.Path) }).pruned()
	for _, rule := range scrubbed {
		if p.Rules.At(rule.Path).Access == Replace {
			p.Scrubbed = append(p.Scrubbed, rule.Path)
		}
	}
	return p
}

// sharedFolders are where the programs of a host meet each other.
var sharedFolders = []string{"/tmp", "/var/tmp", "/run", "/var/run", "/dev/shm"}

// IsShared reports whether path is one of those, such as /tmp.
func IsShared(path string) bool { return slices.Contains(sharedFolders, path) }

// usableHome returns "" for a HOME that a task cannot have a version of.
func usableHome(home string) string {
	if !filepath.IsAbs(home) {
		return ""
	}
	home = Resolve(home)
	if info, err := os.Stat(home); home == "/" || IsShared(home) || err == nil && !info.IsDir() {
		return ""
	}
	return home
}

// CanShowAt reports whether a checkout can stand at the path of a user's project. It cannot
// where it would cover the task's home or the system.
func CanShowAt(project, home string) bool {
	if !filepath.IsAbs(project) {
		return false
	}
	project = Resolve(project)
	needed := append([]string{Resolve(cmp.Or(home, "/")), "/usr/bin", "/usr/lib", "/etc/hosts"}, sharedFolders...)
	covers := slices.ContainsFunc(needed, func(path string) bool { return Within(path, project) })
	return !covers && !Within(project, "/proc") && !Within(project, "/sys")
}

// grants returns the rules for what a launch is given, and the paths that are no folders.
func grants(r Request, home string) (rules Rules, files []string) {
	for _, path := range r.Read {
		rules = append(rules, reveal(expand(path, cmp.Or(home, r.getenv("HOME"))))...)
	}
	writes := slices.Clone(r.Claimed)
	for _, path := range r.Write {
		writes = append(writes, Resolve(expand(path, cmp.Or(home, r.getenv("HOME")))))
	}
	for _, path := range writes {
		if info, err := os.Lstat(path); err != nil || info.Mode().IsRegular() {
			files = append(files, path)
		} else {
			rules = append(rules, Rule{Path: path, Access: Write})
		}
	}
	if r.Direct && !r.ReadOnly {
		rules = append(rules, rulesFor(Write, r.Dir)...)
		rules = append(rules, rulesFor(Write, findRepository(r.Dir).folders()...)...)
	}
	return rules, files
}

func replacements(r Request) (rules Rules) {
	for path, content := range r.Files {
		rules = append(rules, Rule{Path: Resolve(path), Access: Replace, Content: content})
	}
	return rules
}

func workspace(r Request) Rules {
	access := Write
	if r.Frozen || r.Direct && r.ReadOnly {
		access = Guard
	}
	var rules Rules
	if r.Shown == "" || r.KeepsDir {
		rules = rulesFor(access, r.Dir)
	}
	if r.Shown != "" {
		rules = append(rules, Rule{Path: Resolve(r.Shown), Access: access, Source: r.Dir})
		rules = append(rules, rulesFor(Own, r.Lent...)...)
	}
	return rules
}
