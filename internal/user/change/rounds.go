package change

import (
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/manifest"
)

// joinRounds folds what a task landed in rework into its earlier landing. A
// round stays apart if another task has changed one of its paths in between,
// since it builds on that change.
func (all Landed) joinRounds() (joined Landed) {
	lastOf := map[string]int{}
	// The last landing that changed each path, and something below each folder.
	at := map[string]int{}
	below := map[string]int{}
	for n, task := range all.Tasks {
		paths := all.Changes[n].Paths()
		for i, path := range paths {
			paths[i] = strings.ToLower(path)
		}
		into, again := lastOf[task]
		changedSince := func(path string) bool {
			return max(at[path], below[path]) > into ||
				slices.ContainsFunc(slices.Collect(manifest.Parents(path)), func(dir string) bool { return at[dir] > into })
		}
		if again && !slices.ContainsFunc(paths, changedSince) {
			joined.Changes[into] = manifest.Squash([]manifest.Changeset{joined.Changes[into], all.Changes[n]})
		} else {
			into = len(joined.Tasks)
			joined.Tasks = append(joined.Tasks, task)
			joined.Changes = append(joined.Changes, all.Changes[n])
		}
		lastOf[task] = into
		for _, path := range paths {
			at[path] = into
			for dir := range manifest.Parents(path) {
				below[dir] = max(below[dir], into)
			}
		}
	}
	return joined.withoutEmpty()
}

// withoutEmpty leaves out what has cancelled itself, such as a change that was taken back.
func (all Landed) withoutEmpty() (kept Landed) {
	for n, changes := range all.Changes {
		if len(changes) > 0 {
			kept.Tasks = append(kept.Tasks, all.Tasks[n])
			kept.Changes = append(kept.Changes, changes)
		}
	}
	return kept
}
