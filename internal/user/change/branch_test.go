package change

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestABranchThatGitWouldRefuseIsRefusedBeforeTheWork(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	t.Setenv("XDG_CONFIG_HOME", dir)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	for _, line := range []string{
		"init -q -b feat", "-c user.name=A -c user.email=a@example.com commit -q --allow-empty -m first",
		"branch fix/one", "checkout -q --orphan unborn", "symbolic-ref refs/heads/alias refs/heads/gone",
	} {
		if out, err := exec.Command("git", append([]string{"-C", dir}, strings.Fields(line)...)...).CombinedOutput(); err != nil {
			t.Fatalf("git %s: %v: %s", line, err, out)
		}
	}
	workspace := &heddlev1.Workspace{Path: dir, Mode: heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT}
	for branch, want := range map[string]string{
		"feat/a/b":  "beside the branch feat",
		"fix":       "beside the branch fix/one",
		"unborn":    "no commit yet",
		"alias":     "symbolic ref",
		"feat":      "",
		"feature/a": "",
		"fi":        "",
		"fix/two":   "",
	} {
		_, err := (&Destination{Branch: branch}).Reserve(t.Context(), nil, workspace, nil)
		if want == "" && err != nil ||
			want != "" && (!errors.Is(err, caller.ErrInvalid) || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %v, want %q", branch, err, want)
		}
	}
}
