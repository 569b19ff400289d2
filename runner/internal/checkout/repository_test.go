package checkout

import (
	"fmt"
	"os"
	"testing"
)

// wantSoundRepository has git check every byte that a move has written for it:
// the packs, the stamps in the index, and the trees against those it would make.
func wantSoundRepository(r *trip) {
	r.t.Helper()
	wantOutput(r.t, r.slot.Dir(), `git verify-pack ../git/pack/*.idx; git fsck --no-dangling; git diff-index HEAD; git status --porcelain
		cached=$(git write-tree); test $cached = $(git rev-parse 'HEAD^{tree}')
		rm .git/index; git add -Af; test $cached = $(git write-tree)`, "")
}

func TestGitAcceptsTheRepositoryOfEachHead(t *testing.T) {
	r := submit(t, newDir(t, ""))
	for _, script := range []string{
		"true",
		"mkdir -p a/deep b/deep a.b; for f in a/deep/f b/deep/f a.b/f a- a0; do echo same >$f; done; touch empty; ln -s a link",
		"seq 100000 >a/deep/large; chmod +x b/deep/f",
		"rm -r a; echo file >a; rm a0; mkdir a0; touch a0/f",
		"for i in $(seq 70); do mkdir wide$i; echo $i >wide$i/f; done",
		"rm -r *",
	} {
		r.task(script)
		r.restart()
		r.move()
		wantSoundRepository(r)
	}
}

func TestDamagedPacksAreReplaced(t *testing.T) {
	for name, script := range map[string]string{
		"lost":             "rm pack-0.idx",
		"cut short":        "chmod +w pack-0.pack; echo >pack-0.pack",
		"left by a crash":  "touch pack-1.pack",
		"in another place": "mv pack-0.pack pack-1.pack",
		"locked":           "chmod 555 .",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := submit(t, newDir(t, sample))
			r.task("echo A >src/a; cd ../git/pack; " + script)
			r.move()
			wantSoundRepository(r)
		})
	}
}

func TestPacksDoNotPileUp(t *testing.T) {
	r := submit(t, newDir(t, sample))
	for i := range maxPacks + 2 {
		r.move()
		check(t, os.WriteFile(r.slot.Dir()+"/src/a", fmt.Append(nil, i%2), 0o644))
		r.land(r.collect(everything).Inside)
	}
	r.move()
	wantOutput(t, r.slot.Dir(), "cd ../git/pack; echo *.pack", "pack-0.pack pack-1.pack pack-2.pack")
	wantSoundRepository(r)
}

func TestOldVersionsOfALargeFileDoNotPileUp(t *testing.T) {
	const size = sparePackBytes / 2
	r := submit(t, newDir(t, ""))
	for i := range 7 {
		r.task(fmt.Sprintf("head -c %d /dev/zero >large", size+i))
		if held := r.slot.state.Packs.Bytes; held > 5*size+size/2 {
			t.Fatalf("the packs hold %d bytes after %d versions", held, i)
		}
	}
	r.move()
	wantSoundRepository(r)
}

func TestAnAgentCanUseTheRepositoryLikeAnyOther(t *testing.T) {
	r := submit(t, newDir(t, sample+"; touch empty; ln -s src link"))
	r.task("echo A >src/a")
	r.move()
	wantOutput(t, r.slot.Dir(), `echo stashed >src/a; git stash -q; cat src/a; git stash pop -q
		git mv empty moved; git commit -qam edit; git revert --no-edit HEAD >/dev/null
		git clone -q . ../clone; git -C ../clone fsck --no-dangling; git worktree add -q ../linked; cat ../clone/link/a ../linked/link/a
		git gc -q --prune=now; git fsck --no-dangling; git status --porcelain`, "A\nA\nA")
	wantPaths(t, r.collect(everything).Inside.Paths())
	r.move()
	wantSoundRepository(r)
}

func TestNothingOfAnAttemptStaysInTheRepository(t *testing.T) {
	const listing = "find .git -type f ! -name index -exec cksum {} + | sort; find .git | sort; find .git -type f ! -perm 644"
	r := submit(t, newDir(t, sample))
	r.move()
	want := r.run(listing)
	r.run(`git stash -q; git tag t; sed s/false/FALSE/ .git/config >c; cat c >.git/config; chmod +x .git/HEAD
		mkdir .git/.git .git/hooks; touch .git/hooks/pre-commit; rm -r .git/info; ln -s ../src .git/info`)
	r.move()
	wantOutput(t, r.slot.Dir(), listing, want)
	wantTree(t, r.slot.Dir(), readTree(t, r.dir))
}

func TestGitSeesAnEditRightAfterAMove(t *testing.T) {
	r := submit(t, newDir(t, sample))
	r.move()
	r.run("touch -t 203701010000 .git/index")
	r.move()
	wantOutput(t, r.slot.Dir(), "echo A >src/a; git diff --name-only; touch now; find .git/index -newer now", "src/a")
}

func TestAnAttemptCannotBribeTheJudge(t *testing.T) {
	r := submit(t, newDir(t, sample))
	r.task("touch first")
	changes := r.task(`touch hidden; echo hidden >../git-judge/info/exclude; printf '[core]\nfsmonitor = touch ran\n' >../git-judge/config`)
	wantPaths(t, changes.Paths(), "hidden")
	r.run("test ! -e ran; ! grep fsmonitor ../git-judge/config")
}
