package manifest

import (
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/blob"
)

// checkStorable fails unless m has only paths that stay inside a checkout, and
// comes back the same from its encoding.
func checkStorable(t *testing.T, m *Manifest) {
	var files Changeset
	for path, version := range m.All() {
		names := strings.Split(strings.ToLower(path), "/")
		if !fs.ValidPath(strings.ToValidUTF8(path, "?")) || path == "." || slices.Contains(names, ".git") && !strings.Contains(path, "İ") || !version.Exists() {
			t.Fatalf("the tree holds %q as %v", path, version)
		}
		files = append(files, Entry{Path: path, After: version})
	}
	files.Sort()
	blobs := blob.Memory{}
	again, err := Load(Encode(files, blobs.Add), blob.ReadEach(blobs, MaxTreeBytes))
	if err != nil || !maps.Equal(again.files, m.files) {
		t.Fatalf("%v came back as %v, %v", m.files, again, err)
	}
}

func FuzzChangeset(f *testing.F) {
	f.Add(change("a/b -dir/x dir/y").Marshal())
	f.Add(change("-dir/x dir -top top/below").Marshal())
	f.Add(change("Dir/z .GIT/config ../up é\xff").Marshal())
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := UnmarshalChangeset(data)
		if err != nil {
			return
		}
		if again, err := UnmarshalChangeset(c.Marshal()); err != nil || !slices.Equal(again, c) {
			t.Fatalf("%v came back as %v, %v", c, again, err)
		}
		m := &Manifest{files: map[string]File{"dir/x": file("x"), "top": file("x")}}
		if m.Check(c, scope.Scope{"."}) != nil {
			return
		}
		if err := m.Apply(c); err != nil {
			t.Fatalf("%v may land, but does not: %v", c, err)
		}
		checkStorable(t, m)
		spellings := map[string]string{}
		for path := range m.All() {
			for _, name := range append(slices.Collect(Parents(path)), path) {
				if other, taken := spellings[FoldCase(name)]; taken && other != name {
					t.Fatalf("both %q and %q landed", name, other)
				}
				spellings[FoldCase(name)] = name
			}
		}
	})
}

// FuzzTree answers every digest but the root's with the second blob, since a
// fuzzer cannot guess digests. A folder in that blob so holds itself.
func FuzzTree(f *testing.F) {
	var trees [][]byte
	Encode(change("a a.b dir/x dir/y"), func(tree []byte) digest.Ref {
		trees = append(trees, tree)
		return digest.Ref{Digest: digest.Of(tree), Size: int64(len(tree))}
	})
	f.Add(trees[1], trees[0])
	f.Add(trees[1], trees[1])
	f.Fuzz(func(t *testing.T, top, below []byte) {
		root := digest.Of([]byte("root"))
		m, err := Load(root, func(digests []digest.Digest) ([][]byte, error) {
			if digests[0] == root {
				return [][]byte{top}, nil
			}
			return slices.Repeat([][]byte{below}, len(digests)), nil
		})
		if err == nil {
			checkStorable(t, m)
		}
	})
}

// FuzzPlainTree holds the hand-written decoder to what messages make of the same bytes.
func FuzzPlainTree(f *testing.F) {
	Encode(change("a a.b dir/x dir/y"), func(tree []byte) digest.Ref {
		f.Add(tree)
		return digest.Ref{Digest: digest.Of(tree), Size: int64(len(tree))}
	})
	f.Fuzz(func(t *testing.T, data []byte) {
		plain, ok := decodePlainTree(data)
		if !ok {
			return
		}
		if want, err := decodeTreeMessage(data); err != nil || !slices.Equal(plain, want) {
			t.Fatalf("got %v, want %v, %v", plain, want, err)
		}
	})
}
