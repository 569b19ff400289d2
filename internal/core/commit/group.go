// Package commit owns how a run's landings become commits: which go together, and
// what each says. It does no I/O.
package commit

import (
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/manifest"
)

// Group is the landings that make one commit.
type Group struct {
	// Landings are their places in the run, in order.
	Landings []int
	Changes  manifest.Changeset
}

// Groups folds each landing into the last one by the same author, as rework's rounds are. It
// stays apart if another has changed one of its paths in between, since it builds on that
// change. What has cancelled itself, such as a change that was taken back, is left out.
func Groups[Author comparable](authors []Author, changes []manifest.Changeset) (groups []Group) {
	lastOf := map[Author]int{}
	// The last group that changed each path, and something below each folder.
	at := map[string]int{}
	below := map[string]int{}
	for n, author := range authors {
		paths := changes[n].Paths()
		for i, path := range paths {
			paths[i] = strings.ToLower(path)
		}
		into, again := lastOf[author]
		changedSince := func(path string) bool {
			return max(at[path], below[path]) > into ||
				slices.ContainsFunc(slices.Collect(manifest.Parents(path)), func(dir string) bool { return at[dir] > into })
		}
		if again && !slices.ContainsFunc(paths, changedSince) {
			groups[into].Landings = append(groups[into].Landings, n)
			groups[into].Changes = manifest.Squash([]manifest.Changeset{groups[into].Changes, changes[n]})
		} else {
			into = len(groups)
			groups = append(groups, Group{Landings: []int{n}, Changes: changes[n]})
		}
		lastOf[author] = into
		for _, path := range paths {
			at[path] = into
			for dir := range manifest.Parents(path) {
				below[dir] = max(below[dir], into)
			}
		}
	}
	return slices.DeleteFunc(groups, func(g Group) bool { return len(g.Changes) == 0 })
}
