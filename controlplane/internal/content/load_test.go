package content

import (
	"testing"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/files/blob"
)

func TestTreesAreBoundedTogether(t *testing.T) {
	blobs := blob.Memory{}
	level := []digest.Digest{blobs.Add(make([]byte, 1<<20)).Digest}
	read := readTrees(blobs, 2<<20)
	for i, fits := range []bool{true, true, false} {
		if _, err := read(level); (err == nil) != fits {
			t.Errorf("level %d: %v", i, err)
		}
	}
}
