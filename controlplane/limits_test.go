package controlplane_test

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func wantRefusal(t *testing.T, what string, err error, limit string) {
	t.Helper()
	if message := status.Convert(err).Message(); err == nil || !strings.Contains(message, limit) {
		t.Errorf("%s: got %.300q, want a refusal that says %q", what, message, limit)
	}
}

// wantFrugal fails if call allocates as much as decoding its input would.
func wantFrugal(t *testing.T, what string, call func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	call()
	runtime.ReadMemStats(&after)
	if used := (after.TotalAlloc - before.TotalAlloc) >> 20; used > 256 {
		t.Errorf("%s took %d MiB", what, used)
	}
}

// repeated encodes m so many times, which decodes to lists so many times as long.
func repeated(m proto.Message, times int) []byte { return bytes.Repeat(must(proto.Marshal(m)), times) }

// huge returns files that claim to be as large as a file may be.
func huge(count int) (changes manifest.Changeset) {
	for i := range count {
		changes = append(changes, manifest.Entry{
			Path:  fmt.Sprint("src/", i),
			After: manifest.File{Kind: heddlev1.FileKind_FILE_KIND_REGULAR, Digest: digest.Empty, Size: blob.MaxBytes},
		})
	}
	return changes
}

func TestPlanPastALimitIsRefusedBeforeItTakesMemory(t *testing.T) {
	admin := startController(t).admin
	one := func(spec *heddlev1.TaskSpec) *heddlev1.Plan { return &heddlev1.Plan{Tasks: []*heddlev1.TaskSpec{spec}} }
	script := task("long")
	script.Work = &heddlev1.TaskSpec_Run{Run: strings.Repeat("x", 1<<20+1)}
	for _, tc := range []struct {
		name, limit string
		plan        []byte
	}{
		{"one task too many", "limit of 200000 tasks", repeated(one(task("t")), plan.MaxTasks+1)},
		{"millions of empty tasks", "limit of 200000 tasks", repeated(one(&heddlev1.TaskSpec{}), 4_000_000)},
		{"millions of empty parts", "limit of 10000000 values",
			repeated(one(&heddlev1.TaskSpec{Reservations: make([]*heddlev1.Reservation, 1000)}), 10_000)},
		{"edges", "limit of 2000000 entries", repeated(one(&heddlev1.TaskSpec{Needs: make([]string, 1000)}), 2001)},
		{"a long script", "limit of 1048576 bytes", repeated(one(script), 1)},
		{"bytes", "limit of 67108864 bytes", make([]byte, plan.MaxCompiledBytes+1)},
	} {
		request, blobs := admin.prepare(nil), blob.Memory{}
		request.PlanSha256 = blobs.Add(tc.plan).Digest.String()
		admin.upload("", blobs)
		submit := func() {
			_, err := admin.SubmitRun(t.Context(), request)
			wantCode(t, tc.name, err, codes.InvalidArgument)
			wantRefusal(t, tc.name, err, tc.limit)
		}
		if strings.HasPrefix(tc.name, "millions") {
			wantFrugal(t, tc.name, submit)
		} else {
			submit()
		}
	}
}

func TestSnapshotPastALimitIsRefused(t *testing.T) {
	admin, blobs := startController(t).admin, blob.Memory{}
	// Folders that are alike share a blob, so three small ones spell out a million files.
	version := &heddlev1.FileVersion{Kind: heddlev1.FileKind_FILE_KIND_REGULAR, Sha256: digest.Empty[:]}
	var million digest.Digest
	for range 3 {
		tree := &heddlev1.Tree{}
		for i := range 100 {
			tree.Entries = append(tree.Entries, &heddlev1.TreeEntry{Name: fmt.Appendf(nil, "%02d", i), Version: version})
		}
		million = blobs.Add(must(proto.Marshal(tree))).Digest
		version = &heddlev1.FileVersion{Kind: heddlev1.FileKind_FILE_KIND_DIRECTORY, Sha256: bytes.Clone(million[:])}
	}
	trees := map[string]digest.Digest{
		"limit of 500000 files": million,
		"limit of 16 GiB":       manifest.Encode(huge(5), blobs.Add),
		"limit of 128 levels":   manifest.Encode(creating(blobs, files{strings.Repeat("d/", 128) + "f": "x"}), blobs.Add),
		"limit of 4096 bytes":   manifest.Encode(creating(blobs, files{strings.Repeat("n", 4097): "x"}), blobs.Add),
	}
	admin.upload("", blobs)
	for limit, root := range trees {
		request := admin.prepare(nil, task("t"))
		request.Snapshot.TreeSha256 = root.String()
		_, err := admin.SubmitRun(t.Context(), request)
		wantRefusal(t, "a snapshot", err, limit)
	}

	upload := must(admin.UploadBlobs(t.Context()))
	_ = upload.Send(&heddlev1.UploadBlobsRequest{
		Chunks: []*heddlev1.BlobChunk{{Sha256: million[:], Size: blob.MaxBytes + 1}},
	}) // The reply has the reason.
	wantRefusal(t, "the first chunk of a large file", upload.RecvMsg(&heddlev1.UploadBlobsResponse{}), "limit of 4.0 GiB")
}

func TestResultPastALimitFailsItsAttempt(t *testing.T) {
	c := startController(t)
	w := c.join(asRunner, "one").attach()
	artifacts := func(r *heddlev1.AttemptResult, count int) {
		for i := range count {
			file := inline(heddlev1.OutputKind_OUTPUT_KIND_FILE, "")
			file.Receipt.Path = fmt.Append(nil, "file", i)
			r.Outputs = append(r.Outputs, file)
		}
	}
	sized := func(kind heddlev1.OutputKind, size int64) func(*heddlev1.AttemptResult) {
		return func(r *heddlev1.AttemptResult) {
			output := inline(kind, "")
			output.Receipt.Size = size
			r.Outputs = slices.Insert(r.Outputs, 0, output)
		}
	}
	for limit, spoil := range map[string]func(*heddlev1.AttemptResult){
		"":                        func(r *heddlev1.AttemptResult) { artifacts(r, manifest.MaxArtifacts) },
		"limit of 1000 artifacts": func(r *heddlev1.AttemptResult) { artifacts(r, manifest.MaxArtifacts+1) },
		"more outputs than":       func(r *heddlev1.AttemptResult) { r.Outputs = slices.Repeat(r.Outputs, 100) },
		"limit of 4.0 GiB":        sized(heddlev1.OutputKind_OUTPUT_KIND_FILE, blob.MaxBytes+1),
		"limit of 4.0 MiB":        sized(heddlev1.OutputKind_OUTPUT_KIND_ANSWER, manifest.MaxAnswerBytes+1),
		"limit of 128 MiB":        sized(heddlev1.OutputKind_OUTPUT_KIND_VERIFY, 128<<20+1),
		"limit of 64 MiB": func(r *heddlev1.AttemptResult) {
			r.Outputs[2].Receipt.Size = manifest.MaxChangesetBytes + 1
		},
		"limit of 24 KiB": func(r *heddlev1.AttemptResult) {
			r.Outputs[0].Receipt.Name = strings.Repeat("n", 1<<20)
		},
		"limit of 1 MiB":  func(r *heddlev1.AttemptResult) { r.Signal = strings.Repeat("s", 1<<20) },
		"limit of 64 KiB": func(r *heddlev1.AttemptResult) { r.Enclosed = [][]byte{make([]byte, 64<<10), {1}} },
		"limit of 16 GiB": func(r *heddlev1.AttemptResult) {
			blobs := blob.Memory{}
			ref := blobs.Add(huge(5).Marshal())
			w.upload(r.GetAttempt(), blobs)
			r.Outputs[2].Receipt.Sha256, r.Outputs[2].Receipt.Size = ref.Digest.String(), ref.Size
		},
	} {
		run := c.admin.submit(nil, task("t", "src"))
		result := w.success(w.lease(), "ok", files{"src/a": "a"})
		spoil(result)
		w.report(result)
		got := c.admin.task(run, "t")
		if landed := got.GetAttempts()[0].GetLanding() != 0; landed != (limit == "") ||
			!strings.Contains(got.GetReason(), limit) {
			t.Errorf("%q: the task is %v: %s", limit, got.GetState(), got.GetReason())
		}
		if size := proto.Size(got); limit != "" && size > 16<<10 {
			t.Errorf("%q: the task's record has %d bytes", limit, size)
		}
	}
}

func TestLiveLogIsBounded(t *testing.T) {
	c := startController(t)
	c.admin.submit(nil, task("t"))
	w := c.join(asRunner, "one").attach()
	attempt := w.lease().GetAttempt()
	for limit, request := range map[string]*heddlev1.AppendLogRequest{
		"at most 1 MiB":   {Kind: heddlev1.OutputKind_OUTPUT_KIND_STDOUT, Data: make([]byte, 1<<20+1)},
		"at most 128 MiB": {Kind: heddlev1.OutputKind_OUTPUT_KIND_STDOUT, Data: []byte("x"), Offset: 128 << 20},
		"of kind 99":      {Kind: 99, Data: []byte("x")},
	} {
		request.Attempt = attempt
		_, err := w.AppendLog(t.Context(), request)
		wantRefusal(t, "appending", err, limit)
	}
}

func TestRequestOfMillionsOfEmptyPartsIsNotDecodedEvenForAStranger(t *testing.T) {
	c := startController(t)
	stranger := must(grpc.NewClient(c.config.Listen, grpc.WithNoProxy(),
		grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{InsecureSkipVerify: true}))))
	defer stranger.Close()
	// Unknown fields are sent as they are.
	result := &heddlev1.AttemptResult{}
	result.ProtoReflect().SetUnknown(repeated(&heddlev1.AttemptResult{Votes: []*heddlev1.Vote{{}}}, 4_000_000))
	wantFrugal(t, "the request", func() {
		_, err := heddlev1.NewTaskServiceClient(stranger).FinishTask(t.Context(), &heddlev1.FinishTaskRequest{
			Result: result,
		})
		wantRefusal(t, "the request", err, "at most 250000")
	})
}

func TestOversizedMessageEndsARunnersStream(t *testing.T) {
	runner := startController(t).join(asRunner, "one")
	long := strings.Repeat("x", 1<<20)
	for limit, message := range map[string]*heddlev1.AttachRequest{
		"at most 256 bytes": {
			Message: &heddlev1.AttachRequest_Result{Result: &heddlev1.AttemptResult{Attempt: long}},
		},
		"at most 1048576 bytes": {Message: &heddlev1.AttachRequest_Health{Health: &heddlev1.Health{Problem: long}}},
	} {
		w := runner.attach()
		w.send(message)
		var err error
		for err == nil {
			_, err = w.stream.Recv()
		}
		wantRefusal(t, "the stream", err, limit)
	}
}

func TestLargeRunsDoNotBreakTheListingForEveryone(t *testing.T) {
	admin, blobs := startController(t).admin, blob.Memory{}
	long := strings.Repeat("x", 1_000_000)
	request := admin.prepare(nil)
	request.PlanSha256 = blobs.Add(must(proto.Marshal(&heddlev1.Plan{
		Tasks:     []*heddlev1.TaskSpec{task("t")},
		Workspace: &heddlev1.Workspace{Mode: heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT, Setup: long},
	}))).Digest.String()
	admin.upload("", blobs)
	for i := range 3 {
		request.Id = fmt.Sprint("largerun", i)
		must(admin.SubmitRun(t.Context(), request))
	}
	first := must(admin.ListRuns(t.Context(), &heddlev1.ListRunsRequest{}))
	rest := must(admin.ListRuns(t.Context(), &heddlev1.ListRunsRequest{PageToken: first.GetNextPageToken()}))
	if len(first.GetRuns()) != 2 || len(rest.GetRuns()) != 1 {
		t.Errorf("the pages have %d and %d runs", len(first.GetRuns()), len(rest.GetRuns()))
	}
}
