package plan

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/heddle-run/heddle/internal/core/scope"
)

// resolver resolves the entries of the keys that hold paths. Many tasks share
// folders, so it asks about each link once.
type resolver struct {
	readlink scope.Readlink
	links    map[string]link
}

type link struct {
	target string
	exists bool
}

func newResolver(readlink scope.Readlink) *resolver {
	return &resolver{readlink: readlink, links: map[string]link{}}
}

func (r *resolver) follow(name string) (string, bool) {
	l, known := r.links[name]
	if !known {
		l.target, l.exists = r.readlink(name)
		r.links[name] = l
	}
	return l.target, l.exists
}

func (r *resolver) resolve(key, entry string) ([]string, error) {
	if path.IsAbs(entry) && key != "writes" {
		return nil, fmt.Errorf("%.200q must be relative to the workspace", entry)
	}
	if strings.HasPrefix(entry, "~/") {
		return nil, fmt.Errorf("%.200q starts with ~, which only a shell expands: write the path out", entry)
	}
	// A scope is compared with where changes really fall. The other keys name
	// paths in a checkout, whose links the runner judges as it finds them.
	var readlink scope.Readlink
	if r.readlink != nil && (key == "writes" || key == "scratch" || key == "shared" || key == "protect") {
		readlink = r.follow
	}
	resolved, err := scope.Resolve(entry, readlink)
	for _, name := range resolved {
		if !utf8.ValidString(name) {
			return nil, fmt.Errorf("%q leads to a name that is not UTF-8: name the folder above it", entry)
		}
		if (name == "." || name == "**") && (key == "artifacts" || key == "cache" || key == "include" || key == "shared") {
			return nil, fmt.Errorf("%q is the whole workspace: name files or folders in it", entry)
		}
	}
	return resolved, err
}

func (c *checker) checkPaths(task int, key string, entries []string) {
	var sorted []string
	for _, entry := range entries {
		resolved, err := c.paths.resolve(key, entry)
		for _, r := range resolved {
			if r == entry {
				continue
			}
			if sorted == nil {
				sorted = slices.Sorted(slices.Values(entries))
			}
			if _, listed := slices.BinarySearch(sorted, r); !listed || !slices.Contains(resolved, entry) {
				err = fmt.Errorf("%q is not resolved: it stands for %q", entry, resolved)
			}
		}
		if err != nil {
			c.report(place{task, key, entry}, err)
		}
	}
}
