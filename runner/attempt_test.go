package runner_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestEndingsAreDistinct(t *testing.T) {
	t.Parallel()
	s := newController(t).serve()
	soon := durationpb.New(200 * time.Millisecond)
	for _, tc := range []struct {
		script string
		task   *heddlev1.TaskSpec
		want   string
	}{
		{"cat; sleep 600 & echo done", nil, "EXITED 0"},
		{"exit 3", nil, "EXITED 3 PROCESS: exit status 3"},
		{"kill -KILL $$", nil, "SIGNALED SIGKILL PROCESS: killed by SIGKILL"},
		{"kill -KILL $PPID; exec sleep 600", &heddlev1.TaskSpec{Sandbox: unconfined}, "LOST HOST: the task's supervisor was killed"},
		{"sleep 600", &heddlev1.TaskSpec{Timeout: soon, Gate: true}, "TIMED_OUT PROCESS: timed out after 200ms"},
		{"echo; sleep 600", &heddlev1.TaskSpec{IdleTimeout: soon}, "TIMED_OUT PROCESS: timed out: no output for 200ms (idle_timeout)"},
		{"true", &heddlev1.TaskSpec{Env: map[string]string{"X": "\x00"}}, "NOT_STARTED PROCESS: start /bin/sh*"},
		{strings.Repeat(": padding\n", 30_000) + "exit 4", nil, "EXITED 4 PROCESS: exit status 4"},
		{"true", &heddlev1.TaskSpec{Gate: true}, "EXITED 0 VERDICT_PASS"},
		{"false", &heddlev1.TaskSpec{Gate: true}, "EXITED 1 VERDICT_FAIL GATE: exit status 1"},
		{"true", &heddlev1.TaskSpec{Gate: true, Verify: `echo a; printf 'b\377' >&2; exit 2`}, "EXITED 0 VERIFY: verify failed: exit status 2\na\nb\uFFFD"},
		{"true", &heddlev1.TaskSpec{Artifacts: []string{"out"}}, "EXITED 0 ARTIFACT: a declared artifact is missing: out"},
		{"mkdir -p a/b; chmod 0 a/b; chmod 555 a", nil, "EXITED 0"},
	} {
		l := command(tc.script)
		proto.Merge(l.GetTask(), tc.task)
		result := s.run(l)
		expect(t, result, tc.want)
		if find(result, "stdout") == nil || find(result, "stderr") == nil {
			t.Errorf("%s: receipts %v", tc.want, result.GetOutputs())
		}
	}
	// A slot keeps its folders, and nothing of an attempt in them.
	for _, pattern := range []string{"*", "slot-*/work/*", "slot-*/scripts/*"} {
		left, err := fs.Glob(os.DirFS(s.config.Dir+"/tmp"), pattern)
		must(t, err)
		left = slices.DeleteFunc(left, func(path string) bool { return path == "slot-0" || path == "slot-1" })
		same(t, "left behind", strings.Join(left, " "), "")
	}
}

func TestNoneWorkspaceIsAlwaysEmpty(t *testing.T) {
	t.Parallel()
	s := newController(t).serve()
	for _, script := range []string{"true", ": >.hidden", "chmod 500 .", `rmdir "$PWD"`, `rmdir "$PWD"; ln -s .. "$PWD"`} {
		for _, sandbox := range []*heddlev1.Sandbox{nil, unconfined} {
			l := command(script)
			l.Task.Sandbox = sandbox
			if result := s.run(l); sandbox == unconfined || !strings.HasPrefix(script, "rmdir") { // A sandbox may refuse that.
				expect(t, result, "EXITED 0")
			}
			same(t, "after "+script, s.output(s.run(command("ls -A; ls -ld . | cut -c1-10")), "stdout"), "drwx------\n")
		}
	}
}

func TestTaskEnvironmentAndMasking(t *testing.T) {
	t.Parallel()
	s := newController(t).serve()
	l := command(`echo $HEDDLE_RUN $HEDDLE_TASK $HEDDLE_ATTEMPT $HEDDLE_RUNNER $OWN ${HEDDLE_TOKEN-unset} $(ls -A); printf %s "$MY_API_KEY" | dd bs=1 2>/dev/null`)
	l.Task.Env, l.Task.Verify = map[string]string{"OWN": "own"}, `echo "$MY_API_KEY"; false`
	l.Task.Secrets = myKey
	result := s.run(l)
	same(t, "stdout", s.output(result, "stdout"), "run task 1 here own unset\n***")
	same(t, "failure", result.GetFailure().GetMessage(), "verify failed: exit status 1\n***")
}

func TestChangesAreCollectedAndLandingsSeen(t *testing.T) {
	t.Parallel()
	s := newController(t).serve()
	writer := s.inSnapshot("echo second >a.txt; echo junk >tmp", "a.txt", "b.txt")
	writer.Task.Scratch, writer.Task.Artifacts, writer.Task.Verify = []string{"tmp"}, []string{"report"}, "echo ok >report; echo x >b.txt"
	result := s.run(writer)
	expect(t, result, "EXITED 0")
	same(t, "artifact", s.output(result, "report"), "ok\n")
	s.land(result)
	head := s.land(s.run(s.inSnapshot("echo new >c.txt", "c.txt")))

	for head, want := range map[uint32]string{head: "second\na.txt\nc.txt\nlock\n", 0: "first a.txt\na.txt\nlock\n"} {
		reader := s.inSnapshot("cat a.txt; ls; rm lock")
		reader.Head = head
		result = s.run(reader)
		expect(t, result, "EXITED 0")
		same(t, "the tree", s.output(result, "stdout"), want)
		same(t, "discarded", strings.Join(result.GetDiscarded().GetPaths(), " "), "lock")
		same(t, "a reader's changeset", find(result, "changeset"), nil)
	}
	same(t, "an idle writer's changeset", s.output(s.run(s.inSnapshot("true", "a.txt")), "changeset"), "")
}

func TestFailedAttemptLeavesACheckpoint(t *testing.T) {
	t.Parallel()
	c := newController(t)
	c.addTool("echo", "cat")
	s := c.serve()
	result := s.run(s.inSnapshot("echo half >a.txt; echo x >elsewhere", "a.txt"))
	expect(t, result, "EXITED 0 SCOPE: wrote outside its scope: elsewhere")
	changes, err := manifest.UnmarshalChangeset([]byte(s.output(result, "changeset")))
	must(t, err)
	same(t, "what is kept", strings.Join(changes.Paths(), " "), "a.txt elsewhere")
	checkpoint := find(result, "changeset").GetReceipt().GetSha256()

	repeated := s.inSnapshot("! grep half a.txt", "a.txt")
	repeated.CheckpointSha256 = checkpoint
	result = s.run(repeated)
	expect(t, result, "EXITED 0")
	same(t, "a command resumed", result.GetResumed(), false)

	again := asAgent(s.inSnapshot("", "a.txt"), "echo")
	again.CheckpointSha256 = checkpoint
	result = s.run(again)
	same(t, "resumed", result.GetResumed(), true)
	expect(t, result, "EXITED 0")
	same(t, "the change, without what strayed", s.output(result, "changeset"), string(changes[:1].Marshal()))

	late := asAgent(s.inSnapshot("", "a.txt"), "echo")
	late.CheckpointSha256, late.LastFailure = checkpoint, "it went wrong"
	late.Head = s.land(s.run(s.inSnapshot("echo other >a.txt", "a.txt")))
	result = s.run(late)
	same(t, "resumed over a later change", result.GetResumed(), false)
	for _, want := range []string{"do the work", "use buckets", "it went wrong", "+half"} {
		same(t, want+" in the prompt", strings.Contains(s.output(result, "answer"), want), true)
	}
}

func TestSetupRunsUnlessItsCacheIsGood(t *testing.T) {
	t.Parallel()
	c := newController(t)
	c.config.Slots = 1 // With more, a copy would take the place of the last run.
	s := c.serve()
	var head uint32
	counter, sandbox := newMailbox(t)
	run := func(path, script string) *heddlev1.AttemptResult {
		l := s.inSnapshot(script, "lock")
		l.Head, l.Workspace.Path = head, path
		l.Workspace.Sandbox = sandbox
		l.Workspace.Setup, l.Workspace.Cache, l.Workspace.SetupInputs = "mkdir -p deps; echo x | tee -a "+counter+" >deps/lib", []string{"deps"}, []string{"lock"}
		result := s.run(l)
		expect(t, result, "EXITED 0")
		return result
	}
	runs := func(path string) int {
		run(path, "test -f deps/lib")
		marks, err := os.ReadFile(counter)
		must(t, err)
		return strings.Count(string(marks), "x")
	}
	same(t, "at first", runs("/project"), 1)
	same(t, "with a good cache", runs("/project"), 1)
	head = s.land(s.run(s.inSnapshot("echo newer >lock", "lock")))
	same(t, "with new inputs", runs("/project"), 2)
	same(t, "in another workspace", runs("/other"), 3)
	run("/project", "rm -r deps")
	same(t, "after the cache was removed", runs("/project"), 4)

	broken := command("echo worked")
	broken.Workspace.Setup = "echo no network; exit 9"
	expect(t, s.run(broken), "EXITED 9 SETUP: setup failed: exit status 9\nno network")
}

func TestDamagedBlobIsFetchedAgainOrNamed(t *testing.T) {
	t.Parallel()
	s := newController(t).serve()
	name := digest.Of([]byte("first a.txt\n")).String()
	spoil := func(store string) {
		copies, _ := filepath.Glob(filepath.Join(s.dir, store+"*", "loose", name))
		same(t, "copies in "+store, len(copies), 1)
		must(t, os.WriteFile(copies[0], []byte("wrong a.txt\n"), 0o600))
	}
	s.run(s.inSnapshot("rm a.txt"))
	spoil("pool/blobs")
	same(t, "after local damage", s.output(s.run(s.inSnapshot("cat a.txt; rm a.txt")), "stdout"), "first a.txt\n")
	l := s.inSnapshot("cat a.txt")
	spoil("pool/blobs")
	spoil("blobs")
	expect(t, s.run(l), "NOT_STARTED HOST: *"+name)
}

func TestDirectWorkspaceAndRealPaths(t *testing.T) {
	t.Parallel()
	s := newController(t).serve()
	target, link := s.dir+"/target", s.dir+"/link"
	must(t, os.Mkdir(target, 0o755))
	must(t, os.Symlink(target, link))
	resolve := func(directory string) *heddlev1.PathsResolved {
		s.send(&heddlev1.AttachResponse{Message: &heddlev1.AttachResponse_ResolvePaths{ResolvePaths: &heddlev1.ResolvePaths{Paths: []string{link + "/out"}, Directory: directory}}})
		return receive(t, s.messages).GetPathsResolved()
	}
	same(t, "a missing folder is named", strings.Contains(resolve(s.dir+"/missing").GetProblem(), "/missing"), true)
	claimed := resolve(link).GetPaths()
	run := func() *heddlev1.AttemptResult {
		l := command("echo $PWD >>out")
		l.Workspace, l.RealPaths = &heddlev1.Workspace{Mode: heddlev1.WorkspaceMode_WORKSPACE_MODE_DIRECT, Path: link}, claimed
		return s.run(l)
	}
	expect(t, run(), "EXITED 0")
	written, _ := os.ReadFile(target + "/out")
	same(t, "written", string(written), target+"\n")
	must(t, os.Remove(link))
	must(t, os.Symlink(s.dir, link))
	expect(t, run(), "NOT_STARTED handed back HOST: *now leads to")
}

func (c *controller) addTool(name, script string) {
	// A child that is forked meanwhile would keep a file of this process's open
	// for writing, and so from being executed.
	syscall.ForkLock.Lock()
	defer syscall.ForkLock.Unlock()
	must(c.t, os.WriteFile(filepath.Join(c.dir, name), []byte("#!/bin/sh\n"+script), 0o755))
	if c.config.Tools == nil {
		c.config.Tools = map[string]string{}
	}
	c.config.Tools[name], c.config.Laptop.Tools = filepath.Join(c.dir, name), append(c.config.Laptop.Tools, name)
}

func asAgent(l *heddlev1.Lease, tool string) *heddlev1.Lease {
	l.Task.Work, l.Task.Tool = &heddlev1.TaskSpec_Prompt{Prompt: "do the work"}, tool
	return l
}

func TestAgentsAreJudged(t *testing.T) {
	t.Parallel()
	c := newController(t)
	c.addTool("say", `printf "$SAY"`)
	c.addTool("opencode", `while :; do echo '{"type":"step_finish","part":{"reason":"unknown"}}'; sleep 0.01; done`)
	s := c.serve()
	same(t, "tools offered", len(s.hello.GetTools()), 2)
	for say, want := range map[string]string{
		`fine\nVERDICT: pass\n`: "EXITED 0 VERDICT_PASS",
		`a race\nVERDICT: fail`: "EXITED 0 VERDICT_FAIL GATE: the verdict is fail\na race*",
		`VERDICT: pass\nor not`: "EXITED 0 GATE: no verdict*",
		``:                      "EXITED 0 AGENT: say gave no answer*",
	} {
		l := asAgent(command(""), "say")
		l.Task.Gate, l.Task.Env = true, map[string]string{"SAY": say}
		result := s.run(l)
		expect(t, result, want)
		same(t, "answer", s.output(result, "answer"), strings.ReplaceAll(say, `\n`, "\n"))
	}
	expect(t, s.run(asAgent(command(""), "opencode")), "SIGNALED SIGTERM AGENT: *without a finish reason")
}

func BenchmarkTrivialTask(b *testing.B) {
	c := newController(b)
	c.config.Slots = 8
	s := c.serve()
	b.ResetTimer()
	for i := range b.N + c.config.Slots {
		if i >= c.config.Slots {
			expect(b, s.result(), "EXITED 0")
		}
		if i < b.N {
			s.lease(command("true"))
		}
	}
}
