// Package scope owns the meaning of a write scope: which paths it contains,
// whether two scopes overlap, and where an entry really leads.
//
// Containment decides what may land, so it is exact. Overlap decides who takes
// turns, so it errs toward yes. The package does no I/O.
package scope

import (
	"path"
	"slices"
	"strings"
)

// Scope is a list of files, folders and patterns, slash-separated and cleaned.
// An entry covers what it matches and everything below that. Pattern
// characters also stand for themselves, so app/[id] covers the folder of that
// name. "." is the whole workspace. An entry that starts with "/" is a real
// path, and has nothing in common with a relative one.
type Scope []string

// patternChars have a meaning in a pattern.
const patternChars = `*?[]{}\`

// Contains reports whether s covers a cleaned path. Letter case counts, and
// only whole segments match.
func (s Scope) Contains(path string) bool { return s.reaches(path, false) }

// MayContainBelow reports whether s could contain anything under dir.
func (s Scope) MayContainBelow(dir string) bool { return s.reaches(dir, true) }

// reaches reports whether s covers name or, with orBelow, something under it.
func (s Scope) reaches(name string, orBelow bool) bool {
	if name == "" {
		name = "."
	}
	for _, entry := range s {
		if entry == "" || path.IsAbs(entry) != path.IsAbs(name) {
			continue
		}
		if path.IsAbs(entry) {
			entry = path.Clean(entry)
		}
		// This runs for every file of a changeset, so only a pattern whose
		// folder fits is compiled.
		folder, rest := Prefix(entry)
		if orBelow && within(folder, name) {
			return true
		}
		if !within(name, folder) {
			continue
		}
		if rest == "" {
			return true
		}
		names := split(name)
		for _, p := range compile(entry) {
			if p.covers(names, orBelow) {
				return true
			}
		}
	}
	return false
}

// within reports whether name is dir or lies under it.
func within(name, dir string) bool {
	if dir == "" || dir == "." || dir == "/" {
		return true
	}
	rest, ok := strings.CutPrefix(name, dir)
	return ok && (rest == "" || rest[0] == '/')
}

// Overlaps reports whether some path could lie in both scopes, on a file
// system that may ignore letter case and Unicode normal forms.
func (s Scope) Overlaps(o Scope) bool {
	var theirs []pattern
	for _, entry := range o {
		theirs = append(theirs, compile(entry)...)
	}
	for _, entry := range s {
		for _, p := range compile(entry) {
			if slices.ContainsFunc(theirs, p.overlaps) {
				return true
			}
		}
	}
	return false
}

// Split separates the entries in the workspace from the real paths.
func (s Scope) Split() (relative, absolute Scope) {
	for _, entry := range s {
		if path.IsAbs(entry) {
			absolute = append(absolute, entry)
		} else {
			relative = append(relative, entry)
		}
	}
	return relative, absolute
}

// Prefix splits an entry into its leading segments without pattern characters
// and the rest. It cleans neither. A relative entry that starts with a pattern
// has an empty literal; an absolute one keeps its "/".
func Prefix(entry string) (literal, rest string) {
	first := strings.IndexAny(entry, patternChars)
	if first < 0 {
		return entry, ""
	}
	switch slash := strings.LastIndexByte(entry[:first], '/'); slash {
	case -1:
		return "", entry
	case 0:
		return "/", entry[1:]
	default:
		return entry[:slash], entry[slash+1:]
	}
}

// Escape returns the entry that means exactly this path.
func Escape(path string) string {
	if !strings.ContainsAny(path, patternChars) {
		return path
	}
	var b strings.Builder
	for i := range len(path) {
		if strings.IndexByte(patternChars, path[i]) >= 0 {
			b.WriteByte('\\')
		}
		b.WriteByte(path[i])
	}
	return b.String()
}

// split returns a path's segments, without the empty ones and ".".
func split(name string) []string {
	return slices.DeleteFunc(strings.Split(name, "/"), func(s string) bool { return s == "" || s == "." })
}
