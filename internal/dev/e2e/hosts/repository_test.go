//go:build hosts

package hosts

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// watch returns a check that exactly the given files of the user's project have
// changed since the last check. Those of git count too.
func (c *cluster) watch(t *testing.T) (changed func(want ...string)) {
	survey, err := rig.TakeSurvey(c.user.Project)
	rig.Check(t, err)
	return func(want ...string) {
		t.Helper()
		got, err := survey.Changed()
		rig.Check(t, err)
		if !slices.Equal(got, want) {
			t.Fatalf("these changed: %q, want %q", got, want)
		}
		survey, err = rig.TakeSurvey(c.user.Project)
		rig.Check(t, err)
	}
}

func lfsPointer(content string) string {
	return fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%x\nsize %d\n", sha256.Sum256([]byte(content)), len(content))
}

func TestLFSFilesReachARunnerThatHasNoLFS(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	c := newCluster(site, site.Host("controller"))
	c.join(site.Host("runner"), 1)
	user, unfetched := c.user, lfsPointer("only on the server\n")
	user.Install("git-lfs")
	user.Git("init", "-q", "-b", "main")
	user.Git("lfs", "install", "--skip-repo")
	user.Write(".gitattributes", "*.bin filter=lfs diff=lfs merge=lfs -text\n")
	user.Write("model.bin", "weights\n")
	user.Write("edited.bin", "committed\n")
	user.Write("unfetched.bin", unfetched)
	user.Write("plan.yaml", `tasks: [{id: t, writes: "*.bin", run: "set -e; cat *.bin; git status --porcelain; echo tuned >>model.bin; echo new >new.bin"}]`)
	user.Git("add", "-A")
	user.Git("commit", "-qm", "saved")
	user.Write("edited.bin", "uncommitted\n")
	// git-lfs puts its hooks back whenever it can.
	rig.Check(t, os.RemoveAll(user.Project+"/.git/hooks"))
	changed := c.watch(t)

	user.Heddle("run", "plan.yaml")
	if got := user.Heddle("logs", "--raw", "last", "t"); got != "uncommitted\nweights\n"+unfetched {
		t.Errorf("the task saw %q", got)
	}
	changed()
	user.Heddle("apply", "last", "--branch", "result")
	changed(".git/logs/refs/heads/result", ".git/refs/heads/result")
	user.Heddle("apply", "last")
	changed("model.bin", "new.bin")

	for name, content := range map[string]string{"model.bin": "weights\ntuned\n", "new.bin": "new\n", "edited.bin": "uncommitted\n"} {
		pointer, stored := user.Git("cat-file", "blob", "result:"+name), user.Git("cat-file", "--filters", "result:"+name)
		if pointer != lfsPointer(content) || stored != content || user.Read(name) != content {
			t.Errorf("%s is %q on the branch, %q in the store and %q on disk", name, pointer, stored, user.Read(name))
		}
	}
	if got := user.Git("cat-file", "blob", "result:unfetched.bin"); got != unfetched {
		t.Errorf("the pointer that was never fetched became %q", got)
	}
}

func TestAKilledApplyLeavesWholeFilesAndCanBeFinished(t *testing.T) {
	t.Parallel()
	before := map[string]string{"a": "old\n", "dist/app": "mine\n", "gone/g": "old\n", "volume/v": "old\n", "z": "old\n"}
	after := map[string]string{"a": "new\n", "dist/app": "new\n", "fresh/f": "new\n", "volume/v": "new\n", "z": "new\n"}
	// The files are staged under their numbers in this list.
	paths := []string{"a", "dist/app", "fresh/f", "gone/g", "volume/v", "z"}
	for _, tc := range []struct{ name, call, path, done string }{
		{"while it fetches", "write", ".heddle-apply/2", ""},
		{"before it keeps an ignored file", "linkat", "dist/app", ""},
		{"before it deletes", "unlinkat", "gone/g", ""},
		{"before it replaces an ignored file", "/rename", ".heddle-apply/1", "a gone/g"},
		{"while it copies to a volume", "write", "volume/.heddle-apply", "a dist/app fresh/f gone/g"},
		{"before the last file", "/rename", ".heddle-apply/5", "a dist/app fresh/f gone/g volume/v"},
		{"before it tidies up", "unlinkat", ".gitignore", "a dist/app fresh/f gone/g volume/v z"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			site := rig.New(t)
			c := newCluster(site, site.Host("controller"))
			c.join(site.Host("runner"), 1)
			user, volume := c.user, c.user.Project+"/volume"
			rig.Check(t, os.Mkdir(volume, 0o755))
			rig.System(t, "mount", "-t", "tmpfs", "-o", "size=1m", "heddle-test", volume)
			t.Cleanup(func() { rig.System(t, "umount", "--lazy", volume) })
			for path, content := range before {
				user.Write(path, content)
			}
			user.Write(".gitignore", "dist\n")
			user.Write("plan.yaml", `tasks: [{id: t, writes: [a, dist, fresh, gone, volume, z], run: "rm -r gone; mkdir dist fresh; echo new | tee a dist/app fresh/f volume/v z"}]`)
			user.Git("init", "-q")
			user.Git("add", "-A")
			user.Git("commit", "-qm", "saved")
			user.Heddle("run", "plan.yaml")
			user.Write("mine", "a later edit\n")
			changed := c.watch(t)
			wantDone := func(done []string) {
				t.Helper()
				for _, path := range paths {
					want := before[path]
					if slices.Contains(done, path) {
						want = after[path]
					}
					if got, err := os.ReadFile(filepath.Join(user.Project, path)); string(got) != want || (err == nil) != (want != "") {
						t.Errorf("%s holds %q (%v), want %q", path, got, err, want)
					}
				}
			}

			// A call may name its file from the root, or from an open folder.
			user.Wrapper = []string{rig.Program(t, "strace"), "-D", "-f", "-qq", "-o", os.DevNull,
				"-P", filepath.Join(user.Project, tc.path), "-P", tc.path, "-e", "inject=" + tc.call + ":signal=KILL"}
			user.Start("apply", "last").Expect(-1)
			wantDone(strings.Fields(tc.done))

			user.Wrapper = nil
			user.Heddle("apply", "last")
			wantDone(paths)
			if rig.Exists(user.Project+"/gone") || rig.Exists(user.Project+"/.heddle-apply") {
				t.Error("a folder is left")
			}
			kept, _ := filepath.Glob(user.Project + "/.heddle/replaced/*/dist/app")
			if len(kept) == 0 || rig.ReadFile(t, kept[len(kept)-1]) != "mine\n" {
				t.Errorf("the ignored file is lost: %q", kept)
			}
			rig.Check(t, os.RemoveAll(user.Project+"/.heddle"))
			changed(paths...)
		})
	}
}
