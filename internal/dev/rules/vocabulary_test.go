package rules

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// projectFiles returns the text of the files with one of these endings, by path.
func projectFiles(t *testing.T, endings ...string) map[string]string {
	t.Helper()
	root, files := os.DirFS("../../.."), map[string]string{}
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() && entry.Name() == ".git" {
			return fs.SkipDir
		}
		for _, ending := range endings {
			if path.Ext(name) == ending {
				text, err := fs.ReadFile(root, name)
				files[name] = string(text)
				return err
			}
		}
		return nil
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d files: %v", len(files), err)
	}
	return files
}

func TestContractStatesHaveOneVocabulary(t *testing.T) {
	known := map[string]bool{}
	var prefixes []string
	enums := heddlev1.File_heddle_v1_state_proto.Enums()
	for i := range enums.Len() {
		values := enums.Get(i).Values()
		prefixes = append(prefixes, strings.TrimSuffix(string(values.Get(0).Name()), "UNSPECIFIED"))
		for j := range values.Len() {
			known[string(values.Get(j).Name())] = true
		}
	}

	t.Run("the contract and the storage define no state elsewhere", func(t *testing.T) {
		for name, text := range projectFiles(t, ".proto") {
			for _, enum := range regexp.MustCompile(`(?m)^\s*enum (\w+)`).FindAllStringSubmatch(text, -1) {
				if path.Base(name) != "state.proto" && enum[1] != "Table" {
					t.Errorf("%s defines %s; states belong in state.proto", name, enum[1])
				}
			}
		}
	})

	t.Run("the code spells no state as a string", func(t *testing.T) {
		states := append(words.All[heddlev1.TaskState](), prefixes...)
		spelled := regexp.MustCompile(`(?:==|!=|case) "(?:` + strings.Join(states, "|") + `)[A-Z_]*"`)
		for name, text := range projectFiles(t, ".go") {
			if found := spelled.FindString(text); found != "" && !strings.HasSuffix(name, "_test.go") {
				t.Errorf("%s compares with a string: %s", name, found)
			}
		}
	})

	t.Run("the docs and the transcripts name only states that exist", func(t *testing.T) {
		mention := regexp.MustCompile(`\b(?:` + strings.Join(prefixes, "|") + `)[A-Z_]+\b`)
		for name, text := range projectFiles(t, ".md", ".txt") {
			for _, state := range mention.FindAllString(text, -1) {
				if !known[state] {
					t.Errorf("%s names %s, which does not exist", name, state)
				}
			}
		}
	})

	t.Run("the docs explain every state in a run's status", func(t *testing.T) {
		page := projectFiles(t, ".md")["docs/reference/concepts.md"]
		for state := range known {
			shown := regexp.MustCompile(`^(RUN_STATE|TASK_STATE|WAIT_KIND|TERMINATION|CLEANUP|VERDICT|FAILURE_KIND|CLAIM_STATE)_`).MatchString(state)
			if shown && !strings.HasSuffix(state, "UNSPECIFIED") && !strings.Contains(page, "`"+state+"`") {
				t.Errorf("docs/reference/concepts.md does not explain %s", state)
			}
		}
	})
}
