package policy

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/realpath"
)

// Access is what a process may do with a path, and with all below it that has no rule of its own.
type Access int

const (
	// Hide keeps it out of reach.
	Hide Access = iota + 1
	// Read makes it readable, if it would be hidden.
	Read
	// Guard makes it read-only, even inside what may be written.
	Guard
	// Write lets the process change it.
	Write
	// Own lets the process change its own version of a folder, and never the host's.
	Own
	// Replace gives a file other content.
	Replace
)

// Rule is the access to one path.
type Rule struct {
	Path   string
	Access Access
	// Source, if set, is what the process finds at Path in place of what the host has there.
	Source string
	// Content is for Replace.
	Content []byte
}

// ShowsHost reports whether what is at and below the rule's path is what the host has there.
func (r Rule) ShowsHost() bool { return r.Access != Hide && r.Source == "" }

// Conceals reports whether the process is kept from the content that the host has at the rule's path.
func (r Rule) Conceals() bool { return r.Access == Hide || r.Access == Replace }

// Rules has each path once. A folder comes just before all that is below it.
type Rules []Rule

// rulesFor passes over paths that are not absolute, as those from unset variables are.
func rulesFor(access Access, paths ...string) (rules Rules) {
	for _, path := range paths {
		if filepath.IsAbs(path) {
			rules = append(rules, Rule{Path: Resolve(path), Access: access})
		}
	}
	return rules
}

// merge puts rules in order. Of two for one path, the later holds.
func merge(lists ...Rules) Rules {
	return Rules{}.With(slices.Concat(lists...)...)
}

// With returns the rules and more, which replace those for the same paths.
func (rules Rules) With(more ...Rule) Rules {
	rules = slices.Clone(rules)
	for _, rule := range more {
		if i, found := rules.find(rule.Path); found {
			rules[i] = rule
		} else {
			rules = slices.Insert(rules, i, rule)
		}
	}
	return rules
}

func (rules Rules) find(path string) (int, bool) {
	return slices.BinarySearchFunc(rules, path, func(rule Rule, path string) int { return ComparePaths(rule.Path, path) })
}

// HasBelow reports whether there is a rule for a path inside dir.
func (rules Rules) HasBelow(dir string) bool {
	i, found := rules.find(dir)
	if found {
		i++
	}
	return i < len(rules) && Within(rules[i].Path, dir)
}

// At returns the rule that holds for a path, or else the zero rule.
func (rules Rules) At(path string) Rule {
	for {
		if i, found := rules.find(path); found {
			return rules[i]
		}
		end := strings.LastIndexByte(path, '/')
		if end < 0 || path == "/" {
			return Rule{}
		}
		path = path[:max(end, 1)]
	}
}

// pruned returns the rules that make a difference where they stand.
func (rules Rules) pruned() Rules {
	kept := Rules{rules[0]}
	for _, rule := range rules[1:] {
		around := kept.At(rule.Path)
		isWritable := around.Access == Write && around.ShowsHost()
		switch {
		case rule.Access == Hide && around.Access == Hide:
		case rule.Access == Read && around.ShowsHost(): // One with a Source stands for a link, which is there then.
		case rule.Access == Write && rule.Source == "" && isWritable && !rules.guardBelow(rule.Path):
		case (rule.Access == Read || rule.Access == Replace) && around.Source != "": // The user's own project.
		default:
			kept = append(kept, rule)
		}
	}
	return kept
}

func (rules Rules) guardBelow(dir string) bool {
	return slices.ContainsFunc(rules, func(rule Rule) bool { return rule.Access == Guard && Within(rule.Path, dir) })
}

// Within reports whether a clean path is dir or lies below it.
func Within(path, dir string) bool {
	rest, found := strings.CutPrefix(path, dir)
	return found && (rest == "" || rest[0] == '/' || dir == "/")
}

// ComparePaths orders a folder just before all that is below it.
func ComparePaths(a, b string) int {
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return cmp.Compare(a[i], b[i])
		}
	}
	return cmp.Compare(len(a), len(b))
}

// Resolve follows the symlinks in an absolute path as far as it can.
func Resolve(path string) string {
	if hasNoSymlink(path) {
		return filepath.Clean(path)
	}
	entry, err := realpath.Resolve(scope.Escape(path))
	if err != nil {
		return filepath.Clean(path)
	}
	return Literal(entry)
}

// Literal returns the path that an absolute entry of a scope names, or the folder in which its pattern begins.
func Literal(entry string) string {
	names, _ := scope.PlainNames(entry)
	return filepath.Join("/", filepath.Join(names...))
}

func expand(path, home string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return filepath.Join("/", home, path[1:])
	}
	return path
}
