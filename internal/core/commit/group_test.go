package commit

import (
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/core/manifest"
)

func TestRoundsAreJoinedUnlessAnotherTaskCameBetween(t *testing.T) {
	for landings, want := range map[string]string{
		"a:x b:y a:x":         "a b",
		"a:d/x b:d/y a:d/x":   "a b",
		"a:x b:y a:-x":        "b",
		"a:x b:x a:x":         "a b a",
		"a:x b:d a:d/x":       "a b a",
		"a:x b:d/y a:D":       "a b a",
		"a:x b:x a:x c:y a:x": "a b a c",
	} {
		var tasks, commits []string
		var changes []manifest.Changeset
		for landing := range strings.FieldsSeq(landings) {
			task, path, _ := strings.Cut(landing, ":")
			tasks = append(tasks, task)
			path, undoes := strings.CutPrefix(path, "-")
			entry := manifest.Entry{Path: path, After: manifest.File{Size: int64(len(tasks))}}
			if undoes {
				entry.After = manifest.File{}
			}
			changes = append(changes, manifest.Changeset{entry})
		}
		for _, group := range Groups(tasks, changes) {
			commits = append(commits, tasks[group.Landings[0]])
		}
		if got := strings.Join(commits, " "); got != want {
			t.Errorf("%s: the commits are %s, want %s", landings, got, want)
		}
	}
}
