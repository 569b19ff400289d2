package project

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/tree"
)

const rearrange = "echo A >src/a; rm src/b; mkdir src/b new; echo c >src/b/c; echo n >new/n; rm -r docs; echo file >docs"

func TestAConflictChangesNothing(t *testing.T) {
	for script, want := range map[string]string{
		"echo mine >src/a":            "src/a",
		"rm src/a":                    "src/a",
		"chmod +x src/a":              "src/a",
		"echo mine >src/b":            "src/b",
		"mkdir new; echo mine >new/n": "new/n",
		"mkdir new; mkfifo new/n":     "new/n",
		"touch docs/mine.o":           "docs/mine.o",
		"touch new":                   "new",
		"ln -s src new":               "new",
	} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			r := submit(t, newDir(t, sample))
			net := r.task(rearrange)
			const describe = "find . | sort; find . -type f | sort | xargs cksum"
			before := sh(t, r.dir, script+"; "+describe)
			_, err := r.apply(net)
			conflict, ok := errors.AsType[*ConflictError](err)
			if !ok {
				t.Fatalf("got %v", err)
			}
			wantPaths(t, conflict.Paths, want)
			wantOutput(t, r.dir, describe, before)
		})
	}
}

func TestApplyFinishesFromAnyInterruption(t *testing.T) {
	steps := []string{"mkdir .heddle-apply; echo half >.heddle-apply/0", "rm docs/d", "rm src/b", "rmdir docs", "mkdir new src/b", "echo file >docs", "echo A >src/a"}
	first := submit(t, newDir(t, sample))
	net := first.task(rearrange)
	for done := range steps {
		dir := newDir(t, sample+"; "+strings.Join(steps[:done+1], "; "))
		for _, wantChange := range []bool{true, false} {
			changed, err := Apply(background, dir, net, nil, first.store)
			check(t, err)
			if len(changed.Paths) > 0 != wantChange {
				t.Errorf("after %q: changed %q", steps[done], changed.Paths)
			}
			wantTree(t, dir, readTree(t, first.work))
		}
	}
}

// hooked calls before ahead of each read.
type hooked struct {
	blob.Source
	before func(digest.Digest) error
}

func (h hooked) Open(d digest.Digest) (io.ReadCloser, error) {
	if err := h.before(d); err != nil {
		return nil, err
	}
	return h.Source.Open(d)
}

func TestApplyFetchesEverythingFirst(t *testing.T) {
	r := submit(t, newDir(t, sample))
	net, before := r.task(rearrange), readTree(t, r.dir)
	applyWith := func(last func() error) error {
		_, err := Apply(background, r.dir, net, nil, hooked{r.store, func(d digest.Digest) error {
			if d == r.head.Get("src/b/c").Digest {
				return last()
			}
			return nil
		}})
		return err
	}
	wantError(t, applyWith(func() error { return blob.ErrNotFound }), "nothing was applied", "src/b/c")
	wantTree(t, r.dir, before)
	wantError(t, applyWith(func() error { _, err := r.apply(net); return err }), "another apply")
	wantError(t, applyWith(func() error { return os.WriteFile(r.dir+"/src/a", []byte("meanwhile"), 0o644) }), "edited", "src/a")
	before["src/a"] = "fmeanwhile"
	wantTree(t, r.dir, before)
}

func TestApplyKeepsPermissionsAndTidiesFolders(t *testing.T) {
	r := submit(t, newDir(t, sample+"; mkdir -p mine deep/er; touch deep/er/f; chmod 600 src/a; chmod 640 src/b"))
	_, err := r.apply(r.task("echo A >src/a; chmod +x src/b; rm -r deep"))
	check(t, err)
	wantOutput(t, r.dir, "find src -name a -perm 600; find src -name b -perm 750; ls -A | xargs", "src/a\nsrc/b\n.gitignore docs mine src")
}

func TestApplyUndoesWhatARetriedRunApplied(t *testing.T) {
	r := submit(t, newDir(t, sample))
	first := r.task("echo first >src/a; mkdir x; touch x/new")
	_, err := r.apply(first)
	check(t, err)
	original := r.base.Get("src/a")
	changed, err := Apply(background, r.dir, manifest.Changeset{{Path: "src/a", Before: original, After: original}, {Path: "x/new"}},
		func(path string, f manifest.File) bool { return r.head.Get(path) == f }, r.store)
	check(t, err)
	wantPaths(t, changed.Paths, "src/a", "x/new")
	wantOutput(t, r.dir, "cat src/a; test ! -e x", "a")
}

func TestEveryReplacedFileIsKept(t *testing.T) {
	dir := newDir(t, sample)
	for _, file := range []string{"dist/a", "dist/a/b", "dist/a"} {
		write := "rm -rf dist; mkdir -p $(dirname " + file + "); echo >" + file
		sh(t, dir, write+" mine")
		r := submit(t, dir)
		applied, err := Apply(background, dir, r.task(write+" built"), nil, r.store)
		check(t, err)
		wantPaths(t, applied.Replaced, file)
		wantOutput(t, dir, "cat "+file+" "+applied.Kept+"/"+file, "built\nmine")
	}
	wantOutput(t, dir, "cd .heddle/replaced; cat 1/dist/a 2/dist/a/b 3/dist/a | xargs", "mine mine mine")
}

func TestAChangeCannotReachTheStagedFiles(t *testing.T) {
	r := submit(t, newDir(t, sample))
	_, err := r.apply(r.task("echo A >src/a; mkdir .heddle-apply; echo other >.heddle-apply/1"))
	wantError(t, err, ".heddle-apply/1", "scratch")
	wantOutput(t, r.dir, "cat src/a", "a")
}

func TestExportNeedsAnEmptyFolder(t *testing.T) {
	r := submit(t, newDir(t, sample))
	wantError(t, Export(r.dir, r.base, nil, r.store), "not empty")
	dir := newDir(t, "") + "/new/folder"
	check(t, Export(dir, r.base, nil, r.store))
	wantTree(t, dir, readTree(t, r.dir))
}

func TestDiff(t *testing.T) {
	r := submit(t, newDir(t, sample))
	net := r.task(`mv docs/d docs/e; chmod +x src/b; printf '\033]0;title\007\n' >src/a`)
	t.Setenv("HOME", newDir(t, `printf '[diff]\nnoprefix=true\n[core]\nabbrev=bad\n' >.gitconfig`))
	for opts, parts := range map[tree.DiffOptions][]string{
		{}:            {"rename from docs/d\n", "new mode 100755\n", "--- a/src/a\n", "+\x1b]0;title\a\n"},
		{Stat: true}:  {"docs/{d => e}", "3 files changed"},
		{Color: true}: {"\x1b[31m-a\x1b[m\n", "\x1b[32m+\uFFFD]0;title\uFFFD\x1b[m\n"},
	} {
		var out strings.Builder
		check(t, tree.Diff(background, &out, net, r.store, opts))
		for _, part := range parts {
			if !strings.Contains(out.String(), part) {
				t.Errorf("%+v: no %q in\n%s", opts, part, out.String())
			}
		}
	}
}

func TestGitAppliesWhatItCannotReadFromItself(t *testing.T) {
	for before, task := range map[string]string{
		"ln -s target link":            "mv link moved; mkdir link; echo a >link/a",
		"mkdir 'dir '; touch 'dir /a'": "chmod +x 'dir /a'",
	} {
		r := submit(t, newDir(t, before))
		var patch strings.Builder
		check(t, tree.Diff(background, &patch, r.task(task), r.store, tree.DiffOptions{}))
		sh(t, r.dir, "git apply <<'END'\n"+patch.String()+"END")
		wantTree(t, r.dir, readTree(t, r.work))
	}
}

func TestAFolderThatCannotBeWrittenStopsApplyBeforeItBegins(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root may write every folder")
	}
	for _, script := range []string{"echo A >src/a", "rm src/a", "mkdir -p src/new/deep; touch src/new/deep/n"} {
		r := submit(t, newDir(t, sample))
		net := r.task("touch first; rm -r docs; " + script)
		const describe = "find . | sort; find . -type f | sort | xargs cksum"
		before := sh(t, r.dir, "chmod a-w src; "+describe)
		_, err := r.apply(net)
		if !errors.Is(err, os.ErrPermission) || !strings.Contains(err.Error(), "nothing was applied") {
			t.Errorf("%s: got %v", script, err)
		}
		wantOutput(t, r.dir, "chmod u+w src; "+describe, before)
	}
}
