package controlplane_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// In these tests one caller behaves badly for as long as the test lasts. If that
// held anyone else up, the test would never end.

// pastTheWindow is more than gRPC lets a sender get ahead of its reader.
const pastTheWindow = 20 << 20

// on returns a task that only the named runner takes.
func on(runner, id string, writes ...string) *heddlev1.TaskSpec {
	spec := task(id, writes...)
	spec.RunsOn = map[string]string{"name": runner}
	return spec
}

// bystander has a user and a runner of their own take a run from start to end.
func bystander(c *controller) {
	user, w := c.join(asUser, "bystander"), c.join(asRunner, "good").attach()
	run := user.submit(files{"in": "x"}, on("good", "a", "a"), on("good", "b", "b"), on("good", "c", "c"))
	for range 3 {
		lease := w.lease()
		must(w.AppendLog(c.t.Context(), &heddlev1.AppendLogRequest{
			Attempt: lease.GetAttempt(), Kind: heddlev1.OutputKind_OUTPUT_KIND_STDOUT, Data: []byte("ok"),
		}))
		w.report(w.success(lease, "ok", files{lease.GetTask().GetId(): "made"}))
	}
	if got := must(user.GetRun(c.t.Context(), &heddlev1.GetRunRequest{Run: run})).GetRun(); got.GetState() != heddlev1.RunState_RUN_STATE_SUCCEEDED || len(user.journal(run)) != int(got.GetLastSeq()) {
		c.t.Errorf("the bystander's run is %v", got)
	}
}

func drain[Message any](recv func() (Message, error), each func(Message)) {
	for message, err := recv(); !errors.Is(err, io.EOF); message, err = recv() {
		each(must(message, err))
	}
}

func TestReadersThatStopHoldUpNobodyAndLoseNothing(t *testing.T) {
	c := startController(t)
	reader, w, ctx := c.join(asUser, "reader"), c.join(asRunner, "loud").attach(), t.Context()
	tasks := []*heddlev1.TaskSpec{on("loud", "first")}
	for i := range 10_000 {
		spec := on("loud", fmt.Sprintf("%0100d", i))
		spec.Needs = []string{"first"}
		tasks = append(tasks, spec)
	}
	run := c.admin.submit(nil, tasks...)
	lease, blobs, megabyte := w.lease(), blob.Memory{}, bytes.Repeat([]byte("x"), 1<<20)
	large := blobs.Add(make([]byte, pastTheWindow))
	reader.upload("", blobs)
	appendAt := func(offset int) {
		must(w.AppendLog(ctx, &heddlev1.AppendLogRequest{
			Attempt: lease.GetAttempt(),
			Kind:    heddlev1.OutputKind_OUTPUT_KIND_STDOUT,
			Offset:  int64(offset),
			Data:    megabyte,
		}))
	}
	appendAt(0)

	watch := must(reader.WatchRun(ctx, &heddlev1.WatchRunRequest{Run: run, Follow: true}))
	log := must(reader.ReadOutput(ctx, &heddlev1.ReadOutputRequest{
		Run: run, Task: "first", Attempt: 1, Kind: heddlev1.OutputKind_OUTPUT_KIND_STDOUT, Follow: true,
	}))
	download := must(reader.DownloadBlobs(ctx, &heddlev1.DownloadBlobsRequest{Sha256: [][]byte{large.Digest[:]}}))
	// A header comes with the first message, so each handler is now sending.
	must(watch.Header())
	must(log.Header())
	must(download.Header())

	for offset := len(megabyte); offset < pastTheWindow; offset += len(megabyte) {
		appendAt(offset)
	}
	// This blocks all the other tasks, which fills the journal and makes the database grow.
	w.report(&heddlev1.AttemptResult{Attempt: lease.GetAttempt(), Failure: &heddlev1.Failure{Message: "no"}})
	var lastSeq uint64
	drain(must(c.admin.WatchRun(ctx, &heddlev1.WatchRunRequest{Run: run, Follow: true})).Recv,
		func(page *heddlev1.WatchRunResponse) {
			lastSeq += uint64(len(page.GetEvents()))
		})
	bystander(c)

	var events, logged, downloaded int
	drain(watch.Recv, func(page *heddlev1.WatchRunResponse) { events += len(page.GetEvents()) })
	drain(log.Recv, func(piece *heddlev1.ReadOutputResponse) { logged += len(piece.GetData()) })
	drain(download.Recv, func(piece *heddlev1.DownloadBlobsResponse) {
		for _, chunk := range piece.GetChunks() {
			downloaded += len(chunk.GetData())
		}
	})
	if events != int(lastSeq) || events < len(tasks) || logged != pastTheWindow || downloaded != pastTheWindow {
		t.Errorf("reading on gave %d of %d events, and %d and %d of %d bytes",
			events, lastSeq, logged, downloaded, pastTheWindow)
	}
}

func TestRunnerThatNeverReadsHoldsUpNobody(t *testing.T) {
	c := startController(t)
	deaf := c.join(asRunner, "deaf").attach()
	long := on("deaf", "long")
	long.Work = &heddlev1.TaskSpec_Run{Run: strings.Repeat("x", 1<<20)}
	// Its one slot is filled and freed again, without a look at the leases.
	for range pastTheWindow >> 20 {
		run := c.admin.submit(nil, long)
		attempt := c.admin.task(run, "long").GetAttempts()[0].GetId()
		deaf.send(&heddlev1.AttachRequest{
			Message: &heddlev1.AttachRequest_Result{
				Result: &heddlev1.AttemptResult{Attempt: attempt, Failure: &heddlev1.Failure{Message: "no"}},
			},
		})
		drain(must(c.admin.WatchRun(t.Context(), &heddlev1.WatchRunRequest{Run: run, Follow: true})).Recv,
			func(*heddlev1.WatchRunResponse) {})
	}
	bystander(c)
	c.stop() // Nor does it keep the controller from stopping.
	c.start()
}

// flood repeats call on so many goroutines until the test ends, and returns once each has made it.
func flood(t *testing.T, goroutines int, call func(context.Context) error) {
	var begun, ended sync.WaitGroup
	t.Cleanup(ended.Wait)
	begun.Add(goroutines)
	for range goroutines {
		ended.Go(func() {
			err := call(t.Context())
			for begun.Done(); err == nil; {
				err = call(t.Context())
			}
			if t.Context().Err() == nil {
				t.Errorf("the flood ended early: %v", err)
			}
		})
	}
	begun.Wait()
}

func TestRunnerThatFloodsHoldsUpNobody(t *testing.T) {
	bogus := &heddlev1.AttemptResult{
		Attempt: "bogus", Outputs: []*heddlev1.Output{inline(heddlev1.OutputKind_OUTPUT_KIND_CHANGESET, "")},
	}
	bogus.Outputs[0].Receipt.Size = 1
	for name, message := range map[string]*heddlev1.AttachRequest{
		"heartbeats": {Message: &heddlev1.AttachRequest_Heartbeat{Heartbeat: &heddlev1.Heartbeat{}}},
		"results":    {Message: &heddlev1.AttachRequest_Result{Result: bogus}},
		"usage":      {Message: &heddlev1.AttachRequest_Usage{Usage: &heddlev1.UsageReport{Attempt: "bogus"}}},
		"paths": {
			Message: &heddlev1.AttachRequest_PathsResolved{PathsResolved: &heddlev1.PathsResolved{Problem: "none asked"}},
		},
		"health": {Message: &heddlev1.AttachRequest_Health{Health: &heddlev1.Health{Leaving: true}}},
		"tools": {
			Message: &heddlev1.AttachRequest_ToolsChanged{
				ToolsChanged: &heddlev1.ToolsChanged{Tools: []*heddlev1.Tool{{Name: strings.Repeat("x", 1_000_000)}}},
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := startController(t)
			w := c.join(asRunner, "loud").attach()
			flood(t, 1, func(context.Context) error { return w.stream.Send(message) })
			bystander(c)
		})
	}
	t.Run("logs", func(t *testing.T) {
		c := startController(t)
		c.admin.submit(nil, on("loud", "t"))
		w := c.join(asRunner, "loud").attach()
		request := &heddlev1.AppendLogRequest{
			Attempt: w.lease().GetAttempt(), Kind: heddlev1.OutputKind_OUTPUT_KIND_STDOUT, Data: make([]byte, 4<<10),
		}
		flood(t, 200, func(ctx context.Context) error {
			_, err := w.AppendLog(ctx, request)
			return err
		})
		bystander(c)
	})
}
