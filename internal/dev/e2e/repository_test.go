package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// shell SCRIPT runs sh, in which `save` commits everything to a repository that it makes if need be.
func shell(ts *testscript.TestScript, args []string) {
	ts.Check(ts.Exec("sh", "-ec", `
		git() { command git -c init.defaultBranch=main -c protocol.file.allow=always -c maintenance.auto=false "$@"; }
		save() { git init -q; git add -A; git commit -q --allow-empty -m saved; }
		`+args[0]))
}

// task SCRIPT [WRITES] runs a plan of one task with this folder as its workspace,
// and prints the task's stdout.
func runTask(ts *testscript.TestScript, args []string) {
	plan, writes := filepath.Join(ts.Getenv("WORK"), "task.yaml"), append(args, ".")[1]
	ts.Check(os.WriteFile(plan, fmt.Appendf(nil, "tasks: [{id: t, run: %q, writes: [%s]}]", "set -e; "+args[0], writes), 0o644))
	ts.Check(ts.Exec("heddle", "run", plan, "--workspace", "."))
	ts.Check(ts.Exec("heddle", "logs", "--raw", "last", "t"))
}

// survey [DIR] notes every file below a folder, those of git included.
func survey(ts *testscript.TestScript, args []string) {
	var err error
	clusterOf(ts).survey, err = rig.TakeSurvey(ts.MkAbs(append(args, ".")[0]))
	ts.Check(err)
}

// changed [PATH...] asserts that exactly these files differ from the survey, and
// takes it anew. "branch:NAME" stands for the files of a branch.
func changed(ts *testscript.TestScript, args []string) {
	var want []string
	for _, arg := range args {
		if repository, name, isBranch := strings.Cut(arg, "branch:"); isBranch {
			want = append(want, repository+".git/refs/heads/"+name, repository+".git/logs/refs/heads/"+name)
		} else {
			want = append(want, arg)
		}
	}
	last := clusterOf(ts).survey
	got, err := last.Changed()
	ts.Check(err)
	if slices.Sort(want); !slices.Equal(got, want) {
		ts.Fatalf("these changed: %q", got)
	}
	survey(ts, []string{last.Dir})
}

// hold-git PATTERN makes the next git whose folder and arguments match a shell
// pattern write its process id to $WORK/held, and wait for $WORK/release.
func holdGit(ts *testscript.TestScript, args []string) {
	work := ts.Getenv("WORK")
	git, err := exec.LookPath("git")
	ts.Check(err)
	ts.Check(os.MkdirAll(work+"/bin", 0o755))
	ts.Check(os.RemoveAll(work + "/held"))
	ts.Check(os.RemoveAll(work + "/release"))
	// A program that this process had open for writing might be busy when it is run.
	ts.Check(ts.Exec("sh", "-ec", `printf %s "$1" >"$0.new"; chmod +x "$0.new"; mv "$0.new" "$0"`, work+"/bin/git", fmt.Sprintf(`#!/bin/sh
case "$(pwd) $*" in %[1]s)
	[ -e '%[2]s/held' ] || echo $$ >'%[2]s/held'
	while [ -d '%[2]s' ] && [ ! -e '%[2]s/release' ]; do sleep 0.05; done
esac
exec '%[3]s' "$@"
`, args[0], work, git)))
}
