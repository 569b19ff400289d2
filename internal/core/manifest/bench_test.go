package manifest

import (
	"fmt"
	"testing"

	"github.com/heddle-run/heddle/internal/base/digest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// BenchmarkTrees encodes 20,000 files as a submission does, and loads them as its controller does.
func BenchmarkTrees(b *testing.B) {
	files := make(Changeset, 20_000)
	for i := range files {
		path := fmt.Sprintf("folder-%03d/file-%05d.go", i/100, i)
		version := File{Kind: heddlev1.FileKind_FILE_KIND_REGULAR, Digest: digest.Of([]byte(path)), Size: 1000}
		files[i] = Entry{Path: path, After: version}
	}
	trees := map[digest.Digest][]byte{}
	add := func(tree []byte) digest.Ref {
		ref := digest.Ref{Digest: digest.Of(tree), Size: int64(len(tree))}
		trees[ref.Digest] = tree
		return ref
	}
	read := func(digests []digest.Digest) (blobs [][]byte, _ error) {
		for _, d := range digests {
			blobs = append(blobs, trees[d])
		}
		return blobs, nil
	}
	root := Encode(files, add)
	b.Run("encode", func(b *testing.B) {
		for b.Loop() {
			Encode(files, add)
		}
	})
	b.Run("load", func(b *testing.B) {
		for b.Loop() {
			if _, err := Load(root, read); err != nil {
				b.Fatal(err)
			}
		}
	})
}
