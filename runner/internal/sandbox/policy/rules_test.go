package policy

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/heddle-run/heddle/internal/dev/seeded"
)

// Some of these names sort before "/" and some after.
var somePath = rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a-b", "a.b", "ab", "b"}), 0, 3), func(names []string) string {
	return "/" + strings.Join(names, "/")
})

func TestRulesAgreeWithAPlainSearch(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		given := rapid.SliceOf(rapid.Custom(func(t *rapid.T) Rule {
			return Rule{Path: somePath.Draw(t, "path"), Access: Access(rapid.IntRange(int(Hide), int(Replace)).Draw(t, "access"))}
		})).Draw(t, "rules")
		rules, path := merge(given), somePath.Draw(t, "asked")

		// The deepest holds, and of two for one path the later.
		var want Rule
		for _, rule := range given {
			if Within(path, rule.Path) && len(rule.Path) >= len(want.Path) {
				want = rule
			}
		}
		if got := rules.At(path); got.Path != want.Path || got.Access != want.Access {
			t.Errorf("at %s: got %+v, want %+v", path, got, want)
		}
		hasBelow := slices.ContainsFunc(given, func(rule Rule) bool { return rule.Path != path && Within(rule.Path, path) })
		if rules.HasBelow(path) != hasBelow {
			t.Errorf("rules below %s: want %v", path, hasBelow)
		}
	})
}

func TestACheckoutCannotCoverTheHomeOrTheSystem(t *testing.T) {
	for project, want := range map[string]bool{
		"/people/ada/shop": true, "/Users/ada/shop": true, "/tmp/shop": true, "/usr/src/app": true, "/people/ada2": true,
		"/people/ada": false, "/people": false, "/": false, "/tmp": false, "/usr": false, "/proc/1": false, "shop": false,
	} {
		if got := CanShowAt(project, "/people/ada"); got != want {
			t.Errorf("%s: got %v", project, got)
		}
	}
}
