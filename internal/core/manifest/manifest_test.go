package manifest

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	m.Run()
}

func file(content string) File {
	return File{Kind: heddlev1.FileKind_FILE_KIND_REGULAR, Digest: digest.Of([]byte(content)), Size: int64(len(content))}
}

// change reads "a -b" as a new file a and the deletion of b.
func change(text string) (c Changeset) {
	for _, word := range strings.Fields(text) {
		if path, deleted := strings.CutPrefix(word, "-"); deleted {
			c = append(c, Entry{Path: path, Before: file("x")})
		} else {
			c = append(c, Entry{Path: path, After: file("x")})
		}
	}
	c.Sort()
	return c
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestCheck(t *testing.T) {
	for _, tc := range []struct{ tree, change, writes, want string }{
		{"", "src/a", "src", ""},
		{"", "src-old/a src/a z", "src", "outside the task's writes: src-old/a, z"},
		{"", "a/.GIT/config", ".", "under .git: a/.GIT/config"},
		{"", ".g\u200cit/config", ".", "under .git"},
		{"", ".github/a .gitignore", ".", ""},
		{"", "a/../b", ".", "cannot hold: a/../b"},
		{"a", "a -b", ".", "another version of: a, b"},
		{"a", "a/b", ".", "below a symlink or a file: a/b"},
		{"", "a a/b", ".", "below a symlink or a file: a/b"},
		{"a", "-a a/b", ".", ""},
		{"a/b a/c", "a -a/b", ".", "where a folder still is: a"},
		{"a/b", "a -a/b", ".", ""},
		{"readme", "README", ".", "letter case: README"},
		{"src/a", "Src/b", ".", "letter case: Src/b"},
		{"é", "É", ".", "letter case"},
		{"\xfe", "\xff", ".", ""},
		{"readme src/a", "-readme README -src/a Src/a", ".", ""},
		{"a/x A/x", "a/y A/z", ".", ""},
	} {
		var m Manifest
		wantError(t, m.Apply(change(tc.tree)), "")
		wantError(t, m.Check(change(tc.change), scope.Scope{tc.writes}), tc.want)
	}
}

// holdable is the naive twin of checkShape, for a tree that began without clashes.
func holdable(m *Manifest) bool {
	spelling := map[string]string{}
	for path := range m.All() {
		for _, name := range append(slices.Collect(Parents(path)), path) {
			if other, ok := spelling[strings.ToLower(name)]; ok && other != name || name != path && m.Get(name).Exists() {
				return false
			}
			spelling[strings.ToLower(name)] = name
		}
	}
	return true
}

func TestLandingsAgreeWithANaiveTwinAndSurviveEncoding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := new(Manifest)
		var landed []Changeset
		for range 20 {
			after := map[string]File{}
			for range rapid.IntRange(0, 3).Draw(t, "writes") {
				names := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "A", "a.b", "b"}), 1, 3).Draw(t, "path")
				after[strings.Join(names, "/")] = file(rapid.SampledFrom([]string{"", "x"}).Draw(t, "content"))
			}
			for _, path := range slices.Sorted(maps.Keys(m.files)) {
				if rapid.IntRange(0, 3).Draw(t, "delete") == 3 {
					after[path] = File{}
				}
			}
			var c Changeset
			for _, path := range slices.Sorted(maps.Keys(after)) {
				c = append(c, Entry{Path: path, Before: m.Get(path), After: after[path]})
			}
			if decoded, err := UnmarshalChangeset(c.Marshal()); err != nil || !slices.Equal(decoded, c) {
				t.Fatalf("decoded %v, %v from %v", decoded, err, c)
			}
			twin := m.Clone()
			if err := twin.Apply(c); err != nil {
				t.Fatal(err)
			}
			if err := m.Check(c, scope.Scope{"."}); (err == nil) != holdable(twin) {
				t.Fatalf("Check says %v of %v", err, c)
			} else if err == nil && m.Apply(c) == nil {
				landed = append(landed, c)
			}
		}
		blobs := blob.Memory{}
		loaded, err := Load(Encode(Squash(landed), blobs.Add), blob.ReadEach(blobs, MaxTreeBytes))
		if err != nil || !maps.Equal(loaded.files, m.files) || len(loaded.Trees()) != len(blobs) {
			t.Fatalf("loaded %v, %v; want %v", loaded, err, m.files)
		}
	})
}

func TestApplyIsAtomic(t *testing.T) {
	var m Manifest
	wantError(t, m.Apply(change("a -b")), "another version of: b")
	if m.Len() != 0 {
		t.Error("part of the change was made")
	}
}

func TestUnmarshalChangesetDistrustsItsInput(t *testing.T) {
	x := file("x")
	for want, c := range map[string]Changeset{
		"plain relative": {{Path: "/etc/passwd", After: x}},
		"under .git":     {{Path: ".git/hooks/x", After: x}},
		"out of order":   {{Path: "a", After: x}, {Path: "a", After: x}},
		"no version":     {{Path: "a"}},
		"DIRECTORY":      {{Path: "a", After: File{Kind: heddlev1.FileKind_FILE_KIND_DIRECTORY}}},
		"negative":       {{Path: "a", After: File{Kind: x.Kind, Size: -1}}},
		"target has 0":   {{Path: "a", After: File{Kind: heddlev1.FileKind_FILE_KIND_SYMLINK}}},
		"4096 bytes":     {{Path: strings.Repeat("a", MaxPathBytes+1), After: x}},
	} {
		_, err := UnmarshalChangeset(c.Marshal())
		wantError(t, err, want)
	}
	_, err := UnmarshalChangeset([]byte(strings.Repeat("\x0a\x00", 2*MaxFiles+1)))
	wantError(t, err, "limit of 500000")
}

// nest stores a tree of the given depth, in which each level has all of names.
func nest(blobs blob.Memory, depth int, names ...string) digest.Digest {
	version := file("x")
	for range depth {
		var tree heddlev1.Tree
		for _, name := range names {
			tree.Entries = append(tree.Entries, &heddlev1.TreeEntry{Name: []byte(name), Version: version.toProto()})
		}
		version = File{Kind: heddlev1.FileKind_FILE_KIND_DIRECTORY, Digest: blobs.Add(marshal(&tree)).Digest}
	}
	return version.Digest
}

func TestLoadDistrustsItsInput(t *testing.T) {
	blobs := blob.Memory{}
	for _, tc := range []struct {
		root digest.Digest
		want string
	}{
		{nest(blobs, 1, ".."), "plain relative"},
		{nest(blobs, 1, ""), "plain relative"},
		{nest(blobs, 1, "a\x00"), "plain relative"},
		{nest(blobs, 1, "a/b"), "slash"},
		{nest(blobs, 2, ".Git"), "under .git"},
		{nest(blobs, 1, "a", "a"), "repeated"},
		{nest(blobs, MaxDepth, "a"), ""},
		{nest(blobs, MaxDepth+1, "a"), "128 levels"},
		{nest(blobs, 40, strings.Split("abcdefghijklmnopqrstuvwxyz", "")...), "limit of 500000"},
		{blobs.Add([]byte("junk")).Digest, "read tree"},
		{digest.Digest{}, "not found"},
	} {
		_, err := Load(tc.root, blob.ReadEach(blobs, MaxTreeBytes))
		wantError(t, err, tc.want)
	}
}

func TestLoadReadsOnceALevel(t *testing.T) {
	blobs, reads := blob.Memory{}, 0
	link := File{Kind: heddlev1.FileKind_FILE_KIND_SYMLINK, Digest: blobs.Add([]byte("a")).Digest, Size: 1}
	root := Encode(append(change("a/b/1 a/c/2 d/e/3 d/f/4"), Entry{Path: "link", After: link}), blobs.Add)
	read := func(digests []digest.Digest) ([][]byte, error) {
		reads++
		return blob.ReadEach(blobs, MaxTreeBytes)(digests)
	}
	m, err := Load(root, read)
	if err != nil || reads != 3 {
		t.Fatalf("got %v after %d reads", err, reads)
	}
	for path, want := range map[string]string{"link": "a", "a/b/1": "", "a": ""} {
		if target, isLink := m.Readlink(read)(path); target != want || isLink != (want != "") {
			t.Errorf("%s: got %q, %v", path, target, isLink)
		}
	}
}

func TestPathsInMessages(t *testing.T) {
	paths := []string{"plain é", "\x1b[2J", "\xff", "a\u202eb"}
	for i := range 30 {
		paths = append(paths, fmt.Sprint(i))
	}
	if got := List(paths); !strings.HasPrefix(got, `plain é, "\x1b[2J", "\xff", "a\u202eb", 0,`) || !strings.HasSuffix(got, "15 and 14 more") {
		t.Errorf("got %s", got)
	}
	if Sample(nil) != nil || Sample(paths).GetTotal() != 34 {
		t.Error("the sample miscounts")
	}
}
