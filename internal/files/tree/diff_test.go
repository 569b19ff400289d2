package tree

import (
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/dev/treetest"
	"github.com/heddle-run/heddle/internal/files/blob"
)

func TestAWrongSizeNeverReachesGit(t *testing.T) {
	blobs := blob.Memory{}
	ref := blobs.Add([]byte("x\nD other\n"))
	for _, size := range []int64{1, 100} {
		lie := manifest.Changeset{{Path: "a", After: manifest.File{Kind: Regular, Digest: ref.Digest, Size: size}}}
		treetest.WantError(t, Diff(t.Context(), new(strings.Builder), lie, blobs, DiffOptions{}), "stated size")
	}
}
