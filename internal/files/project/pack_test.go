package project

import (
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/tree"
)

func TestPackTakesRepositoriesAsTheyAre(t *testing.T) {
	for _, tc := range []struct {
		name, script, subfolder string
		want                    []string
	}{
		{name: "no repository", script: "echo '*.o' >.gitignore; touch a a.o; mkfifo pipe; mkdir -p .heddle d/.heddle; touch .heddle/x d/.heddle/x", want: []string{".gitignore", "a"}},
		{name: "empty"},
		{name: "left by a killed apply", script: "save; mkdir .heddle-apply d; touch a .heddle-apply/0 d/.heddle-apply", want: []string{"a"}},
		{name: "no commits", script: "git init -q; touch a b; git add a", want: []string{"a", "b"}},
		{name: "tracked though ignored", script: "touch a.o gone; save; echo '*.o' >.git/info/exclude; touch b.o; rm gone", want: []string{"a.o"}},
		{name: "subfolder", script: "mkdir s; echo '*.o' >.gitignore; touch top s/a; save; touch s/b s/c.o", subfolder: "/s", want: []string{"a", "b"}},
		{name: "ignored subfolder", script: "echo '*' >.gitignore; save; mkdir s; touch s/a", subfolder: "/s", want: []string{"a"}},
		{name: "nested repository", script: "save; mkdir n; cd n; touch a; save; echo b >.git/info/exclude; touch b c", want: []string{"n/a", "n/c"}},
		{name: "nested in no repository", script: "mkdir n; cd n; git init -q; touch a", want: []string{"n/a"}},
		{name: "folder now a symlink", script: "mkdir d e; touch d/a e/a; save; rm -r d; ln -s e d", want: []string{"d", "e/a"}},
		{name: "file now a folder", script: "touch a; save; rm a; mkdir a; touch a/b", want: []string{"a/b"}},
		{name: "linked worktree", script: "mkdir m; cd m; touch a; save; git worktree add -q ../w; touch ../w/b", subfolder: "/w", want: []string{"a", "b"}},
		{name: "sparse checkout", script: "mkdir in out; touch in/a out/a; save; git sparse-checkout set in", want: []string{"in/a"}},
		{name: "merge in progress", want: []string{"a"},
			script: "echo 0 >a; save; git checkout -qb side; echo 1 >a; save; git checkout -q main; echo 2 >a; save; git merge side || true"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			dir := newDir(t, tc.script)
			before := readTree(t, dir)
			wantPaths(t, submit(t, dir+tc.subfolder).paths(), tc.want...)
			wantTree(t, dir, before)
		})
	}
}

// A Pack that never writes to a .git cannot harm one by being killed.
func TestPackWritesToNoRepository(t *testing.T) {
	dir := newDir(t, "echo 1 >a; save; touch a; echo 2 >b; mkdir n; cd n; touch c; save; touch c d")
	outer, nested := readTree(t, dir+"/.git"), readTree(t, dir+"/n/.git")
	other := newDir(t, "touch other; save")
	t.Setenv("GIT_DIR", other+"/.git")
	t.Setenv("GIT_WORK_TREE", other)
	t.Setenv("GIT_INDEX_FILE", other+"/.git/index")
	wantPaths(t, submit(t, dir).paths(), "a", "b", "n/c", "n/d")
	wantTree(t, dir+"/.git", outer)
	wantTree(t, dir+"/n/.git", nested)
}

func TestPackLeavesOutExcludedFolders(t *testing.T) {
	dir := newDir(t, "mkdir home home2; touch home/key home2/a")
	packed, err := Pack(background, dir, PackOptions{Exclude: []string{dir + "/home", dir + "/missing", "/"}})
	check(t, err)
	wantPaths(t, packed.versions.Paths(), "home2/a")
}

func TestPackedNamesAFileThatChanged(t *testing.T) {
	for _, script := range []string{"echo two >a", ": >a", "rm a", "rm a; mkfifo a", "rm a; ln -s b a"} {
		dir := newDir(t, "echo one >a; echo other >b")
		packed, err := Pack(background, dir, PackOptions{})
		check(t, err)
		sh(t, dir, script)
		_, err = blob.Read(packed, digest.Of([]byte("one\n")), 100)
		if !errors.Is(err, tree.ErrChanged) {
			t.Errorf("after %s: got %v", script, err)
		}
		wantError(t, err, "a changed")
	}
}

func TestPackCacheNeverHidesAnEdit(t *testing.T) {
	dir, cache := newDir(t, ""), newDir(t, "")
	for i := range byte(6) {
		check(t, os.WriteFile(dir+"/a", []byte{i}, 0o644))
		check(t, os.Chtimes(dir+"/a", time.Unix(1, 0), time.Unix(1, 0)))
		if i%2 == 1 {
			settle(t, dir+"/a")
		}
		packed, err := Pack(background, dir, PackOptions{CacheDir: cache})
		check(t, err)
		if packed.versions[0].After.Digest != digest.Of([]byte{i}) {
			t.Fatalf("edit %d was missed", i)
		}
		if i == 3 {
			sh(t, cache, `for f in *; do echo damage >>"$f"; done`)
		}
	}
}

func TestTheCacheFollowsTheWorkspace(t *testing.T) {
	dir, cache := newDir(t, "echo 1 >a; echo 1 >b"), newDir(t, "")
	for _, script := range []string{"true", "echo 2 >a", "rm b", "echo 1 >c"} {
		sh(t, dir, script+"; touch .")
		settle(t, dir)
		packed, err := Pack(background, dir, PackOptions{CacheDir: cache})
		check(t, err)
		known := loadStatCache(cache, dir).known
		wantPaths(t, slices.Sorted(maps.Keys(known)), packed.versions.Paths()...)
		if known["a"].File != packed.versions[0].After {
			t.Fatalf("after %q, the cache has another version of a", script)
		}
	}
}

// settle waits until a file's stamp can be trusted.
func settle(t tester, path string) {
	st, err := tree.Lstat(path)
	check(t, err)
	for !st.SettledAt(time.Now()) {
		time.Sleep(5 * time.Millisecond)
	}
}

func TestOnlyASettledStampIsRemembered(t *testing.T) {
	dir := newDir(t, "echo one >a")
	st, err := tree.Lstat(dir + "/a")
	check(t, err)
	for after, want := range map[time.Duration]bool{time.Millisecond: false, time.Minute: true} {
		cache := newDir(t, "")
		_, err := hashFiles(background, dir, []listed{{path: "a", stamp: st}}, loadStatCache(cache, dir), time.Unix(0, st.Ctime).Add(after))
		check(t, err)
		if got := tree.LoadState[tree.Records](cache + "/" + digest.Of([]byte(dir)).String())["a"].VouchesFor(st); got != want {
			t.Errorf("hashed %v after the write: remembered is %v", after, got)
		}
	}
}

func TestPackRefusesWhatIsOverALimit(t *testing.T) {
	dir := newDir(t, "touch a b c d e")
	check(t, os.Truncate(dir+"/a", blob.MaxBytes+1))
	_, err := Pack(background, dir, PackOptions{})
	wantError(t, err, "a has 4.0 GiB", ".gitignore")
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		check(t, os.Truncate(dir+"/"+name, blob.MaxBytes))
	}
	_, err = Pack(background, dir, PackOptions{})
	wantError(t, err, "limit of 16 GiB")
}

func TestRootAndReadlink(t *testing.T) {
	dir := newDir(t, "mkdir -p repo/d plain/.git; ln -s repo/d link; cd repo; git init -q")
	if root, ok := Root(dir + "/link"); !ok || root != dir+"/repo" {
		t.Errorf("got %q, %v", root, ok)
	}
	if root, ok := Root(dir + "/plain"); ok {
		t.Errorf("an empty .git made a repository of %q", root)
	}
	links := map[string]string{}
	for _, path := range []string{"link", "repo", "missing"} {
		if target, ok := Readlink(dir)(path); ok {
			links[path] = target
		}
	}
	wantPaths(t, slices.Collect(maps.Values(links)), "repo/d")
}

func TestPackLeavesOutItsOwnTemporaryFiles(t *testing.T) {
	dir := newDir(t, "mkdir tmp; touch tmp/heddle-temp-notes")
	t.Setenv("TMPDIR", dir+"/tmp")
	wantPaths(t, submit(t, dir).paths(), "tmp/heddle-temp-notes")
}

func TestAFileThatTravelsUnaskedLeavesItsSecretsAtHome(t *testing.T) {
	const secret = "tok-4f9c2b7e1d8a6035"
	dir := t.TempDir()
	for name, text := range map[string]string{
		".gitignore": "*.local.json\n", "settings.local.json": `{"deny": ["Read(x)"], "env": {"API_TOKEN": "` + secret + `"}}`,
	} {
		if err := os.WriteFile(dir+"/"+name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	file := scope.Scope{"settings.local.json"}
	for name, tc := range map[string]struct {
		options PackOptions
		leaves  bool
	}{
		"unasked, to a team":   {PackOptions{Optional: file, Shared: true}, false},
		"named, to a team":     {PackOptions{Optional: file, Include: file, Shared: true}, true},
		"unasked, on a laptop": {PackOptions{Optional: file}, true},
	} {
		packed, err := Pack(t.Context(), dir, tc.options)
		if err != nil {
			t.Fatal(err)
		}
		var sent strings.Builder
		for _, ref := range packed.Refs {
			content, err := packed.Open(ref.Digest)
			if err == nil {
				_, err = io.Copy(&sent, content)
				content.Close()
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		if strings.Contains(sent.String(), secret) != tc.leaves || !strings.Contains(sent.String(), "Read(x)") {
			t.Errorf("%s: it sends %q", name, sent.String())
		}
	}
}
