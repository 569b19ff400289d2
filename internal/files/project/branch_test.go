package project

import "testing"

func TestBranchBuildsOnTheSubmittedCommit(t *testing.T) {
	r := submit(t, newDir(t, sample+"; save; echo staged >src/b; git add src/b; touch untracked; rm docs/d"))
	one, two := r.task("echo A >src/a"), r.task("chmod +x src/a")
	sh(t, r.dir, "echo later >src/a; git commit -qm later src/a; git config core.fileMode false; git config user.useConfigOnly true")
	files, index := readTree(t, r.dir), sh(t, r.dir, "cksum .git/index")

	tip, err := r.branch("result", one, nil, two)
	check(t, err)
	wantTree(t, r.dir, files)
	wantOutput(t, r.dir, "cksum .git/index", index)
	wantOutput(t, r.dir, "git log --format='%s by %an' result", "task 3 by Heddle\ntask 1 by Heddle\nUncommitted edits at submission by Heddle\nsaved by T")
	wantOutput(t, r.dir, "git show --format= --name-status result~2 | xargs; git ls-tree result src/a | cut -c-6", "D docs/d M src/b A untracked\n100755")

	sh(t, r.dir, "git config user.name Other; git config user.email o@example.com")
	if again, err := r.branch("result", one, two); err != nil || again != tip {
		t.Errorf("a repeat gave %s, %v; want %s", again, err, tip)
	}
	_, err = r.branch("result", one)
	wantError(t, err, "already exists")
	for _, name := range []string{"-f", "a..b", "HEAD", ""} {
		_, err = r.branch(name, one)
		wantError(t, err, "does not allow")
	}
}

func TestBranchInRepositoriesAsTheyAre(t *testing.T) {
	const pointers = `git init -q; git config filter.big.clean 'sed s/bytes/pointer/'; git config filter.big.required true
		echo '*.bin filter=big' >.gitattributes; echo old bytes >a.bin; save`
	for _, tc := range []struct{ name, script, subfolder, task, query, want string }{
		{"only touched", "echo a >a; save; touch -t 200101010000 a", "", "touch b", "git log --format=%s result", "task 1\nsaved"},
		{"no commits", "git init -q; touch a", "", "touch b", "git rev-list --count result; git ls-tree --name-only result", "2\na\nb"},
		{"subfolder", "mkdir s; touch top s/a; save; rm top; touch s/c", "/s", "touch b", "git ls-tree -r --name-only result | xargs", "s/a s/b s/c top"},
		{"sparse", "mkdir in out; touch in/a out/a; save; git sparse-checkout set in", "", "touch in/b", "git ls-tree -r --name-only result | xargs", "in/a in/b out/a"},
		{"autocrlf", `git init -q; git config core.autocrlf true; printf 'a\r\n' >a; save`, "", `printf 'b\r\n' >>a`, "git cat-file blob result:a", "a\nb"},
		{"large file pointers", pointers, "", "grep -q bytes a.bin; echo new bytes >>a.bin", "git cat-file blob result:a.bin", "old pointer\nnew pointer"},
		{"ignored attributes", pointers + "; git rm -q --cached .gitattributes; echo .gitattributes >.gitignore; save", "", "mkdir d; echo bytes >d/b.bin", "git cat-file blob result:d/b.bin", "pointer"},
		{"uncommitted attributes above", pointers + "; mkdir s; echo '*.big filter=big' >>.gitattributes", "/s", "echo bytes >b.big", "git cat-file blob result:s/b.big; git diff --name-only main result", "pointer\ns/b.big"},
		{"hidden attributes", pointers + "; git update-index --skip-worktree .gitattributes; echo '*.big filter=big' >>.gitattributes", "", "echo bytes >b.big", "git cat-file blob result:b.big", "pointer"},
		{"attributes that the run removes", pointers, "", "rm .gitattributes; echo bytes >b.bin", "git cat-file blob result:b.bin", "bytes"},
		{"submodule", withSubmodule + "; echo new >lib/a", "/app", "touch b", "git -C app diff --name-only main result", "b"},
		{"linked worktree", "mkdir m; cd m; save; git worktree add -q ../w", "/w", "touch b", "git -C m diff --name-only main result", "b"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			dir := newDir(t, tc.script)
			r := submit(t, dir+tc.subfolder)
			_, err := r.branch("result", r.task(tc.task))
			check(t, err)
			wantOutput(t, dir, tc.query, tc.want)
		})
	}
}

func TestBranchFollowsTheAttributesOfTheSnapshot(t *testing.T) {
	r := submit(t, newDir(t, "git init -q; git config filter.strip.clean 'sed s/secret/-/'; echo 'notes filter=strip' >.gitattributes; save"))
	sh(t, r.dir, ": >.gitattributes")
	_, err := r.branch("result", r.task("echo a secret >notes"))
	check(t, err)
	wantOutput(t, r.dir, "git cat-file blob result:notes", "a -")
}

func TestBranchRefusesWithTheCause(t *testing.T) {
	r := submit(t, newDir(t, withSubmodule)+"/app")
	change := r.task("echo new >lib/a")
	_, err := r.branch("result", change)
	wantError(t, err, "lib/a in the submodule lib")
	r.dir = newDir(t, "git init -q")
	_, err = r.branch("result", change)
	wantError(t, err, "does not have")

	r = submit(t, newDir(t, "touch a"))
	_, err = r.branch("result")
	wantError(t, err, "not part of a git repository")
	sh(t, r.dir, "git init -q")
	_, err = r.branch("main")
	wantError(t, err, "checked out and has no commit")

	r = submit(t, newDir(t, "mkdir m; cd m; touch a; save; git worktree add -q --detach ../w; git -C ../w checkout -q --orphan pages")+"/m")
	_, err = r.branch("pages")
	wantError(t, err, "checked out and has no commit")
}
