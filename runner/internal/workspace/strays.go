package workspace

import (
	"bytes"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/runner/internal/checkout"
	"github.com/heddle-run/heddle/runner/internal/fault"
)

// maxAllow is how many entries a failure suggests for `writes`.
const maxAllow = 8

// Strays is what an attempt did outside its scope, or to protected paths.
type Strays struct {
	// Fault names the paths.
	Fault *fault.Fault
	// Whole is the attempt's change with them, and Stored its blob. That is nil if they are not kept.
	Whole  manifest.Changeset
	Stored *digest.Ref
}

// newStrays returns nil if there are none.
func newStrays(protected, outside []string, settings map[string]string) *Strays {
	var reasons []string
	if len(protected) > 0 {
		reasons = append(reasons, "changed protected paths: "+manifest.List(protected))
	}
	others := slices.DeleteFunc(slices.Clone(outside), func(path string) bool { return settings[path] != "" })
	if len(others) > 0 {
		reasons = append(reasons, "wrote outside its scope: "+manifest.List(others))
	}
	manifests := slices.Sorted(maps.Keys(settings))
	manifests = manifests[:min(len(manifests), maxAllow)]
	for _, path := range manifests {
		reasons = append(reasons, fmt.Sprintf("changed more than the dependencies of %s: %s", manifest.Quote(path), settings[path]))
	}
	if reasons == nil {
		return nil
	}
	f := fault.New(fault.Scope, "%s", strings.Join(reasons, "; "))
	f.Allow = append(entriesFor(others), entriesFor(manifests)...)
	return &Strays{Fault: f}
}

// entriesFor returns a few entries that cover paths, going up to their folders as far as it must.
// It never suggests the whole workspace.
func entriesFor(paths []string) (entries []string) {
	paths = slices.Clone(paths)
	for len(paths) > maxAllow {
		deepest := 0
		for _, p := range paths {
			deepest = max(deepest, strings.Count(p, "/"))
		}
		if deepest == 0 {
			return nil
		}
		for i, p := range paths {
			if strings.Count(p, "/") == deepest {
				paths[i] = path.Dir(p)
			}
		}
		slices.Sort(paths)
		paths = slices.Compact(paths)
	}
	for _, p := range paths {
		entries = append(entries, scope.Escape(p))
	}
	return entries
}

// changedProtected adds the protected files whose edits are not collected, since a check might see them.
func (s *snapshot) changedProtected(found checkout.Collected) []string {
	paths := slices.Clone(found.Protected)
	for _, edited := range found.Edited {
		if s.scopes.Protect.Contains(edited) {
			paths = append(paths, edited)
		}
	}
	for _, e := range s.inputs {
		if s.scopes.Protect.Contains(e.Path) && !s.checkout.Holds(e.Path, e.After) {
			paths = append(paths, e.Path)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// keepStrays adds the whole change to batch, if a tree can hold it.
func (s *snapshot) keepStrays(strays *Strays, batch *blob.Batch, found checkout.Collected) {
	if len(found.Outside)+len(found.Protected) == 0 {
		return
	}
	whole := slices.Concat(found.Inside, found.Strays)
	whole.Sort()
	encoded := whole.Marshal()
	if found.Strays != nil && len(encoded) <= manifest.MaxChangesetBytes && whole.CheckContent() == nil &&
		s.head.Check(whole, scope.Scope{"."}) == nil {
		if ref, err := batch.Add(bytes.NewReader(encoded)); err == nil {
			strays.Whole, strays.Stored = whole, &ref
			return
		}
	}
	strays.Fault.Message += fmt.Sprintf(
		"\nThose changes are not kept: they are over %d files or %d MiB, or no tree can hold them.",
		checkout.MaxStrayFiles, checkout.MaxStrayBytes>>20)
}
