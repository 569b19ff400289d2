package inventory

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/internal/agent/supervise"
)

func TestMain(m *testing.M) {
	supervise.Init()
	m.Run()
}

func install(t *testing.T, path, script string) {
	t.Helper()
	if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte("#!/bin/sh\n"+script), 0o700) != nil {
		t.Fatal("cannot install ", path)
	}
}

func searchIn(home string, tools ...Wanted) Search {
	own := map[string]string{"HOME": home, "PATH": home + "/bin"}
	return Search{
		Tools: tools, Managers: true, Getenv: func(name string) string { return own[name] },
		Tasks: environ.Environment{Variables: []string{"HOME=" + home, "PATH=" + home + "/bin"}},
	}
}

func TestToolsAreAskedOnlyWhenSomethingHasChanged(t *testing.T) {
	home, now := t.TempDir(), time.Unix(1e9, 0)
	v := New(searchIn(home, Wanted{Name: "kilo", Program: "kilo", Ask: true}, Wanted{Name: "mine", Program: "mine", Required: true}))
	want := func(step, offered, broken string, asked int) {
		t.Helper()
		v.Refresh(t.Context(), now)
		var works []string
		for _, tool := range v.Report().GetTools() {
			works = append(works, tool.GetName()+"="+tool.GetVersion())
		}
		questions, _ := os.ReadFile(home + "/asked")
		if problems := fmt.Sprint(v.Report().GetBrokenTools()); strings.Join(works, " ") != offered || !strings.Contains(problems, broken) || len(questions) != asked {
			t.Errorf("%s: offers %q, broken %s, asked %d times", step, works, problems, len(questions))
		}
	}
	install(t, home+"/bin/mine", "exit 1")
	want("at first", "mine=", "[]", 0)
	install(t, home+"/bin/kilo", "echo >>$HOME/asked; node")
	want("without node", "mine=", "not found", 1)
	want("at once", "mine=", "not found", 1)
	now = now.Add(firstPause)
	want("after a pause", "mine=", "not found", 2)
	install(t, home+"/.nvm/versions/node/v9.0.0/bin/node", "echo 9")
	want("with node", "kilo=9 mine=", "[]", 3)
	now = now.Add(longestPause)
	want("later", "kilo=9 mine=", "[]", 3)
	install(t, home+"/bin/kilo", "echo >>$HOME/asked; echo upgraded")
	want("upgraded", "kilo=upgraded mine=", "[]", 4)
	if err := os.RemoveAll(home + "/bin"); err != nil {
		t.Fatal(err)
	}
	want("removed", "", "mine is gone", 4)
}

func TestOrderOfPlaces(t *testing.T) {
	home := t.TempDir()
	order := []string{
		"given", "prefix/bin", ".local/bin", ".opencode/bin", ".bun/bin", ".local/share/pnpm",
		".local/share/mise/installs/node/24.1.0/bin", ".nvm/versions/node/v22.10.0/bin", ".local/share/fnm/node-versions/v22.9.0/installation/bin",
		".asdf/installs/nodejs/8.0.0/bin", "bin", ".volta/bin", ".asdf/shims", ".local/share/mise/shims",
	}
	for _, dir := range order {
		install(t, filepath.Join(home, dir, "tool"), "")
	}
	install(t, home+"/.npmrc", "prefix = ${HOME}/prefix\n")
	search := searchIn(home)
	search.Dirs = []string{home + "/given"}
	if _, tasks := search.paths(); strings.ReplaceAll(strings.Join(tasks, " "), home+"/", "") != strings.Join(order, " ") {
		t.Errorf("PATH is %q", tasks)
	}
	search.Dirs, search.Managers = nil, false
	if _, tasks := search.paths(); tasks != nil {
		t.Errorf("without being told to, PATH became %q", tasks)
	}
}
