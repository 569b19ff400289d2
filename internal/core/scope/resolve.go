package scope

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

const (
	// maxEntryBytes is the longest path that Linux accepts.
	maxEntryBytes = 4096
	// maxLinks is how many symlinks Linux follows in one path.
	maxLinks = 40
)

// Readlink returns the target of a path relative to the workspace, if it is a
// symlink. A nil Readlink knows no links.
type Readlink func(path string) (target string, isLink bool)

var errGit = errors.New("lies under .git, which no task may change")

// Resolve returns the entries that a typed entry stands for.
//
// In a relative entry it follows ".." and symlinks as the kernel would, up to
// the first pattern, and refuses to leave the workspace. An entry that is
// itself a link yields the link and its target, since a task may write either.
// Resolving the results again gives the same set.
//
// An absolute entry comes back as typed: only its host knows where it leads.
func Resolve(entry string, readlink Readlink) ([]string, error) {
	if len(entry) > maxEntryBytes {
		return nil, fmt.Errorf("%.40q... is longer than the limit of %d bytes for a path", entry, maxEntryBytes)
	}
	entries, err := resolve(entry, readlink)
	if err != nil {
		return nil, fmt.Errorf("%q %w", entry, err)
	}
	return entries, nil
}

func resolve(entry string, readlink Readlink) ([]string, error) {
	if err := checkSyntax(entry); err != nil {
		return nil, err
	}
	if path.IsAbs(entry) {
		return []string{entry}, nil
	}
	names, rest := PlainNames(entry)
	w := walk{readlink: readlink}
	var entries []string
	for i, name := range names {
		itself, linksBefore := path.Join(w.at, name), w.links
		if err := w.enter(name); err != nil {
			return nil, err
		}
		if i == len(names)-1 && rest == "" && w.links > linksBefore {
			entries = append(entries, Escape(itself))
		}
	}
	if target := path.Join(".", Escape(w.at), rest); !slices.Contains(entries, target) {
		entries = append(entries, target)
	}
	return entries, nil
}

// PlainNames returns the unescaped names before an entry's first pattern, and
// the text from there on.
func PlainNames(entry string) (names []string, rest string) {
	texts := split(entry)
	for i, text := range texts {
		name := parseSegment(text).name
		if Escape(name) != text {
			return names, strings.Join(texts[i:], "/")
		}
		names = append(names, name)
	}
	return names, ""
}

func checkSyntax(entry string) error {
	if entry == "" {
		return errors.New(`is empty: write "." for the whole workspace`)
	}
	if strings.ContainsRune(entry, 0) {
		return errors.New("holds a NUL character")
	}
	_, rest := PlainNames(entry)
	if rest == "" {
		return nil
	}
	texts, err := alternatives(rest)
	if err != nil {
		return err
	}
	for _, text := range texts {
		if path.IsAbs(text) {
			return errors.New("has an alternative that starts with /: make it an entry of its own")
		}
		for _, name := range split(text) {
			switch s := parseSegment(name); {
			case s.name == "..":
				return errors.New("has .. in or after a pattern, where it cannot be resolved")
			case isGit(s.name) && !path.IsAbs(entry):
				return errGit
			}
		}
	}
	return nil
}

func isGit(name string) bool { return strings.EqualFold(name, ".git") }

// walk follows a path through the workspace.
type walk struct {
	readlink Readlink
	at       string // free of links; empty at the top
	links    int    // how many were followed
	lastLink string
}

func (w *walk) enter(name string) error {
	if name == ".." {
		if w.at == "" {
			return w.left()
		}
		w.at = w.at[:max(strings.LastIndexByte(w.at, '/'), 0)]
		return nil
	}
	if isGit(name) {
		return errGit
	}
	next := path.Join(w.at, name)
	if w.readlink != nil {
		if target, isLink := w.readlink(next); isLink {
			return w.follow(next, target)
		}
	}
	w.at = next
	return nil
}

func (w *walk) follow(link, target string) error {
	w.lastLink = link
	w.links++
	if w.links > maxLinks {
		return fmt.Errorf("runs into a loop of symlinks at %q", link)
	}
	if path.IsAbs(target) {
		return w.left()
	}
	for _, name := range split(target) {
		if err := w.enter(name); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) left() error {
	if w.lastLink != "" {
		return fmt.Errorf("leaves the workspace through the symlink %q", w.lastLink)
	}
	return errors.New("leaves the workspace")
}
