package scope

import (
	"io/fs"
	"path"
	"slices"
	"strings"
	"testing"
)

func isPlainPath(name string) bool {
	return fs.ValidPath(strings.ToValidUTF8(name, "?")) && name != "."
}

func FuzzResolve(f *testing.F) {
	f.Add("a/../link/*.go", "b/c")
	f.Add("link", "../out")
	f.Add(`{a,b/c}/\*/[x-z]`, "link")
	f.Fuzz(func(t *testing.T, entry, target string) {
		readlink := func(name string) (string, bool) {
			return target, name == "link" && target != "" && !strings.Contains(target, "\x00")
		}
		resolved, err := Resolve(entry, readlink)
		if err != nil || path.IsAbs(entry) {
			return
		}
		for _, e := range resolved {
			if names := strings.Split(e, "/"); path.IsAbs(e) || slices.Contains(names, "..") || slices.Contains(names, ".git") {
				t.Fatalf("%q leads to %q", entry, e)
			}
			again, err := Resolve(e, readlink)
			if len(e) <= maxEntryBytes && (err != nil || !slices.Contains(again, e) || slices.ContainsFunc(again, func(a string) bool { return !slices.Contains(resolved, a) })) {
				t.Fatalf("%q leads to %q, and %q on to %q, %v", entry, resolved, e, again, err)
			}
		}
	})
}

// FuzzOverlap holds the promise that keeps tasks apart: two scopes that contain
// one path overlap, for the index as for the plain comparison.
func FuzzOverlap(f *testing.F) {
	f.Add("api/**/*.go", "api/{v1,v2}", "api/v1/a.go")
	f.Add("app/[id]", "app/[!a]*", "app/[id]/page")
	f.Add(`caf?/\*`, "café", "café/*")
	f.Fuzz(func(t *testing.T, first, second, name string) {
		a, errA := Resolve(first, nil)
		b, errB := Resolve(second, nil)
		if errA != nil || errB != nil || !isPlainPath(name) || len(first)+len(second)+len(name) > 200 {
			return
		}
		ours, theirs, exact := Scope(a), Scope(b), Scope{Escape(name)}
		if !exact.Contains(name) || !exact.Contains(name+"/x") || exact.Contains(name+"x") {
			t.Fatalf("%q does not mean exactly %q", exact, name)
		}
		overlap := ours.Overlaps(theirs)
		index := NewIndex[int]()
		index.Add(1, ours)
		if _, conflict := index.Conflict(theirs); overlap != theirs.Overlaps(ours) || overlap != conflict {
			t.Fatalf("%q and %q: overlap %v, the other way %v, in the index %v", ours, theirs, overlap, theirs.Overlaps(ours), conflict)
		}
		if !ours.Contains(name) {
			return
		}
		if !ours.Overlaps(exact) || theirs.Contains(name) && !overlap {
			t.Fatalf("%q contains %q, but overlaps not both %q and %q", ours, name, exact, theirs)
		}
		if !ours.Contains(name+"/x") || !ours.MayContainBelow(path.Dir(name)) {
			t.Fatalf("%q contains %q, but not what is below it, or nothing in its folder", ours, name)
		}
	})
}
