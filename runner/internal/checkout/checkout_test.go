package checkout

import (
	"os"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/tree"
)

func TestMoveUndoesWhateverAnAttemptLeft(t *testing.T) {
	for name, script := range map[string]string{
		"edits":          "echo A >src/a; rm src/b; touch new x.o; chmod 600 docs/d; mkdir empty; mkfifo pipe",
		"locked folders": "mkdir -p x/y/z; touch x/y/z/f src/f; chmod 0 x/y/z src/a docs; chmod 555 x/y x src .",
		"swapped kinds":  `rm -r src docs/d; ln -s "$OUTSIDE" src; mkdir docs/d; touch docs/d/f`,
		"commits":        "echo A >src/a; git commit -qam mine; git tag t; git checkout -qb other",
		"no .git":        "rm -rf .git",
		"linked .git":    `rm -rf .git; ln -s "$OUTSIDE" .git`,
		"poisoned .git":  "echo junk >.git/index; git config core.fsmonitor 'touch ran'; mkdir .git/hooks; chmod 0 .git/refs",
		"no tree":        `cd ..; rm -rf tree; ln -s "$OUTSIDE" tree`,
		"no objects":     "rm -rf ../git",
		"torn state":     "echo junk >../checkout.state; touch ../git/index.lock; echo A >src/a",
		"torn head":      "echo junk >../head.state; echo A >src/a",
		"very deep":      "for i in $(seq 30); do d=$(printf %0200d 0); mkdir $d; cd -P $d 2>/dev/null || break; done",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, outside := submit(t, newDir(t, sample)), newDir(t, "echo mine >a")
			r.move()
			r.run("OUTSIDE='" + outside + "'; " + script)
			r.restart()
			r.move("**/cache")
			wantTree(t, r.slot.Dir(), readTree(t, r.dir))
			wantOutput(t, r.slot.Dir(), `git status --porcelain --ignored; git rev-list --all --count; git fsck --no-dangling 2>&1
				find . -type d -empty ! -path './.git/*' -o -name hooks -o -name d ! -perm 644`, "1")
			wantTree(t, outside, contents{"a": "fmine\n"})
		})
	}
}

func TestMoveTouchesOnlyWhatDiffers(t *testing.T) {
	r := submit(t, newDir(t, sample))
	r.task("echo changed >src/a; chmod 644 src/a")
	stamps := func() (all [2]tree.Stamp) {
		for i, path := range []string{"/src/a", "/src/b"} {
			all[i], _ = tree.Lstat(r.slot.Dir() + path)
		}
		return all
	}
	before := stamps()
	r.move()
	if stamps() != before {
		t.Error("a file that was already right was written again")
	}
	wantOutput(t, r.slot.Dir(), "git diff-index HEAD; echo more >>src/a; git diff | tail -2", " changed\n+more")
	r.move()
	wantOutput(t, r.slot.Dir(), "git diff-index HEAD", "")

	r.restart()
	t.Setenv("PATH", "")
	r.move()
	wantPaths(t, r.collect(everything).Inside.Paths())
}

func TestNoHardLinkOutlivesAnAttempt(t *testing.T) {
	r := submit(t, newDir(t, sample))
	r.task("ln src/a src/twin; ln .git/config ../config")
	wantPaths(t, r.task("echo more >>src/a; echo junk >../config; git status").Paths(), "src/a")
}

func TestMoveRecoversFromAFailedMove(t *testing.T) {
	r := submit(t, newDir(t, sample))
	r.task("echo new >src/a; echo new >c")
	r.startOver()
	r.move()
	lost := manifest.File{Kind: tree.Regular, Digest: digest.Of([]byte("lost")), Size: 4}
	broken := r.base.Clone()
	check(t, broken.Apply(manifest.Changeset{{Path: "src/a", Before: r.base.Get("src/a"), After: lost}}))
	wantError(t, r.slot.Move(background, r.packed.Snapshot, broken, r.store, MoveOptions{}), "src/a", lost.Digest.String())
	r.restart()
	r.move()
	wantTree(t, r.slot.Dir(), readTree(t, r.dir))
	wantOutput(t, r.slot.Dir(), "git status --porcelain", "")
}

func TestMoveTrustsNothingAfterAReboot(t *testing.T) {
	r := submit(t, newDir(t, sample))
	r.move()
	r.run("echo X >src/a; rm ../git/pack/*")
	st, err := tree.Lstat(r.slot.Dir() + "/src/a")
	check(t, err)
	head := tree.LoadRecords(r.slot.path(headFile))
	head["src/a"], r.slot.state.Boot = tree.Record{File: r.head.Get("src/a"), Stamp: st}, "an earlier boot"
	check(t, tree.SaveRecords(r.slot.path(headFile), head))
	r.move()
	wantOutput(t, r.slot.Dir(), "cat src/a; git show HEAD:src/a", "a\na")
}

func TestCachePathsSurviveAMove(t *testing.T) {
	r := submit(t, newDir(t, sample+"; mkdir deps; echo tracked >deps/t; touch deps/old"))
	keep := []string{"deps", "**/modules"}
	r.move(keep...)
	r.run("mkdir -p x/modules y/z; touch x/modules/m x/junk deps/d; echo edited >deps/t")
	check(t, r.head.Apply(manifest.Changeset{{Path: "deps/old", Before: r.head.Get("deps/old")}}))
	r.move(keep...)
	wantOutput(t, r.slot.Dir(), "find x deps | sort; cat deps/t; test ! -e y; git status --porcelain", "deps\ndeps/d\ndeps/t\nx\nx/modules\nx/modules/m\ntracked")
	r.move()
	wantOutput(t, r.slot.Dir(), "ls . deps | xargs", ".: deps docs src deps: t")
}

func TestTheRepositoryHoldsTheUsersBytes(t *testing.T) {
	r := submit(t, newDir(t, `echo '* text eol=lf filter=lfs ident' >.gitattributes; printf '$Id: x $\r\n' >a; ln -s a .gitmodules`))
	r.move()
	wantOutput(t, r.slot.Dir(), "touch a; git diff; git cat-file blob HEAD:a", "$Id: x $\r")
}

func TestIgnoredWorkIsNamedAndBuildOutputIsNot(t *testing.T) {
	r := submit(t, newDir(t, `mkdir -p web/src api; touch web/package.json web/src/a.ts api/a.py other
		printf '%s\n' lib build dist out node_modules __pycache__ '*.log' '*.local' shop mine bin 'coverage.*' >.gitignore`))
	r.move()
	r.run(`mkdir -p api/lib api/build api/__pycache__ web/lib web/dist web/node_modules/x web/mine dist build/lib out/x
		mkdir web/bin api/testdata; touch web/bin/deploy.sh api/testdata/nginx.log api/coverage.xml
		touch api/lib/util.py api/build/steps.py api/.env.local web/src/b.ts outside.local
		touch api/__pycache__/a.pyc api/run.log web/lib/a.js web/lib/b.d.ts web/lib/a.js.map web/dist/index.html
		touch web/node_modules/x/index.js web/mine/notes dist/x.js; printf 'ELF\0' >api/shop; chmod +x api/shop
		touch build/Dockerfile out/CMakeCache.txt out/x/Makefile; cp api/a.py build/lib; printf 'PK\0' >dist/shop.zip`)
	opts := CollectOptions{Writes: scope.Scope{"api", "web", "[bd]*", "ou?"}, Scratch: scope.Scope{"web/mine"}}
	opts.Authored = opts.Writes
	inside := []string{
		"api/.env.local", "api/build/steps.py", "api/lib/util.py", "api/testdata/nginx.log", "build/Dockerfile",
	}
	wantPaths(t, r.collect(opts).Dropped, append(inside, "web/bin/deploy.sh")...)
	opts.Authored = scope.Scope{"."}
	wantPaths(t, r.collect(opts).Dropped, append(inside, "outside.local", "web/bin/deploy.sh")...)
}

func TestWorkUnderAToolsNameIsNamed(t *testing.T) {
	r := submit(t, newDir(t, `mkdir api web .husky; touch api/a.py web/a.ts .husky/pre-commit
		printf '%s\n' target Debug bin _ '.env.*' '*.test' '*.log' '*.jar' >.gitignore`))
	r.move()
	r.run(`mkdir -p api/target api/data web/Debug web/_ gradle/wrapper target/debug api/bin/Debug .husky/_
		touch api/target/base.py api/data/nginx.log web/Debug/Panel.tsx web/_/util.ts .env.test gradle/wrapper/gradle-wrapper.jar
		touch target/debug/x target/debug/out.rs api/bin/Debug/api.config .husky/_/h; printf 'ELF\0' >api.test; chmod +x api.test`)
	wantPaths(t, r.collect(CollectOptions{Writes: scope.Scope{"."}, Authored: scope.Scope{"."}}).Dropped,
		".env.test", "api/data/nginx.log", "api/target/base.py", "gradle/wrapper/gradle-wrapper.jar",
		"web/Debug/Panel.tsx", "web/_/util.ts")
}

func TestCollect(t *testing.T) {
	src := scope.Scope{"src"}
	for _, tc := range []struct {
		name, script    string
		opts            CollectOptions
		inside, outside string
	}{
		{"committed or not", "echo A >src/a; git commit -qam x; rm src/b; touch docs/d", everything, "src/a src/b", ""},
		{"outside", "touch src/c src-old; rm docs/d", CollectOptions{Writes: src}, "src/c", "docs/d src-old"},
		{"only the mode", "chmod +x src/a; chmod 600 src/b", everything, "src/a", ""},
		{"ignored", "mkdir dist v; touch src/x.o dist/x v/x; echo '*' >v/.gitignore", CollectOptions{Writes: scope.Scope{".", "src", "src/**"}}, "", ""},
		{"ignored but named", "mkdir dist out; touch dist/x out/x x.o src/y.o", CollectOptions{Writes: scope.Scope{"dist", "out", "src", "x.o"}}, "dist/x out/x x.o", ""},
		{"ignored but in a pattern", "mkdir dist; touch dist/x src/y.o x.o", CollectOptions{Writes: scope.Scope{"dist/**", "src/*.o"}}, "dist/x src/y.o", ""},
		{"scratch and cache", "mkdir c; touch src/tmp c/x; rm docs/d", CollectOptions{Writes: src, Scratch: scope.Scope{"src/tmp", "docs"}, Cache: scope.Scope{"c"}}, "", ""},
		{"artifacts", "touch cover src/report", CollectOptions{Writes: src, Artifacts: scope.Scope{"cover", "src/report"}}, "src/report", ""},
		{"nested .git", "mkdir n; cd n; touch f; save", everything, "n/f", ""},
		{"FIFOs", "mkfifo pipe src/.gitignore; touch src/c; rm src/a; mkfifo src/a", everything, "src/a src/c", ""},
		{"symlink for a folder", "rm -r src; ln -s docs src", CollectOptions{Writes: scope.Scope{"src", "src/a"}}, "src src/a src/b", ""},
		{"locked", "mkdir x; echo f >x/f; chmod 0 x/f x", everything, "x/f", ""},
		{"poisoned config", "git config core.fsmonitor 'touch ran'; echo hidden >>.git/info/exclude; touch hidden", everything, "hidden", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			r := submit(t, newDir(t, sample))
			r.move()
			r.run(tc.script)
			r.restart()
			got := r.collect(tc.opts)
			wantPaths(t, got.Inside.Paths(), strings.Fields(tc.inside)...)
			wantPaths(t, got.Outside, strings.Fields(tc.outside)...)
			r.run("test ! -e ran")
		})
	}
}

func TestCollectStoresNothingFromOutsideTheScope(t *testing.T) {
	r := submit(t, newDir(t, sample))
	r.move()
	r.run("echo secret >docs/d")
	wantPaths(t, r.collect(CollectOptions{}).Outside, "docs/d")
	if r.store.Has(digest.Of([]byte("secret\n"))) {
		t.Error("the content was stored")
	}
}

func TestCollectSeesAnEditInTheSameTick(t *testing.T) {
	r := submit(t, newDir(t, sample))
	r.move()
	st, err := tree.Lstat(r.slot.Dir() + "/src/a")
	check(t, err)
	st.Ctime += 3600e9
	rs := tree.Records{"src/a": {File: r.head.Get("src/a"), Stamp: st}}
	if dropUnsettled(rs); rs["src/a"].VouchesFor(st) {
		t.Error("a stamp that could still repeat was kept")
	}
	check(t, os.WriteFile(r.slot.Dir()+"/src/a", []byte("A\n"), 0o644))
	wantPaths(t, r.collect(everything).Inside.Paths(), "src/a")
}

func TestCollectRefusesATreeThatIsGone(t *testing.T) {
	r := submit(t, newDir(t, sample))
	_, err := r.slot.Collect(background, r.store, r.store.NewBatch(), everything)
	wantError(t, err, "no record of the head")
	r.move()
	r.run("cd ..; rm -rf tree; ln -s / tree")
	_, err = r.slot.Collect(background, r.store, r.store.NewBatch(), everything)
	wantError(t, err, "removed or replaced")
}

func TestSetupIsLeftOutButACheckpointIsNot(t *testing.T) {
	for _, overlayFirst := range []bool{true, false} {
		r := submit(t, newDir(t, sample))
		checkpoint := r.task("rm -r docs; echo file >docs; echo A >src/a")
		r.startOver()
		r.move()
		if overlayFirst {
			check(t, r.slot.Overlay(background, checkpoint, r.store))
		}
		r.run("echo 1 >left; echo 1 >again; echo 1 >touched; rm src/b")
		check(t, r.slot.Mark(background))
		if !overlayFirst {
			check(t, r.slot.Overlay(background, checkpoint, r.store))
		}
		wantOutput(t, r.slot.Dir(), "echo 2 >again; touch touched; git diff --name-only src/a", "src/a")
		r.restart()
		wantPaths(t, r.collect(everything).Inside.Paths(), "again", "docs", "docs/d", "src/a")

		r.move()
		r.restart()
		r.run("echo 1 >left")
		wantPaths(t, r.collect(everything).Inside.Paths(), "left")
		wantError(t, r.slot.Overlay(background, manifest.Changeset{{Path: "src/a", After: checkpoint[0].After}}, r.store), "another version of src/a")
	}
}

func TestAHeadIsNotInMemoryWhileATaskWorks(t *testing.T) {
	r := submit(t, newDir(t, sample))
	wantAtRest := func() error {
		if r.slot.state.head != nil || r.slot.room != 0 {
			t.Error("the checkout still holds its head")
		}
		return nil
	}
	r.move()
	check(t, wantAtRest())
	_, _, err := r.slot.RunSetup(background, View{Blobs: r.store}, wantAtRest)
	check(t, err)
	r.collect(everything)
	check(t, wantAtRest())
}

func TestACopyOfSetupMustBeWhatSetupMade(t *testing.T) {
	r, dir := submit(t, newDir(t, sample)), newDir(t, "")
	r.move()
	view := View{Blobs: r.store}
	made, _, err := r.slot.RunSetup(background, view, func() error {
		r.run("mkdir modules ../setup-home; echo good >modules/one")
		return nil
	})
	check(t, err)
	made.Inputs = "some"
	check(t, r.slot.SetMade(made))
	check(t, r.slot.SaveSetup(background, dir))
	saved, _ := ReadSetupCopy(dir)
	check(t, r.slot.CopySetup(background, view, saved, dir))

	sh(t, dir, "echo evil >tree/modules/one")
	wantError(t, r.slot.CopySetup(background, view, saved, dir), "not those that setup made")
	if r.slot.Made().Inputs != "" {
		t.Error("the next attempt would skip setup")
	}
}
