package controlplane_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/controlplane"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/blob/transfer"
	"github.com/heddle-run/heddle/internal/wire/laptop"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func (c *caller) collect(keep uint32) *heddlev1.CollectGarbageResponse {
	return must(heddlev1.NewStorageServiceClient(c.conn).CollectGarbage(c.t.Context(),
		&heddlev1.CollectGarbageRequest{Keep: &keep}))
}

func (c *caller) holds(content string) bool {
	_, err := blob.Read(transfer.Remote{Client: c}.Source(c.t.Context()), digest.Of([]byte(content)), blob.MaxBytes)
	if err != nil && status.Code(err) != codes.NotFound {
		c.t.Error(err)
	}
	return err == nil
}

func (c *caller) stdout(run, task string) string {
	stream := must(c.ReadOutput(c.t.Context(), &heddlev1.ReadOutputRequest{
		Run: run, Task: task, Attempt: 1, Kind: heddlev1.OutputKind_OUTPUT_KIND_STDOUT,
	}))
	var text strings.Builder
	for {
		piece, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return text.String()
		}
		text.Write(must(piece, err).GetData())
	}
}

func (c *caller) runIDs() (ids []string) {
	for token := ""; ; {
		page := must(c.ListRuns(c.t.Context(), &heddlev1.ListRunsRequest{PageSize: 2, PageToken: token}))
		for _, run := range page.GetRuns() {
			ids = append(ids, run.GetId())
		}
		token = page.GetNextPageToken()
		if token == "" {
			return ids
		}
	}
}

func (c *controller) restart(callers ...*caller) {
	c.stop()
	c.start()
	for _, who := range append(callers, c.admin) {
		who.reconnect()
	}
}

func sizeOf(path string) (size int64) {
	_ = filepath.WalkDir(path, func(_ string, entry fs.DirEntry, _ error) error {
		if entry.Type().IsRegular() {
			size += must(entry.Info()).Size()
		}
		return nil
	})
	return size
}

// numbered returns enough files for a pack, the same for the same name.
func numbered(name string, count int) files {
	tree := files{}
	for i := range count {
		tree[fmt.Sprintf("%s/%d", name, i)] = strings.Repeat(fmt.Sprint(name, " ", i, "\n"), 200)
	}
	return tree
}

func TestGCFreesTheDiskAndKeepsWhatOthersShare(t *testing.T) {
	c := startController(t)
	w := c.join(asRunner, "one").attach()
	large, tree := strings.Repeat("large", 200_000), numbered("old", 100)
	tree["large"], tree["shared"] = large, "shared"
	old := c.admin.submit(tree, task("t", "out"))
	w.report(w.success(w.lease(), "", files{"out": "old result"}))
	kept := c.admin.submit(files{"deep/er/shared": "shared"}, task("t", "out"))
	w.report(w.success(w.lease(), "", files{"out": "kept result"}))
	live := c.admin.submit(files{"live": "live"}, task("t"))
	must(w.AppendLog(t.Context(), &heddlev1.AppendLogRequest{
		Attempt: w.lease().GetAttempt(), Kind: heddlev1.OutputKind_OUTPUT_KIND_STDOUT, Data: []byte("so far"),
	}))
	stray := filepath.Join(c.config.Dir, "logs", "stray")
	if err := os.Mkdir(stray, 0o700); err != nil {
		t.Fatal(err)
	}

	blobs := filepath.Join(c.config.Dir, "blobs")
	before := sizeOf(blobs)
	dry := must(heddlev1.NewStorageServiceClient(c.admin.conn).CollectGarbage(t.Context(),
		&heddlev1.CollectGarbageRequest{Keep: new(uint32(1)), DryRun: true}))
	if sizeOf(blobs) != before || len(c.admin.runIDs()) != 3 {
		t.Error("a dry run removed something")
	}
	got := c.admin.collect(1)
	if got.String() != dry.String() || got.GetRuns() != 1 || got.GetLiveLogs() != 1 ||
		got.GetFreedBytes() < int64(len(large)) {
		t.Errorf("gc says %v, and its dry run said %v", got, dry)
	}
	if after := sizeOf(blobs); after > 2048 {
		t.Errorf("the blobs went from %d bytes to %d", before, after)
	}
	c.restart()
	for content, want := range map[string]bool{
		"shared": true, "kept result": true, "live": true, "old result": false, large: false, tree["old/7"]: false,
	} {
		if c.admin.holds(content) != want {
			t.Errorf("holding %.20q is not %v", content, want)
		}
	}
	if _, err := c.admin.GetRun(t.Context(), &heddlev1.GetRunRequest{Run: old}); status.Code(err) != codes.NotFound ||
		!strings.Contains(err.Error(), "removed") {
		t.Errorf("the removed run gives %v", err)
	}
	if ids := c.admin.runIDs(); fmt.Sprint(ids) != fmt.Sprint([]string{live, kept}) ||
		c.admin.stdout(live, "t") != "so far" {
		t.Errorf("the runs are %v, and the live log is %q", ids, c.admin.stdout(live, "t"))
	}
}

func TestGCLeavesNoRecordAndReusesNoNumber(t *testing.T) {
	c := startController(t)
	var tasks []*heddlev1.TaskSpec
	for i := range 500 {
		tasks = append(tasks, task(fmt.Sprint("t", i)))
	}
	var sizes []int64
	for range 12 {
		request := c.admin.prepare(nil, tasks...)
		request.IdempotencyKey = "nightly"
		if run := must(c.admin.SubmitRun(t.Context(), request)).GetRun(); run.GetId() != request.GetId() {
			t.Fatalf("the key still belongs to the removed run %s", run.GetId())
		}
		must(c.admin.CancelRun(t.Context(), &heddlev1.CancelRunRequest{Run: request.GetId()}))
		if got := c.admin.collect(0); got.GetRuns() != 1 {
			t.Fatalf("gc says %v", got)
		}
		sizes = append(sizes, usedBytes(c))
	}
	if sizes[11] > sizes[3]*3/2 {
		t.Errorf("the database keeps growing: %v", sizes)
	}
	c.restart()
	c.admin.submit(nil, task("t"))
	c.stop()
	rows := countRows(t, c.config.Dir)
	c.start()
	for table, want := range map[string]int{
		"RUNS": 1, "RUN_IDS": 1, "LATEST": 2, "IDEMPOTENCY": 0, "TASKS": 0, "UPLOADS": 0,
	} {
		if got := len(rows["TABLE_"+table]); got != want {
			t.Errorf("%s has %d rows, want %d", table, got, want)
		}
	}
	for _, key := range append(rows["TABLE_JOURNAL"], rows["TABLE_RUNS"]...) {
		if key[7] != 13 {
			t.Fatalf("a record belongs to run %d, and the only run should be the 13th", key[7])
		}
	}
}

func TestGCKeepsWhatARetryBuildsOn(t *testing.T) {
	c := startController(t)
	w := c.join(asRunner, "one").attach()
	second := task("second")
	second.Needs = []string{"first"}
	first := c.admin.submit(nil, task("first", "a"), second)
	w.report(w.success(w.lease(), "made a", files{"a": "from the first run"}))
	w.report(w.success(w.lease(), "", nil))
	retry := must(c.admin.SubmitRun(t.Context(), &heddlev1.SubmitRunRequest{
		Id: "theretry", RetryOf: first, Redo: []string{"second"},
	})).GetRun().GetId()
	w.report(w.success(w.lease(), "", nil))

	if got := c.admin.collect(1); got.GetRuns() != 0 || got.GetNeededRuns() != 1 ||
		c.admin.stdout(retry, "first") != "made a" || !c.admin.holds("from the first run") {
		t.Errorf("gc says %v", got)
	}
	if got := c.admin.collect(0); got.GetRuns() != 2 || c.admin.holds("from the first run") {
		t.Errorf("gc says %v", got)
	}
}

func TestGCKeepsPromisesAcrossARestart(t *testing.T) {
	c := startController(t)
	runner := c.join(asRunner, "one")
	w := runner.attach()
	tree := files{"a": "present"}
	c.admin.submit(tree, task("t", "out"))
	w.report(w.success(w.lease(), "", files{"out": "same result"}))

	// Both are told that all they have is present, by the grace of a run that then goes.
	live := c.admin.submit(nil, task("t", "out"))
	lease := w.lease()
	result, request := w.success(lease, "", files{"out": "same result"}), c.admin.prepare(tree, task("t", "out"))
	if got := c.admin.collect(0); got.GetRuns() != 1 || got.GetBlobsPostponed() != "" {
		t.Errorf("gc says %v", got)
	}
	c.restart(runner)
	if got := c.admin.collect(0); !strings.Contains(got.GetBlobsPostponed(), "1 attempt") {
		t.Errorf("after a restart gc says %v", got)
	}
	runner.attach(lease.GetAttempt()).report(result)
	if got := c.admin.task(live, "t"); got.GetState() != heddlev1.TaskState_TASK_STATE_SUCCEEDED {
		t.Errorf("the task is %v", got)
	}
	if got := c.admin.collect(0); !strings.Contains(got.GetBlobsPostponed(), "1 upload") {
		t.Errorf("with only the upload left gc says %v", got)
	}
	must(c.admin.SubmitRun(t.Context(), request))
	if got := c.admin.collect(0); got.GetBlobsPostponed() != "" || c.admin.holds("same result") {
		t.Errorf("with every promise kept gc says %v", got)
	}
}

// Every round uses the same few contents, so each is garbage, being collected
// or just promised whenever somebody asks for it.
func TestGCRacesSubmissionsRetriesAndResults(t *testing.T) {
	c := startController(t)
	done := make(chan struct{})
	var collector, users sync.WaitGroup
	var taken uint32
	collector.Go(func() {
		for {
			select {
			case <-done:
				return
			default:
				taken += c.admin.collect(0).GetBlobs()
			}
		}
	})
	for user := range 3 {
		name := fmt.Sprint("runner-", user)
		w := c.join(asRunner, name).attach()
		first, second := task("first", "out"), task("second")
		first.RunsOn, second.RunsOn, second.Needs = map[string]string{"name": name}, map[string]string{
			"name": name,
		}, []string{"first"}
		users.Go(func() {
			for round := range 12 {
				tree, made := numbered(fmt.Sprint("in", (round+user)%4), 12), numbered(fmt.Sprint("out/", round%3), 9)
				finish := func() {
					lease := w.lease()
					for _, content := range append(values(tree), values(made)...) {
						if !c.admin.holds(content) {
							t.Errorf("live run %s has lost %.12q", lease.GetRun(), content)
						}
					}
					w.report(w.success(lease, "", nil))
				}
				run := c.admin.submit(tree, first, second)
				w.report(w.success(w.lease(), "", made))
				if got := c.admin.task(run, "first"); got.GetState() != heddlev1.TaskState_TASK_STATE_SUCCEEDED {
					t.Errorf("a result was refused: %v", got)
					return
				}
				finish()
				_, err := c.admin.SubmitRun(t.Context(), &heddlev1.SubmitRunRequest{
					Id: strings.ToLower(rand.Text()[:12]), RetryOf: run, Redo: []string{"second"},
				})
				if err == nil {
					finish()
				} else if !strings.Contains(err.Error(), "there is no run") {
					t.Errorf("a retry gave %v", err)
				}
			}
		})
	}
	users.Wait()
	close(done)
	collector.Wait()
	if taken == 0 {
		t.Error("gc took nothing, so nothing raced")
	}
}

func values(tree files) (contents []string) {
	for _, content := range tree {
		contents = append(contents, content)
	}
	return contents
}

func TestRetentionSweepsByItself(t *testing.T) {
	c := startController(t)
	c.config.Retention = time.Millisecond
	c.restart()
	live, run := c.admin.submit(nil, task("t")), c.admin.submit(files{"a": "short-lived"}, task("t"))
	must(c.admin.CancelRun(t.Context(), &heddlev1.CancelRunRequest{Run: run}))
	for c.admin.holds("short-lived") {
		time.Sleep(20 * time.Millisecond)
	}
	if ids := c.admin.runIDs(); len(ids) != 1 || ids[0] != live {
		t.Errorf("the runs are %v", ids)
	}
}

func TestLaptopSweepsAsItLeavesAndKeepsItsLatestRuns(t *testing.T) {
	c := startController(t)
	for range 53 {
		must(c.admin.CancelRun(t.Context(), &heddlev1.CancelRunRequest{Run: c.admin.submit(nil, task("t"))}))
	}
	c.stop()
	c.admin.conn.Close()
	defer c.start()
	runsAfterAVisit := func() int {
		server := must(controlplane.Open(t.Context(), controlplane.Config{
			Dir: c.config.Dir, Socket: c.config.Socket, Laptop: laptop.NewController(func() bool { return false }), Retention: time.Nanosecond,
		}))
		must(net.Dial("unix", c.config.Socket)).Close()
		must(0, server.Serve(t.Context()))
		return len(countRows(t, c.config.Dir)["TABLE_RUNS"])
	}
	if runs := runsAfterAVisit(); runs != 53 {
		t.Errorf("in a deployed controller's folder it has left %d runs", runs)
	}
	must(0, os.Remove(filepath.Join(c.config.Dir, "authority.pem")))
	if runs := runsAfterAVisit(); runs != 50 {
		t.Errorf("in its own folder it has left %d runs", runs)
	}
}
