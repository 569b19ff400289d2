package checkout

import (
	"syscall"
	"testing"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/project"
)

// byAge prints the files from the oldest, and joins those of one time with "=".
const byAge = `last=; for f in $(ls -tr); do
	if [ -z "$last" ]; then :; elif [ -n "$(find $f -newer $last)" ]; then printf ' '; else printf =; fi
	printf %s $f; last=$f; done`

// aged makes files whose order in time is not that of their names.
const aged = `for f in c:1 a:2 d:3 b:4; do echo $f >${f%:*}; touch -t 200${f#*:}01010000 ${f%:*}; done; save; `

func TestFilesKeepTheirOrderInTime(t *testing.T) {
	r := submit(t, newDir(t, aged))
	wantOrder := func(want string) {
		t.Helper()
		r.move()
		wantOutput(t, r.slot.Dir(), byAge, want)
	}
	wantOrder("c a d b")

	// What does not land leaves the order as it was, though it is written anew.
	r.run("echo edit >>a; touch -t 203701010000 d")
	wantOrder("c a d b")

	first := r.task("echo z >z; echo edit >>c; touch -t 201101010000 z; touch -t 201201010000 c")
	second := r.task("echo edit >>a; touch -t 199901010000 a")
	wantOrder("d b z c a")
	var err error
	r.slot, err = Open(newDir(t, ""))
	check(t, err)
	wantOrder("d b z c a")

	_, err = r.apply(manifest.Squash([]manifest.Changeset{first, second}))
	check(t, err)
	wantOutput(t, r.dir, byAge, "d b z c a")

	// The next run finds the slot warm.
	sh(t, r.dir, "touch -r b z; touch -t 199001010000 a")
	r.resubmit(project.PackOptions{})
	wantOrder("a d z=b c")
}

func TestAFileThatIsTakenBackHasItsOldPlace(t *testing.T) {
	r := submit(t, newDir(t, aged))
	r.task("echo first >key; chmod 600 key")
	r.task("echo edit >>d")
	var undoing manifest.Changeset
	for _, e := range r.task("echo edit >>a; echo second >key") {
		undoing = append(undoing, manifest.Entry{Path: e.Path, Before: e.After, After: e.Before})
	}
	r.land(undoing)
	const look, want = byAge + "; ls -l key | cut -c 1-10", "c a b key d-rw-------"
	r.move()
	wantOutput(t, r.slot.Dir(), look, want)
	_, err := r.apply(manifest.Squash(r.landings))
	check(t, err)
	wantOutput(t, r.dir, look, want)
}

func TestOnlyAFileThatIsWrittenIsNewerThanTheCache(t *testing.T) {
	r := submit(t, newDir(t, aged))
	r.move("cache")
	r.run("touch cache")
	sh(t, r.dir, "echo edit >b; touch -t 200501010000 b")
	r.resubmit(project.PackOptions{})
	r.move("cache")
	wantOutput(t, r.slot.Dir(), "find a b c d -newer cache", "b")
}

func TestAPrivateFileStaysItsOwners(t *testing.T) {
	const modes = "ls -l key tool open | cut -c 1-10"
	const want = "-rw-------\n-rw-r--r--\n-rwx------"
	r := submit(t, newDir(t, "umask 022; echo old >tool"))
	first := r.task("umask 022; echo k >key; echo t >tool; echo o >open; chmod 600 key; chmod 700 tool")
	var err error
	r.slot, err = Open(newDir(t, ""))
	check(t, err)
	second := r.task("echo more >>key")
	wantOutput(t, r.slot.Dir(), modes, want)
	_, err = r.apply(manifest.Squash([]manifest.Changeset{first, second}))
	check(t, err)
	wantOutput(t, r.dir, "chmod 644 open; "+modes, want)
}

// It cannot run beside other tests, since the umask is the whole process's.
func TestAKeyStaysPrivateWhereEveryFileIs(t *testing.T) {
	r := submit(t, newDir(t, "touch a"))
	defer syscall.Umask(syscall.Umask(0o077))
	changes := r.task(`echo text >open
		printf -- '-----%s PRIVATE KEY-----\n%s\n' BEGIN MC4CAQAwBQYDK2VwBCIEIHRoaXMgaXMgbm8ga2V5IGF0IGFsbA END '' >key`)
	syscall.Umask(0o022)
	_, err := r.apply(changes)
	check(t, err)
	wantOutput(t, r.dir, "ls -l key open | cut -c 1-10", "-rw-------\n-rw-r--r--")
}

func TestNoLinkLandsThatLeadsIntoTheCheckout(t *testing.T) {
	r := submit(t, newDir(t, "mkdir d; touch a d/f; ln -s a same"))
	r.move()
	r.run(`ln -s "$PWD/a" d/b; ln -s "$PWD" top; ln -sf "$PWD/a" same; ln -s "$PWD/../git" astray; ln -s /etc/hosts host`)
	collected := r.collect(everything)
	wantPaths(t, collected.Inside.Paths(), "d/b", "host", "top")
	wantPaths(t, collected.Astray, "astray")
	_, err := r.apply(collected.Inside)
	check(t, err)
	wantOutput(t, r.dir, "readlink d/b top host", "../a\n.\n/etc/hosts")
}

func TestIncludedFilesTravelAndNeverLand(t *testing.T) {
	top := newDir(t, `mkdir shared w; echo linked >shared/env; echo rule >shared/rules; cd w; mkdir gen; touch gen/tracked
		printf '.env*\n*.out\n.tool\n' >.gitignore; save; echo mine >.env; chmod 600 .env; echo 1 >gen/a.out; touch left.out
		ln -s ../shared/env .env.link; ln -s ../shared .tool`)
	r := submitWith(t, top+"/w", project.PackOptions{
		Include:  scope.Scope{".env*", "gen", "nothing", ".gitignore"},
		Optional: scope.Scope{".tool/rules", "absent"},
		History:  new(project.HistoryOptions),
	})
	wantPaths(t, r.packed.Included, ".env", ".env.link", ".tool/rules", "gen/a.out")
	wantPaths(t, r.packed.Unmatched, "nothing")
	const look = "cat .env .env.link .tool/rules gen/a.out; ls -l .env | cut -c 1-10; test ! -e left.out"
	const want = "mine\nlinked\nrule\n1\n-rw-------"
	r.move()
	wantOutput(t, r.slot.Dir(), look+"; git status --porcelain; git diff main", want)
	wantWithout(r, allContent, "mine")

	r.run("echo changed >.env; git add -f .env; rm gen/a.out .gitignore")
	collected := r.collect(everything)
	wantPaths(t, collected.Inside.Paths(), ".gitignore")
	wantPaths(t, collected.Included, ".env", "gen/a.out")
	_, err := r.slot.TakeAway(background, View{Change: collected.Inside, Scopes: everything, Blobs: r.store})
	check(t, err)
	wantOutput(t, r.slot.Dir(), look, want)
	r.land(collected.Inside)
	r.move()
	wantOutput(t, r.slot.Dir(), look+"; git status --porcelain", want)

	r.run("echo 2 >gen/a.out")
	wantPaths(t, r.collect(CollectOptions{Writes: everything.Writes, Artifacts: scope.Scope{"gen"}}).Inside.Paths())
	wantOutput(t, r.slot.Dir(), "cat gen/a.out", "2")

	r.resubmit(project.PackOptions{})
	r.move()
	r.run("test ! -e .env")
}
