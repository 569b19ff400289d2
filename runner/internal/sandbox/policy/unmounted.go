package policy

import (
	"path/filepath"
	"slices"
)

// Devices are patterns for those in /dev that a task has: the plain ones, and those that only compute.
var Devices = []string{
	"null", "zero", "full", "random", "urandom", "tty", "kvm", "kfd", "dxg", "nvidia*", "dri/renderD*",
}

// unavoidablyShared are the host's terminals and shared memory. Test runners need new ones,
// whose names nobody knows beforehand.
var unavoidablyShared = []string{"/dev/ptmx", "/dev/pts", "/dev/shm"}

// lookups are where programs ask for hosts and users.
var lookups = []string{"/run/systemd/resolve", "/run/systemd/userdb", "/run/nscd", "/run/resolvconf"}

// WithoutMounts returns the policy for a level that can put nothing in a path's place. project, if
// set, is the user's: it is hidden, so that no check passes on the user's files in place of the task's.
func (p Policy) WithoutMounts(r Request, project string) Policy {
	var more Rules
	if !slices.ContainsFunc(p.Rules, func(rule Rule) bool { return rule.Path == "/dev" }) {
		more = Rules{{Path: "/dev", Access: Hide}}
	}
	for _, pattern := range Devices {
		paths, _ := filepath.Glob("/dev/" + pattern)
		more = append(more, rulesFor(Write, paths...)...)
	}
	more = append(more, rulesFor(Write, unavoidablyShared...)...)
	more = append(more, rulesFor(Read, lookups...)...)
	if settings := Resolve("/etc/resolv.conf"); inSharedFolder(settings) {
		more = append(more, Rule{Path: settings, Access: Read})
	}
	if project != "" {
		more = append(more, Rule{Path: project, Access: Hide})
	}
	// These made no difference while all around them was readable.
	for _, path := range slices.Concat(r.Lent, r.Read) {
		path = p.Locate(path)
		isHidden := project != "" && Within(path, project) || Within(path, "/dev") && merge(more).At(path).Access == Hide
		if isHidden && p.Rules.At(path).Access != Write {
			more = append(more, Rule{Path: path, Access: Read})
		}
	}
	// One with a Source stands for a symlink, which needs no right.
	p.Rules = slices.DeleteFunc(p.Rules.With(more...), func(rule Rule) bool { return rule.Source != "" })
	return p
}

// OwnAround reports whether path lies in an Own folder, whatever rule holds for it.
func (rules Rules) OwnAround(path string) bool {
	return slices.ContainsFunc(rules, func(rule Rule) bool { return rule.Access == Own && Within(path, rule.Path) })
}

// Locate returns the real path for one of a plan's, which may start with "~/".
func (p Policy) Locate(path string) string { return Resolve(expand(path, p.Home)) }
