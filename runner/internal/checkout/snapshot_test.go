package checkout

import (
	"testing"

	"github.com/heddle-run/heddle/internal/files/tree"
)

func TestATaskSeesAnUncommittedEditInASubmodule(t *testing.T) {
	r := submit(t, newDir(t, withSubmodule+"; echo new >lib/a")+"/app")
	r.move()
	wantOutput(t, r.slot.Dir(), "cat lib/a; ls -A lib; git status --porcelain", "new\na")
}

// What a runner ignores must be what the user's own git ignores.
func TestIgnoreRulesFromOutsideTheTreeTravel(t *testing.T) {
	home := newDir(t, `mkdir -p .config/git; printf '*.swp\r\n*.log\n' >.config/git/ignore`)
	t.Setenv("HOME", home)
	top := newDir(t, `mkdir -p x/y; touch x/y/a; save; echo /x/y/local >>.git/info/exclude
		printf '%s\n' '# c' '/top' 'x/*/gen/' '**/deep/z' '!keep.log' 'x/**/any' '/[!x]/y/no' 'build/ ' >.gitignore
		printf '%s\n' '/y/mid' 'y/out/*' '!y/out/in' >x/.gitignore`)
	const create = `mkdir gen deep out build d d/gen d/deep
		touch a.swp a.log keep.log local top gen/a d/gen/a deep/z d/deep/z any d/any no mid d/mid out/in out/a build/a`
	r := submit(t, top+"/x/y")
	got := r.task(create).Paths()
	sh(t, r.dir, create)
	want := tree.SplitNUL(sh(t, r.dir, "git ls-files -z --others --exclude-standard"))
	wantPaths(t, got, want...)
	wantPaths(t, got, "d/gen/a", "d/mid", "keep.log", "no", "out/in", "top")
}
