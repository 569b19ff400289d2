package scope

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"pgregory.net/rapid"

	"github.com/heddle-run/heddle/internal/dev/seeded"
)

func joined(parts *rapid.Generator[string], most int, separator string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(parts, 1, most), func(s []string) string { return strings.Join(s, separator) })
}

var (
	pieces  = rapid.SampledFrom([]string{"a", "b", "A", "é", "*", "?", "[ab]", "[!a]", "[A-B]", "{a,b}", "{a,b/a}", `\*`})
	entries = joined(rapid.OneOf(rapid.SampledFrom([]string{"a", "b", "**"}), joined(pieces, 2, "")), 3, "/")
	scopes  = rapid.SliceOfN(rapid.OneOf(entries, entries, rapid.Map(entries, func(e string) string { return "/" + e })), 0, 2)
)

// universe is every short path over a few names.
func universe() (paths []string) {
	names := []string{"a", "b", "A", "ab", "ba", "aa", "é", "aé", "*", "[ab]", "\xff"}
	for _, a := range names {
		paths = append(paths, a)
		for _, b := range names {
			paths = append(paths, a+"/"+b, a+"/"+b+"/a", a+"/"+b+"/b")
		}
	}
	return paths
}

func TestAPathInBothScopesMeansOverlap(t *testing.T) {
	paths := universe()
	seeded.Check(t, func(t *rapid.T) {
		drawn := rapid.SliceOfN(entries, 5, 5).Draw(t, "entries")
		for _, p := range paths {
			holders := slices.DeleteFunc(slices.Clone(drawn), func(e string) bool { return !Scope{e}.Contains(p) })
			for i := 1; i < len(holders); i++ {
				if !(Scope{holders[i-1]}).Overlaps(Scope{holders[i]}) {
					t.Fatalf("%q lies in %q and %q, which do not overlap", p, holders[i-1], holders[i])
				}
			}
		}
	})
}

func TestContainsAgreesWithMatchingEveryFolder(t *testing.T) {
	paths := slices.DeleteFunc(universe(), func(p string) bool { return strings.ContainsAny(p, patternChars) })
	seeded.Check(t, func(t *rapid.T) {
		// The library lets a negated class match "/", which no shell does.
		entry := entries.Filter(func(e string) bool { return !strings.Contains(e, "!") }).Draw(t, "entry")
		s := Scope{entry}
		for _, p := range paths {
			want := false
			for dir := p; dir != "."; dir = path.Dir(dir) {
				want = want || doublestar.MatchUnvalidated(entry, dir)
				if s.Contains(p) && !s.MayContainBelow(path.Dir(dir)) {
					t.Fatalf("contains %q, but a walk would stop at %q", p, path.Dir(dir))
				}
			}
			// It also misses some matches in which ** stands for nothing.
			if got := s.Contains(p); got != want && (want || !strings.Contains(entry, "**")) {
				t.Fatalf("Contains(%q) = %v", p, got)
			}
		}
	})
}

func TestIndexAgreesWithComparingEveryHolder(t *testing.T) {
	type holder struct {
		key   int
		scope Scope
	}
	seeded.Check(t, func(t *rapid.T) {
		index := NewIndex[int]()
		// Once there have been many siblings, they are found by their ends.
		for i := range rapid.SampledFrom([]int{0, fewSiblings + 1}).Draw(t, "siblings") {
			index.Add(-1-i, Scope{fmt.Sprint("plain", i), fmt.Sprint("pattern", i, "*")})
			index.Conflict(Scope{"x*"})
		}
		for i := range fewSiblings + 1 {
			index.Remove(-1 - i)
		}
		var holders []holder
		forget := func(t *rapid.T) int {
			key := rapid.IntRange(0, 5).Draw(t, "key")
			holders = slices.DeleteFunc(holders, func(h holder) bool { return h.key == key })
			return key
		}
		naive := func(s Scope) (Conflict[int], bool) {
			for _, wanted := range s {
				for _, h := range holders {
					for _, held := range h.scope {
						if (Scope{wanted}).Overlaps(Scope{held}) {
							return Conflict[int]{h.key, wanted, held}, true
						}
					}
				}
			}
			return Conflict[int]{}, false
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				h := holder{forget(t), scopes.Draw(t, "held")}
				holders = append(holders, h)
				index.Add(h.key, h.scope)
			},
			"remove": func(t *rapid.T) { index.Remove(forget(t)) },
			"ask": func(t *rapid.T) {
				s := scopes.Draw(t, "wanted")
				got, found := index.Conflict(s)
				if want, exists := naive(s); got != want || found != exists {
					t.Fatalf("got %v, %v; want %v, %v", got, found, want, exists)
				}
			},
		})
		for _, h := range holders {
			index.Remove(h.key)
		}
		if left := len(index.relative.names.byKey) + len(index.relative.globs.byKey) +
			len(index.absolute.names.byKey) + len(index.absolute.globs.byKey); left > 0 {
			t.Fatalf("an empty index keeps %d nodes", left)
		}
	})
}
