package tree

import (
	"slices"
	"testing"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/dev/treetest"
)

func TestWalkVisitsEveryPathOnceAndAfterItsFolder(t *testing.T) {
	dir := treetest.NewDir(t, "seq 600 | sed 's,$,/inner,' | xargs mkdir -p")
	var seen []string
	treetest.Check(t, Walk(t.Context(), dir, func(path string, _ Stamp) (bool, error) {
		for parent := range manifest.Parents(path) {
			if !slices.Contains(seen, parent) {
				t.Errorf("%s came before its folder", path)
			}
		}
		seen = append(seen, path)
		return true, nil
	}))
	if slices.Sort(seen); len(seen) != 1200 || len(slices.Compact(seen)) != 1200 {
		t.Errorf("got %d visits, want 1200 different ones", len(seen))
	}
}
