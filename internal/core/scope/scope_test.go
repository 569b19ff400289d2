package scope

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestContains(t *testing.T) {
	for _, tc := range []struct {
		entry, path     string
		contains, below bool
	}{
		{"src", "src", true, true},
		{"src", "src/a/b.go", true, true},
		{"src", "src-old/a", false, false},
		{"src", "Src/a", false, false},
		{"src/a", "src", false, true},
		{"src/a", ".", false, true},
		{".", ".hidden/x", true, true},
		{".", "/etc", false, false},
		{"/", "etc", false, false},
		{"/srv/x/../out/", "/srv/out/a", true, true},
		{"/srv/*/out", "/", false, true},
		{"docs/*.md", "docs/a.md", true, true},
		{"docs/*.md", "docs/a.md/inner", true, true},
		{"docs/*.md", "docs/sub", false, false},
		{"docs/*.md", "docs", false, true},
		{"**/*.md", "a.md", true, true},
		{"**/*.md", "a/b/c.txt", false, true},
		{"a/**/b/c", "a/b/b/c", true, true},
		{"a/**", "ab", false, false},
		{"{a,b/c}/x", "b/c/x", true, true},
		{"{a,b/c}/x", "b", false, true},
		{"app/[id]", "app/[id]/page.tsx", true, true},
		{"app/[id]/*.tsx", "app/[id]/page.tsx", true, true},
		{"app/[[...slug]]/**", "app/[[...slug]]/page.tsx", true, true},
		{"{{name}}/*.{js,ts}", "{{name}}/a.ts", true, true},
		{Escape("app/[id]"), "app/i", false, false},
		{Escape(`a\*`), `a\*`, true, true},
		{Escape("a*"), `a\*`, false, false},
		{"caf\xe9", "caf\xe8", false, false},
		{"dir/*.txt", "dir/caf\xe9.txt", true, true},
	} {
		s := Scope{tc.entry}
		if got, below := s.Contains(tc.path), s.MayContainBelow(tc.path); got != tc.contains || below != tc.below {
			t.Errorf("%q and %q: contains %v, below %v; want %v, %v", tc.entry, tc.path, got, below, tc.contains, tc.below)
		}
	}
}

func TestOverlaps(t *testing.T) {
	for _, tc := range []struct {
		a, b string
		want bool
	}{
		{"src", "src/a", true},
		{"src", "src-old", false},
		{"src", "SRC/a", true},
		{"caf\u00e9", "cafe\u0301", true},
		{"caf\u00e9*", "cafe\u0301s", true},
		{".", "a", true},
		{".", "/a", false},
		{"/a/../b", "/b/c", true},
		{"docs/*.md", "docs/*.txt", false},
		{"docs/*.md", "docs/a*", true},
		{"docs/*.md", "docs/README.MD", true},
		{"docs/*.md", "docs/sub/a.md", false},
		{"a/**", "b/**", false},
		{"**/*.md", "src", true},
		{"*/a", "*/b", false},
		{"app/[id]", "app/[slug]", false},
		{"app/[id]", Escape("app/[id]"), true},
		{"[a-c]", "[C-E]", true},
		{"{a,b}", "{c,d}", false},
	} {
		if got, back := (Scope{tc.a}).Overlaps(Scope{tc.b}), (Scope{tc.b}).Overlaps(Scope{tc.a}); got != tc.want || back != tc.want {
			t.Errorf("%q and %q: %v and %v, want %v", tc.a, tc.b, got, back, tc.want)
		}
	}
}

func TestPrefixAndSplit(t *testing.T) {
	for entry, want := range map[string][2]string{
		"a/../b": {"a/../b", ""}, "a/b*/c": {"a", "b*/c"}, "*.go": {"", "*.go"}, "/*": {"/", "*"}, "/a/{b,c}": {"/a", "{b,c}"},
	} {
		if literal, rest := Prefix(entry); [2]string{literal, rest} != want {
			t.Errorf("Prefix(%q) = %q, %q; want %q", entry, literal, rest, want)
		}
	}
	if relative, absolute := (Scope{"a", "/b", "."}).Split(); fmt.Sprint(relative, absolute) != "[a .] [/b]" {
		t.Errorf("Split gave %q and %q", relative, absolute)
	}
}

func TestResolve(t *testing.T) {
	links := map[string]string{
		"lib": "src/lib", "alias": "lib", "src/up": "..", "out": "../x", "abs": "/etc",
		"loop": "pool", "pool": "loop", "hooks": ".git/hooks", "route": "app/[id]", "app/[id]/shared": "../../src",
	}
	readlink := func(path string) (string, bool) { target, ok := links[path]; return target, ok }
	for entry, want := range map[string][]string{
		"./a//b/":        {"a/b"},
		"a/..":           {"."},
		"lib/x":          {"src/lib/x"},
		"lib/../x":       {"src/x"},
		"lib/**/*.go":    {"src/lib/**/*.go"},
		"alias":          {"alias", "src/lib"},
		"src/up/*.md":    {"*.md"},
		"route/shared":   {`app/\[id\]/shared`, "src"},
		"app/[id]":       {"app/[id]"},
		".github":        {".github"},
		"/srv/../a/.git": {"/srv/../a/.git"},
	} {
		got, err := Resolve(entry, readlink)
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("Resolve(%q) = %q, %v; want %q", entry, got, err, want)
		}
		for _, result := range got {
			again, err := Resolve(result, readlink)
			if err != nil || !slices.Contains(again, result) || slices.ContainsFunc(again, func(e string) bool { return !slices.Contains(got, e) }) {
				t.Errorf("%q, from %q, resolves again to %q, %v", result, entry, again, err)
			}
		}
	}
	for entry, want := range map[string]string{
		"":          "empty",
		"a/../../b": "leaves the workspace",
		`\.\./b`:    "..",
		"src/up/..": "leaves the workspace",
		"out":       `through the symlink "out"`,
		"abs/x":     `through the symlink "abs"`,
		"loop/x":    "loop",
		"a/.GIT/x":  ".git",
		"hooks":     ".git",
		"{a,.git}":  ".git",
		"*/../../x": "..",
		"{a,../b}":  "..",
		"{a,/etc}":  "starts with /",
		"a/[b":      "not a valid pattern",
		"/a/{b":     "not a valid pattern",
		"a\x00":     "NUL",

		strings.Repeat("{a,b}", 40): "alternatives",
		strings.Repeat("a", 5000):   "limit",
	} {
		if got, err := Resolve(entry, readlink); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Resolve(%.40q) = %q, %v; want an error with %q", entry, got, err, want)
		}
	}
}

func BenchmarkConflictAmongManyHolders(b *testing.B) {
	index := NewIndex[int]()
	for i := range 100_000 {
		index.Add(i, Scope{fmt.Sprintf("pkg/%d", i)})
	}
	for b.Loop() {
		index.Conflict(Scope{"pkg/free/file.go", "pkg"})
	}
}
