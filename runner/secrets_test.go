package runner_test

import (
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

var myKey = &heddlev1.SecretList{Names: []string{"MY_API_KEY"}}

func TestASecretReachesOnlyWhatThePlanNames(t *testing.T) {
	t.Parallel()
	s := newController(t).serve()
	const show = `echo "${MY_API_KEY-unset}"`
	l := s.inSnapshot(show)
	l.Workspace.Setup, l.Workspace.Secrets = show, myKey
	l.Task.Verify = show
	result := s.run(l)
	expect(t, result, "EXITED 0")
	same(t, "setup", s.output(result, "setup"), "***\n")
	same(t, "the task and verify", s.output(result, "stdout")+s.output(result, "verify"), "unset\nunset\n")

	l = command(show)
	l.Task.Sandbox = &heddlev1.Sandbox{Off: true}
	same(t, "without a sandbox", s.output(s.run(l), "stdout"), "***\n")

	l = s.inSnapshot("true")
	l.Workspace.Setup = "true"
	l.Task.Secrets = &heddlev1.SecretList{Names: []string{"NO_SUCH_TOKEN"}}
	expect(t, s.run(l), "NOT_STARTED PROCESS: `secrets` names NO_SUCH_TOKEN, which is not set*")
}

func TestAPasswordInThePlanIsMaskedAndMayLand(t *testing.T) {
	t.Parallel()
	s := newController(t).serve()
	l := s.inSnapshot(`echo "$DB_PASSWORD" | tee a.txt`, "a.txt")
	l.Task.Env = map[string]string{"DB_PASSWORD": "q8Zr2LmX0aTb7VnK"}
	result := s.run(l)
	expect(t, result, "EXITED 0")
	same(t, "stdout", s.output(result, "stdout"), "***\n")
}

func TestFileWithASecretStaysOnTheHost(t *testing.T) {
	t.Parallel()
	s := newController(t).serve()
	const change = "EXITED 0 ARTIFACT: the change stays on this host, because "
	for script, want := range map[string]string{
		`printf %s "$MY_API_KEY" >a.txt`:                                        change + "a.txt holds the value of MY_API_KEY*",
		`{ dd if=/dev/zero bs=1000 count=999; echo "$MY_API_KEY"; } >out/large`: change + "out/large holds the value of MY_API_KEY*",
		`ln -s "$MY_API_KEY" out/link`:                                          change + "out/link holds the value of MY_API_KEY*",
		`touch "out/$MY_API_KEY"`:                                               change + "the name of out/*holds the value of MY_API_KEY",
		`printf %s "$MY_API_KEY" >a.txt; exit 3`:                                "EXITED 3 PROCESS: exit status 3\nthe change stays*MY_API_KEY",
		`printf %s "$MY_API_KEY" >report`:                                       "EXITED 0 ARTIFACT: an artifact stays on this host, because report holds*",
		`touch "$MY_API_KEY"`:                                                   "EXITED 0 SCOPE: wrote outside its scope*",
	} {
		l := s.inSnapshot("mkdir out; echo fine | tee report >notes; "+script, "a.txt", "out")
		l.Task.Artifacts = []string{"report", "notes"}
		l.Task.Secrets = myKey
		result := s.run(l)
		expect(t, result, want)
		same(t, "the other artifact", s.output(result, "notes"), "fine\n")
		if strings.Contains(result.String(), "line one") || find(result, "changeset").GetReceipt().GetSize() > 0 || s.blobs.Has(digest.Of([]byte(secret))) {
			t.Errorf("%s: it left the host: %v", script, result)
		}
	}
	readOnly := s.inSnapshot(`touch "x$MY_API_KEY"`)
	readOnly.Task.Secrets = myKey
	discarded := s.run(readOnly).GetDiscarded().GetPaths()
	same(t, "a read-only task's paths", strings.Join(discarded, " "), "x***")
}

func TestSecretThatAFileHeldAlreadyIsTheUsersOwn(t *testing.T) {
	t.Parallel()
	s := newController(t).serve()
	ref := s.put([]byte(secret))
	tree := manifest.Encode(manifest.Changeset{
		{Path: "env", After: manifest.File{Kind: heddlev1.FileKind_FILE_KIND_REGULAR, Digest: ref.Digest, Size: ref.Size}},
	}, s.put)
	for script, want := range map[string]string{
		"echo more >>env": "EXITED 0", "mv env new; echo more >>new": "EXITED 0", "cp env new": "EXITED 0 ARTIFACT: *new holds",
	} {
		l := s.inSnapshot(script, "env", "new")
		l.Snapshot.TreeSha256 = tree.String()
		expect(t, s.run(l), want)
	}
}
