package checkout

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/files/project"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// branched has tags of both kinds on main, a feature branch that is checked out, and
// much that must stay at home.
const branched = `echo one >a; echo kept >b; save; git tag -a -m first v1; echo two >>a; save; git tag light
	git checkout -qb private; echo private-content >p; save; git tag -a -m private private-tag
	git checkout -qb feature main; echo three >>a; save
	echo stashed-content >b; git stash -q; git remote add origin https://me:hunter2@example.invalid/x`

// questions are what a checkout of a clean tree must answer as the user's own repository does.
const questions = `git rev-parse HEAD; git rev-parse --abbrev-ref HEAD; git log --format='%H %P'; git blame a
	git describe --always; git describe --tags --always; git status --porcelain; git diff; git diff --stat ${base:-main}`

// allContent prints every object that the repository can reach in any way.
const allContent = "git cat-file --batch-all-objects --batch | tr -d '\\0'"

func wantAsAtHome(r *trip, script string) {
	r.t.Helper()
	wantOutput(r.t, r.slot.Dir(), script, strings.TrimSuffix(sh(r.t, r.dir, script), "\n"))
}

func wantWithout(r *trip, script string, words ...string) {
	r.t.Helper()
	out := r.run(script)
	for _, word := range words {
		if strings.Contains(out, word) {
			r.t.Fatalf("%s shows %s", script, word)
		}
	}
}

func remembering(t *testing.T, history project.HistoryOptions) project.PackOptions {
	return project.PackOptions{CacheDir: newDir(t, ""), History: &history}
}

func TestGitAnswersAsAtHome(t *testing.T) {
	const clone = "mkdir server; (cd server; " + branched + "; git config uploadpack.allowFilter true; git checkout -q main); "
	for name, tc := range map[string]struct{ script, base string }{
		"a branch":      {script: "mkdir w; cd w; " + branched},
		"detached":      {script: "mkdir w; cd w; " + branched + "; git checkout -q v1"},
		"SHA-256":       {script: "mkdir w; cd w; git init -q --object-format=sha256; " + branched},
		"master":        {script: "mkdir w; cd w; " + branched + "; git branch -m main master", base: "master"},
		"linked":        {script: clone + "git -C server worktree add -q ../w feature"},
		"only upstream": {script: clone + "git clone -q server w; cd w; git checkout -q feature; git branch -qD main", base: "origin/main"},
		"declared": {base: "develop", script: clone + `git -C server checkout -qb develop v1; git clone -q server w
			git -C w checkout -q feature`},
		"shallow":     {script: clone + `git clone -q --depth 1 --no-single-branch "file://$PWD/server" w; git -C w checkout -q feature`},
		"autocrlf":    {script: clone + "git clone -q -c core.autocrlf=true server w; git -C w checkout -q feature"},
		"no modes":    {script: "mkdir w; cd w; " + branched + "; git config core.fileMode false; chmod +x a b"},
		"submodule":   {script: "mkdir lib w; (cd lib; touch f; save); cd w; " + branched + "; git submodule add -q \"$PWD/../lib\" lib; save"},
		"short names": {script: "mkdir w; cd w; " + branched + "; git config core.abbrev 12"},
		"no symlinks": {script: "mkdir w; cd w; " + branched + `; ln -s a link; save
			git config core.symlinks false; rm link; git checkout -q link`},
		"local attributes": {script: "mkdir w; cd w; " + branched + `; mkdir -p .git/info
			printf 'a eol=crlf' >.git/info/attributes; rm a; git checkout -q a`},
		"global attributes": {script: "echo 'a eol=crlf' >rules; mkdir w; cd w; " + branched + `
			git config core.attributesFile "$PWD/../rules"; rm a; git checkout -q a`},
		"hidden edits": {script: "mkdir w; cd w; " + branched + `; touch c; save; git update-index --skip-worktree b c
			echo mine >b; rm c`},
		"attributes": {script: "mkdir w; cd w; " + branched + `; printf 'a eol=crlf\nid ident\n' >.gitattributes
			echo '$Id$' >id; save; rm a id; git checkout -q a id`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := submit(t, newDir(t, tc.script)+"/w")
			r.move()
			wantAsAtHome(r, "base="+tc.base+"; "+questions)
			wantWithout(r, allContent+"; git for-each-ref; git remote -v; cat .git/config", "private", "stash", "hunter2")
			r.run("git fsck --no-dangling; touch a b; git diff --exit-code")

			// An edit is one line, whatever the line ends, and once it has landed only the base shows it.
			const edit = `line=$(tail -n 1 a); echo "new$line" >>a`
			wantOutput(t, r.slot.Dir(), edit+"; git diff --numstat; git status --porcelain", "1\t0\ta\n M a")
			r.land(r.collect(everything).Inside)
			r.move()
			sh(t, r.dir, edit)
			wantOutput(t, r.slot.Dir(), "touch a; git status --porcelain; git rev-parse HEAD^", r.packed.Snapshot.GetBaseCommit())
			wantAsAtHome(r, "base="+tc.base+"; git diff --numstat ${base:-main}")
		})
	}
}

func TestTheDefaultBranchStaysWhereTheUserHasIt(t *testing.T) {
	r := submit(t, newDir(t, "echo one >a; save; echo uncommitted >>a; touch untracked"))
	r.task("touch landed")
	r.move()
	wantAsAtHome(r, "git rev-parse main")
	wantOutput(t, r.slot.Dir(), "git status --porcelain; git diff --name-only main", "a\nlanded\nuntracked")
}

func TestWithoutHistoryNoBranchPosesAsTheUsers(t *testing.T) {
	full := project.PackOptions{History: new(project.HistoryOptions)}
	for name, r := range map[string]*trip{
		"none":       submitWith(t, newDir(t, branched), project.PackOptions{}),
		"no commits": submitWith(t, newDir(t, "git init -q; touch a"), full),
		"subfolder":  submitWith(t, newDir(t, branched+"; mkdir sub; touch sub/a; save")+"/sub", full),
		"sparse":     submitWith(t, newDir(t, branched+"; mkdir in; touch in/a; save; git sparse-checkout set in"), full),
	} {
		r.move()
		if got := r.run("git for-each-ref; git status --porcelain; git rev-list --count --all HEAD"); strings.TrimSpace(got) != "1" {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestLFSFilesAreUnchangedWithoutLFS(t *testing.T) {
	if _, err := exec.LookPath("git-lfs"); err != nil {
		t.Skip("git-lfs is not installed")
	}
	r := submit(t, newDir(t, `git init -q; git lfs install --local --skip-repo; git lfs track '*.bin'
		echo content >'a [1].bin'; echo other >b.bin; touch a; save; touch -t 200001010000 b.bin`))
	r.move()
	wantOutput(t, r.slot.Dir(), `git rev-parse HEAD; touch *.bin; git status --porcelain; echo edit >'a [1].bin'
		git diff --name-only main; git stash -q; cat 'a [1].bin'`, r.packed.Snapshot.GetBaseCommit()+"\na [1].bin\ncontent")
	wantPaths(t, r.collect(everything).Inside.Paths())
}

func TestAPartialCloneFetchesNothing(t *testing.T) {
	for _, filter := range []string{"blob:none", "tree:0"} {
		dir := newDir(t, "mkdir server; (cd server; "+branched+`; git config uploadpack.allowFilter true; git checkout -q main)
			git clone -q --filter=`+filter+` "file://$PWD/server" w`) + "/w"
		const objects = "find .git/objects -type f | sort"
		before, options := sh(t, dir, objects), remembering(t, project.HistoryOptions{})
		r := submitWith(t, dir, options)
		r.move()
		if after := sh(t, dir, objects); after != before {
			t.Fatalf("%s: the clone had\n%s\nand has\n%s", filter, before, after)
		}
		wantAsAtHome(r, "git log --format=%H; git describe; git status --porcelain")
		wantError(t, errors.New(r.packed.Snapshot.GetHistoryShortfall().GetConcern()), "has not fetched")

		// What the user fetches later travels too.
		sh(t, dir, "git checkout -q v1")
		r.resubmit(options)
		r.move()
		wantAsAtHome(r, "git show HEAD:a; git status --porcelain")
	}
}

// noisy has 40 commits, each of which replaces 8 KiB that cannot be compressed.
const noisy = `git init -q; noise() { head -c 8192 /dev/urandom >$1; git add $1; git commit -qm noise; }
	for i in $(seq 40); do noise a; done; `

func TestHistoryTravelsOnce(t *testing.T) {
	const little = 4 * 8192
	options := remembering(t, project.HistoryOptions{})
	r := submitWith(t, newDir(t, noisy), options)
	if sent := r.resubmit(options); sent != 0 {
		t.Errorf("an unchanged repository sent %d bytes", sent)
	}
	for _, step := range []string{
		"git checkout -qb private; echo private-content >p; git add p; git commit -qm p; git tag -a -m t private-tag",
		"git checkout -qb feature main; echo 1 >f; git add f; git commit -qm amended-away",
		"git commit -q --amend -m better; git tag -a -m t v1",
	} {
		sh(t, r.dir, step)
		if sent := r.resubmit(options); sent > little {
			t.Errorf("%s: sent %d bytes", step, sent)
		}
		r.move()
	}
	wantWithout(r, allContent, "private", "amended-away")

	for i := range 20 {
		sh(t, r.dir, fmt.Sprintf("echo %d >f; git commit -qam f", i))
		sent := r.resubmit(options)
		if packs := len(r.packed.Snapshot.GetHistory().GetPacksSha256()); sent > little || packs > 14 {
			t.Fatalf("commit %d sent %d bytes, and has %d packs", i, sent, packs)
		}
	}
	r.move()
	wantAsAtHome(r, "git log --format=%H; git describe; git fsck --no-dangling")
}

func TestHistoryThatTheReceiverHasLostTravelsAgain(t *testing.T) {
	options := remembering(t, project.HistoryOptions{})
	dir := submitWith(t, newDir(t, branched), options).dir
	packed, err := project.Pack(background, dir, options)
	check(t, err)
	if _, err := packed.Open(packed.Refs[0].Digest); !errors.Is(err, tree.ErrChanged) {
		t.Fatalf("got %v", err)
	}
	r := submitWith(t, dir, options)
	r.move()
	wantAsAtHome(r, questions)
}

func TestAShallowHistory(t *testing.T) {
	const count = "git fsck --no-dangling; git rev-list --count HEAD; git tag"
	options := remembering(t, project.HistoryOptions{Depth: 3})
	r := submitWith(t, newDir(t, noisy+"noise b; noise c; noise d; git tag old HEAD~3; git tag -a -m t new HEAD~1"), options)
	r.move()
	wantOutput(t, r.slot.Dir(), count, "3\nnew")
	if shortfall := r.packed.Snapshot.GetHistoryShortfall(); shortfall != nil {
		t.Errorf("a depth that was asked for has the reservation %v", shortfall)
	}
	sh(t, r.dir, "git commit -q --allow-empty -m more")
	if sent := r.resubmit(options); sent > 8192 {
		t.Errorf("one more commit sent %d bytes", sent)
	}
	r.move()
	wantOutput(t, r.slot.Dir(), count, "3\nnew")

	// An older commit needs what the packs so far end before.
	sh(t, r.dir, "git checkout -q HEAD~3")
	r.resubmit(options)
	r.move()
	wantOutput(t, r.slot.Dir(), count, "3\nnew\nold")
}

func TestPastItsSizeAHistoryIsShallow(t *testing.T) {
	dir := newDir(t, noisy)
	for _, tc := range []struct {
		limit            int64
		commits, concern string
	}{
		{20 * 8192, "10", "shallow git history, 10 commits deep"},
		{4096, "1", "no git history"},
	} {
		r := submitWith(t, dir, remembering(t, project.HistoryOptions{MaxBytes: tc.limit}))
		r.move()
		wantOutput(t, r.slot.Dir(), "git fsck --no-dangling; git rev-list --count HEAD", tc.commits)
		wantError(t, errors.New(r.packed.Snapshot.GetHistoryShortfall().GetConcern()), tc.concern)
	}
}

func TestNothingOfAnAttemptReachesTheHistory(t *testing.T) {
	r := submit(t, newDir(t, branched))
	copyOf := func() string { return sh(t, r.origin.HistoryDir(), "find . -type f -exec cksum {} + | sort") }
	before := copyOf()
	r.move()
	r.run(`echo task-content >a; git commit -qam task; git branch -f main; git tag -d v1; git tag task-tag; git replace HEAD HEAD~2
		git config user.name Task; mkdir .git/hooks; touch .git/hooks/pre-commit; git repack -qad; git gc -q --prune=now`)
	r.move()
	wantAsAtHome(r, questions)
	wantWithout(r, allContent+"; git for-each-ref; git config user.name; ls .git", "task", "Task", "hooks")
	if after := copyOf(); after != before || !r.origin.Intact() {
		t.Errorf("the runner's copy was\n%s\nand is\n%s", before, after)
	}
}

func TestAWorktreeBesideTheCheckoutIsGoneForTheNextAttempt(t *testing.T) {
	r := submit(t, newDir(t, branched))
	for range 2 {
		r.move()
		wantOutput(t, r.slot.Dir(), "git worktree add -q -b old ../old v1 && cat ../old/a", "one")
	}
}

func TestACheckoutSeesNoOtherRepository(t *testing.T) {
	options := project.PackOptions{History: new(project.HistoryOptions)}
	r := submit(t, newDir(t, "echo first-content >a; save; echo first-edit >b"))
	r.move()
	r.dir = newDir(t, "git init -q --object-format=sha256; echo second >a; save")
	r.resubmit(options)
	r.move()
	wantWithout(r, allContent+"; git fsck", "first")
	r.dir = newDir(t, "echo second >a; save")
	r.resubmit(options)
	r.move()
	wantWithout(r, allContent+"; git fsck; git diff --exit-code main", "first")
}

func TestADamagedHistoryIsNoticedAndMended(t *testing.T) {
	r := submit(t, newDir(t, branched))
	sh(t, r.origin.HistoryDir(), `for f in pack/*.idx; do chmod +w "$f"; echo >"$f"; done; touch pack/stray.pack`)
	if r.origin.Intact() {
		t.Fatal("the damage went unnoticed")
	}
	r.resubmit(project.PackOptions{History: new(project.HistoryOptions)})
	r.move()
	wantAsAtHome(r, questions)
}
