//go:build cluster

package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	"github.com/heddle-run/heddle/internal/dev/e2e/s3"
)

// keyedHost returns a host that holds the store's keys.
func keyedHost(site *rig.Site, store *s3.Server, name string) *rig.Host {
	h := site.Host(name)
	h.Env = append(h.Env, store.Env()...)
	return h
}

// loggedInUser returns a host without the keys, with a plan of one task that may write out.
func loggedInUser(site *rig.Site, controller *rig.Controller, script string) *rig.Host {
	h := site.Host("user")
	h.Heddle("login", controller.Token("user"))
	h.Write("heddle.yaml", fmt.Sprintf("tasks: [{id: t, writes: out, run: %q, %s}]", script, site.Writable()))
	return h
}

func stopCleanly(p *rig.Process) {
	p.Signal(syscall.SIGTERM)
	p.Expect(0)
}

func refusedStart(t *testing.T, h *rig.Host, flags []string, parts ...string) {
	t.Helper()
	p := h.Start(append([]string{"controller", "--listen", "127.0.0.1:0"}, flags...)...)
	p.Expect(2)
	rig.Mentions(t, "the refusal", p.Log(), parts...)
}

const untilGo = `until [ -e "$SITE/go" ]; do sleep 0.05; done`

func TestS3(t *testing.T) {
	t.Parallel()
	store := s3.Start(t, s3.Options{})
	for name, test := range map[string]func(*testing.T, *s3.Server){
		"BadSettingsAreRefusedAtStart":         s3BadSettings,
		"KeysComeFromTheChainAndGoogleWorks":   s3KeysAndStores,
		"ManyFilesTakeFewObjectsAndGCFrees":    s3ManyFiles,
		"LocalBlobsMoveUpAndStay":              s3MoveUp,
		"AcknowledgedLogsOutliveTheController": s3LiveLogs,
		"BackupRestoresIntoABucketOrAFolder":   s3Backup,
		"LostObjectIsMendedBySendingItAgain":   s3LostObject,
	} {
		t.Run(name, func(t *testing.T) { test(t, store) })
	}
}

func s3BadSettings(t *testing.T, store *s3.Server) {
	site := rig.New(t)
	owner := keyedHost(site, store, "owner")
	owner.StartController("127.0.0.1:0", "--blobs", s3.Location("taken"))
	for i, tc := range []struct{ variable, location, want string }{
		{"", "/a/folder", "s3://BUCKET/PREFIX"},
		{"", s3.Location("a/../b"), "s3://BUCKET/PREFIX"},
		{"", "s3://no-such-bucket/p", "no such bucket"},
		{"", s3.Location("taken/"), "belongs to another controller"},
		{"AWS_SECRET_ACCESS_KEY=wrong", s3.Location("p"), "refuses the keys"},
		{"AWS_ACCESS_KEY_ID=wrong", s3.Location("p"), "refuses the keys"},
		{"AWS_ACCESS_KEY_ID=", s3.Location("p"), "needs keys"},
		{"AWS_ENDPOINT_URL=" + strings.TrimPrefix(store.Endpoint, "http://"), s3.Location("p"), "must have the form"},
	} {
		h := keyedHost(site, store, fmt.Sprint("host-", i))
		if tc.variable != "" {
			h.Env = append(h.Env, tc.variable)
		}
		refusedStart(t, h, []string{"--blobs", tc.location}, tc.want)
	}
}

func s3ManyFiles(t *testing.T, store *s3.Server) {
	site := rig.New(t)
	controller := keyedHost(site, store, "controller").StartController("127.0.0.1:0", "--blobs", s3.Location("many"))
	user := loggedInUser(site, controller, "cat d7/7 large > out")
	large := strings.Repeat("large\n", 500_000)
	user.Write("large", large)
	for i := range 20_000 {
		user.Write(fmt.Sprintf("d%d/%d", i%100, i), fmt.Sprintln("file", i))
	}
	run := strings.TrimSpace(user.Heddle("run", "--detach"))
	if objects := store.Objects("many/"); len(objects) > 20 {
		t.Errorf("the snapshot took %d objects", len(objects))
	}
	// A restart empties the cache, so the runner's files come from the bucket.
	stopCleanly(controller.Process)
	controller.Restart()
	controller.Join(site.Host("runner"), controller.Token("runner"))
	user.Heddle("wait", run)
	user.Heddle("apply", run)
	if user.Read("out") != "file 7\n"+large {
		t.Error("the task's result is not what it read")
	}
	controller.Host.Heddle("gc", "--keep", "0")
	if objects := store.Objects("many/"); len(objects) != 1 {
		t.Errorf("beside the owner's mark, gc has left %v", objects)
	}
}

func s3MoveUp(t *testing.T, store *s3.Server) {
	site := rig.New(t)
	host := keyedHost(site, store, "controller")
	controller := host.StartController("127.0.0.1:0")
	controller.Join(site.Host("runner"), controller.Token("runner"))
	user := loggedInUser(site, controller, "echo begun; "+untilGo+"; cp in out")
	user.Write("in", "from before the move")
	run := strings.TrimSpace(user.Heddle("run", "--detach"))
	site.Await("the live log", func() bool { return strings.Contains(user.Heddle("logs", run), "begun") })
	address := controller.AwaitLog(rig.Listening)[1]
	stopCleanly(controller.Process)

	controller = host.StartController(address, "--blobs", s3.Location("moved"))
	if rig.Exists(filepath.Join(host.State, "controller", "blobs")) {
		t.Error("the blobs are still in the folder")
	}
	rig.Mentions(t, "the live log", host.Heddle("logs", run), "begun")
	rig.WriteFile(t, site.Path("go"), "")
	host.Heddle("wait", run)
	host.Heddle("checkout", run, "t", "tree")
	rig.Mentions(t, "the tree", host.Read("tree/in")+"|"+host.Read("tree/out"), "from before the move|from before the move")
	stopCleanly(controller.Process)

	refusedStart(t, host, nil, "--blobs "+s3.Location("moved"))
	refusedStart(t, host, []string{"--blobs", s3.Location("elsewhere")}, "are in "+s3.Location("moved"))
	store.Delete("moved/heddle-owner")
	refusedStart(t, host, []string{"--blobs", s3.Location("moved")}, "does not have this controller's blobs")
}

func s3LiveLogs(t *testing.T, store *s3.Server) {
	site := rig.New(t)
	host := keyedHost(site, store, "controller")
	controller := host.StartController("127.0.0.1:0", "--blobs", s3.Location("logs"))
	runner := controller.Join(site.Host("runner"), controller.Token("runner"))
	user := loggedInUser(site, controller, `i=0; while [ $i -lt 200 ]; do i=$((i+1)); echo line $i; sleep 0.01; done; `+untilGo)
	run := strings.TrimSpace(user.Heddle("run", "--detach"))
	var seen string
	site.Await("the last line", func() bool {
		seen = user.Start("logs", run).Expect(0)
		return strings.Contains(seen, "line 200")
	})
	if segments := store.Objects("logs/logs/"); len(segments) < 2 || len(segments) > 40 {
		t.Errorf("200 lines took %d objects", len(segments))
	}

	// Only the records are left, and no runner that could send the log again.
	runner.Signal(syscall.SIGKILL)
	controller.Signal(syscall.SIGKILL)
	rig.Check(t, os.RemoveAll(filepath.Join(host.State, "controller", "cache")))
	controller.Restart()
	if got := user.Heddle("logs", run); got != seen {
		t.Errorf("the log was %q, and is %q", seen, got)
	}
	user.Heddle("cancel", run)
	host.Heddle("gc")
	rig.Mentions(t, "the lost attempt's log", user.Heddle("logs", run), "line 1\n", "line 200\n")
	rig.Mentions(t, "gc", host.Heddle("gc", "--keep", "0"), "1 live log")
	if objects := store.Objects("logs/"); len(objects) != 1 {
		t.Errorf("beside the owner's mark, gc has left %v", objects)
	}
}

func s3Backup(t *testing.T, store *s3.Server) {
	site := rig.New(t)
	host, archive := keyedHost(site, store, "controller"), site.Path("backup.tar")
	controller := host.StartController("127.0.0.1:0", "--blobs", s3.Location("old"))
	runner := controller.Join(site.Host("runner"), controller.Token("runner"))
	user := loggedInUser(site, controller, "echo begun; "+untilGo+"; cp in out")
	user.Write("in", "saved")
	run := strings.TrimSpace(user.Heddle("run", "--detach"))
	site.Await("the live log", func() bool { return strings.Contains(user.Heddle("logs", run), "begun") })
	host.Heddle("backup", archive)
	address := controller.AwaitLog(rig.Listening)[1]
	for range 2 {
		runner.Signal(syscall.SIGKILL)
		site.Await("the runner is gone", func() bool { return !host.Runner("runner").GetOnline() })
		runner.Restart()
		site.Await("the runner is back", func() bool { return host.Runner("runner").GetOnline() })
	}
	controller.Signal(syscall.SIGKILL)

	plain := site.Host("plain")
	plain.Heddle("restore", archive)
	stopCleanly(plain.StartController("127.0.0.1:0").Process)
	rig.Mentions(t, "the log in a folder", plain.Heddle("logs", run), "begun")

	next := keyedHost(site, store, "next")
	refused := next.Start("restore", archive, "--blobs", s3.Location("old"))
	refused.Expect(2)
	rig.Mentions(t, "the refusal", refused.Log(), "belongs to another controller")
	next.Heddle("restore", archive, "--blobs", s3.Location("new"))
	next.StartController(address, "--blobs", s3.Location("new"))
	rig.Mentions(t, "the log in a bucket", user.Heddle("logs", run), "begun")
	rig.WriteFile(t, site.Path("go"), "")
	user.Heddle("retry", run, "--apply")
	rig.Mentions(t, "the result", user.Read("out"), "saved")
}

func s3LostObject(t *testing.T, store *s3.Server) {
	site := rig.New(t)
	controller := keyedHost(site, store, "controller").StartController("127.0.0.1:0", "--blobs", s3.Location("lost"))
	controller.Join(site.Host("runner"), controller.Token("runner"))
	user := loggedInUser(site, controller, "echo result > out")
	user.Heddle("run")
	stopCleanly(controller.Process)
	for key := range store.Objects("lost/packs/") {
		store.Delete(key)
	}
	controller.Restart()
	backup := controller.Host.Start("backup", site.Path("backup.tar"))
	backup.Expect(0)
	rig.Mentions(t, "the backup's summary", backup.Log(), "that the controller had lost")
	user.Heddle("run", "--apply")
	rig.Mentions(t, "the result", user.Read("out"), "result")
}

func TestS3ThatIsAwayLosesNothing(t *testing.T) {
	t.Parallel()
	t.Run("an enclosed result", func(t *testing.T) { s3Away(t, "true") })
	t.Run("an upload", func(t *testing.T) { s3Away(t, rig.PrintTooMuchToEnclose) })
}

func s3Away(t *testing.T, lastStep string) {
	store, site := s3.Start(t, s3.Options{}), rig.New(t)
	controller := keyedHost(site, store, "controller").StartController("127.0.0.1:0", "--blobs", s3.Location("away"))
	controller.Join(site.Host("runner"), controller.Token("runner"))
	user := loggedInUser(site, controller, `touch "$SITE/begun"; `+untilGo+`; echo meanwhile; cp in out; `+lastStep+`; touch "$SITE/ended"`)
	user.Write("in", "kept")
	run := strings.TrimSpace(user.Heddle("run", "--detach"))
	site.AwaitFile("begun")
	// With an empty cache, checking the result needs the bucket too.
	stopCleanly(controller.Process)
	controller.Restart()

	store.Kill()
	rig.WriteFile(t, site.Path("go"), "")
	site.AwaitFile("ended")
	for _, command := range [][]string{{"gc"}, {"backup", site.Path("backup.tar")}} {
		p := controller.Host.Start(command...)
		p.Expect(3)
		rig.Mentions(t, "the failure", p.Log(), "blob store", "unavailable")
	}
	refusedStart(t, keyedHost(site, store, "other"), []string{"--blobs", s3.Location("other")}, store.Endpoint, "connection refused")

	store.Restart()
	user.Heddle("wait", run)
	rig.OnlyAttempt(t, user.Status(run), "t")
	user.Heddle("apply", run)
	rig.Mentions(t, "the result and the log", user.Read("out")+user.Heddle("logs", run), "kept", "meanwhile")
}
