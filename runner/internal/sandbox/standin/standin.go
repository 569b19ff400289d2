// Package standin makes a home for a launch that cannot have an overlay on the real one.
//
// It is a folder that mirrors the host's paths. Where programs are known to write, it has real
// folders, and copies of small files. All else is a symlink to the host's, which is read-only.
// A task can change all that is in one, so no symlink in it is followed.
package standin

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/heddle-run/heddle/runner/internal/sandbox/policy"
	"github.com/heddle-run/heddle/runner/internal/sandbox/seen"
)

// Spec says what a Home is made of.
type Spec struct {
	// Dir is where it lies. It is empty, or does not exist.
	Dir    string
	Policy policy.Policy
	Habits policy.Habits
	// Setup, if set, is the Dir of the Home that the workspace's setup has left.
	Setup string
	Store Store
	// IsAgents says that it gets copies of the store's caches, which others share.
	IsAgents bool
	// Links maps paths of the host to what the launch is to find there.
	Links map[string]string
	// Lent are those of the policy's Files that the caller puts in.
	Lent []string
	// Sources takes note of what it is made from.
	Sources *seen.Files
}

// Home stands in for the Own folders of a policy.
type Home struct {
	Spec
	// Shared are the folders of the store that it links to and may write.
	Shared []string

	// ways are the folders that are real if they exist. needed maps those that are real in
	// any case to the names that they must have.
	ways   map[string]bool
	needed map[string][]string
	// made has all that Build has made, by the host's path.
	made map[string]stamp
}

// Build makes a Home.
func Build(spec Spec) (*Home, error) {
	h := &Home{Spec: spec, ways: map[string]bool{}, needed: map[string][]string{}}
	h.findWays()
	err := errors.Join(h.shareCommonCaches(), os.MkdirAll(h.Dir, 0o700))
	for i, rule := range h.Policy.Rules {
		if err != nil || h.Policy.Rules[:i].OwnAround(rule.Path) || rule.Access != policy.Own && rule.Access != policy.Replace {
			continue
		}
		if rule.Access == policy.Own && !h.Policy.IsCache(rule.Path) {
			h.need(rule.Path, "")
		}
		if err = os.MkdirAll(filepath.Dir(h.At(rule.Path)), 0o700); err == nil {
			err = h.place(rule.Path, h.Setup != "" && isPlainFolder(filepath.Dir(h.Setup+rule.Path)))
		}
	}
	h.made = h.survey()
	return h, err
}

// At returns where a path of the host lies in the Home.
func (h *Home) At(path string) string { return filepath.Join(h.Dir, path) }

func (h *Home) findWays() {
	for _, dir := range slices.Concat(h.Habits.Written, h.Habits.Shelves, h.Habits.Installed) {
		h.open(dir)
	}
	for _, dir := range h.Habits.Tools {
		if h.IsAgents || !h.Policy.IsCache(dir) {
			h.open(dir)
		}
	}
	for _, path := range slices.Concat(h.Policy.Caches, h.Habits.Scratch) {
		if parent := filepath.Dir(path); !h.Policy.IsCache(parent) {
			h.open(parent)
		}
	}
	paths := slices.Concat(h.Policy.Files, h.Store.caches())
	for path := range h.Links {
		paths = append(paths, path)
	}
	for _, rule := range h.Policy.Rules[1:] {
		switch {
		case rule.Access == policy.Own:
		case rule.Access != policy.Hide:
			paths = append(paths, rule.Path)
		case !h.Policy.IsCache(rule.Path) && kindOf(rule.Path) != absent:
			h.open(filepath.Dir(rule.Path))
		}
	}
	for _, path := range paths {
		if !h.Policy.IsState(path) {
			h.need(filepath.Dir(path), filepath.Base(path))
		}
	}
}

func (h *Home) open(dir string) {
	for ; !h.ways[dir] && dir != "/"; dir = filepath.Dir(dir) {
		h.ways[dir] = true
	}
}

// need makes dir a real folder that has name, unless that is empty.
func (h *Home) need(dir, name string) {
	h.open(dir)
	for ; dir != "/" && !slices.Contains(h.needed[dir], name); dir, name = filepath.Dir(dir), filepath.Base(dir) {
		h.needed[dir] = append(h.needed[dir], name)
	}
}

// place makes what stands for a path. inSetup says that setup's home has the folder around it.
func (h *Home) place(path string, inSetup bool) error {
	if target, found := h.Links[path]; found {
		return os.Symlink(target, h.At(path))
	}
	switch rule := h.Policy.Rules.At(path); {
	case slices.Contains(h.Lent, path):
		return nil
	case slices.Contains(h.Policy.Files, path):
		return os.Symlink(path, h.At(path))
	case rule.Access == policy.Replace && inSetup && kindOf(h.Setup+path) == file:
		return h.mirror(path, inSetup)
	case rule.Access == policy.Replace:
		h.Sources.Note(path)
		return os.WriteFile(h.At(path), rule.Content, 0o600)
	case rule.Access == policy.Hide && h.needed[path] == nil:
		return nil
	case rule.Access == policy.Hide:
		return h.fill(path, false, false)
	case rule.Access != policy.Own:
		return os.Symlink(path, h.At(path))
	case slices.Contains(h.Habits.Scratch, path):
		return os.Mkdir(h.At(path), 0o700)
	case h.isCache(path):
		return h.placeCache(path, inSetup)
	}
	return h.mirror(path, inSetup)
}

// mirror makes what stands for a path of setup's home, or else of the host.
func (h *Home) mirror(path string, inSetup bool) error {
	source := h.source(path, inSetup)
	isSetups := source != path
	kind := kindOf(source)
	switch {
	case h.needed[path] != nil, kind == folder && h.ways[path],
		kind == folder && (isSetups || h.isTools(path)) && fits(source, smallFolder):
		return h.fill(path, kindOf(path) == folder, isSetups && kind == folder)
	case kind == absent:
		return nil
	case kind == link && !isSetups:
		return os.Symlink(h.translate(path, policy.Resolve(path)), h.At(path))
	case kind == file && (isSetups || h.Policy.MayVanish(path)):
		h.Sources.Note(source)
		if err := copySetting(source, h.At(path)); !errors.Is(err, errNotCopied) {
			return err
		}
	}
	return os.Symlink(source, h.At(path))
}

func (h *Home) source(path string, inSetup bool) string {
	if inSetup && kindOf(h.Setup+path) != absent {
		// Setup's home has links such as this one's, and they may be out of date.
		target, _ := os.Readlink(h.Setup + path)
		if target != path && (target == "" || kindOf(path) != link) {
			return h.Setup + path
		}
	}
	return path
}

func (h *Home) isTools(path string) bool {
	return h.IsAgents && slices.ContainsFunc(h.Habits.Tools, func(dir string) bool { return policy.Within(path, dir) })
}

// fill makes a real folder, with what the host and setup's home have in it.
func (h *Home) fill(dir string, onHost, inSetup bool) error {
	if err := os.Mkdir(h.At(dir), 0o755); err != nil {
		return err
	}
	names := slices.Clone(h.needed[dir])
	if onHost {
		h.Sources.Note(dir)
		names = append(names, namesIn(dir)...)
	}
	if inSetup {
		names = append(names, namesIn(h.Setup+dir)...)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if name == "" {
			continue
		}
		if err := h.place(filepath.Join(dir, name), inSetup); err != nil {
			return err
		}
	}
	return nil
}

// Translate returns the path by which the launch is to know one of the host. That is
// the same where the Home has only a link to it.
func (h *Home) Translate(path string) string {
	if !filepath.IsAbs(path) {
		return path
	}
	return h.translate(path, policy.Resolve(path))
}

func (h *Home) translate(path, resolved string) string {
	access := h.Policy.Rules.At(resolved).Access
	isOwn := h.ways[resolved] || h.Policy.IsCache(resolved) || slices.Contains(h.Habits.Scratch, resolved) ||
		kindOf(resolved) == absent
	if access == policy.Replace || access == policy.Own && isOwn {
		return h.At(resolved)
	}
	return path
}

// Open returns the Home's version of a folder of the host, and makes it if need be.
func (h *Home) Open(dir string) (*os.Root, error) {
	dir = policy.Resolve(dir)
	switch h.Policy.Rules.At(dir).Access {
	case policy.Write:
		return os.OpenRoot(dir)
	case policy.Own:
	default:
		return nil, &fs.PathError{Op: "find the sandbox's own version of", Path: dir, Err: fs.ErrNotExist}
	}
	root, err := os.OpenRoot(h.Dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if err := root.MkdirAll(dir[1:], 0o700); err != nil {
		return nil, err
	}
	return root.OpenRoot(dir[1:])
}
