package submit

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/user/caller"
)

func TestWhereTheWorkspaceIs(t *testing.T) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	t.Setenv("HOME", top)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	t.Chdir(top)
	if err := errors.Join(err, os.MkdirAll("repo/plans/app", 0o755), os.Mkdir("plain", 0o755),
		os.Symlink("repo/plans", "link"),
		exec.Command("git", "init", "-q", "repo").Run()); err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct{ name, file, workspace, override, want string }{
		{"the enclosing repository", "repo/plans/p.yaml", "{}", "", "repo"},
		{"else the plan's folder", "plain/p.yaml", "{}", "", "plain"},
		{"a path is from the plan's folder", "repo/plans/p.yaml", "app", "", "repo/plans/app"},
		{"an override is from here", "repo/plans/p.yaml", "app", "plain", "plain"},
		{"links are resolved", "link/p.yaml", "app", "", "repo/plans/app"},
		{"the parent of a link is the real one", "link/p.yaml", "..", "", "repo"},
		{"a piped plan stands in the working directory", "/dev/stdin", "{}", "", "."},
		{"and so does a substituted one", "/dev/fd/63", "plain", "", "plain"},
		{"as some shells name it", "/proc/self/fd/11", "plain", "", "plain"},
		{"a direct path stays as written", "p.yaml", "{mode: direct, path: link/absent}", "", "link/absent"},
	} {
		data := fmt.Appendf(nil, "workspace: %s\ntasks: [{id: a, run: ls}]", tc.workspace)
		p, err := Compile(Source{File: tc.file, Data: data, Workspace: tc.override}, false)
		if got := p.GetWorkspace().GetPath(); got != filepath.Join(top, tc.want) {
			t.Errorf("%s: got %s, %v", tc.name, got, err)
		}
	}
}

func TestALaptopRefusesWhatItCannotRunAlongWithOtherFaults(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	source := Source{File: filepath.Join(t.TempDir(), "p.yaml"), Data: []byte(`workspace: absent
tasks:
  - {id: a, tool: kilo, prompt: hi}
  - {id: b, run: ls, runs_on: {gpu: big}}
`)}
	for _, laptop := range []bool{true, false} {
		_, err := Compile(source, laptop)
		if !errors.Is(err, caller.ErrInvalid) || !strings.Contains(err.Error(), "absent does not exist") {
			t.Fatalf("got %v", err)
		}
		for _, fault := range []string{
			`p.yaml:3: task "a": the tool kilo`, `p.yaml:4: task "b": this machine lacks the label gpu=big`,
		} {
			if strings.Contains(err.Error(), fault) != laptop {
				t.Errorf("laptop is %v, and the faults are:\n%v", laptop, err)
			}
		}
	}
}
