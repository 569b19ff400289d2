package controlplane_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/controlplane"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/feature"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/dev/e2e/port"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/blob/transfer"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// These tests speak the protocol by hand to a real controller, so that they
// can say what no well-behaved client or runner would.

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type controller struct {
	t      *testing.T
	config controlplane.Config
	stop   func()
	admin  *caller
	// rounds counts those of the loop, if it is set.
	rounds *atomic.Int64
}

// newBlobLocation lets the same tests run against a bucket.
var newBlobLocation = func() string { return "" }

func startController(t *testing.T) *controller {
	// A test's own folder can have too long a name for a socket.
	sockets := must(os.MkdirTemp("", "heddle"))
	t.Cleanup(func() { os.RemoveAll(sockets) })
	c := &controller{
		t: t,
		config: controlplane.Config{
			Dir: t.TempDir(), Socket: filepath.Join(sockets, "s"), Listen: port.Loopback(), Blobs: newBlobLocation(),
		},
	}
	c.start()
	t.Cleanup(func() { c.stop() })
	c.admin = newCaller(t, must(link.DialSocket(c.config.Socket)))
	return c
}

func (c *controller) start() {
	server := must(controlplane.Open(context.Background(), c.config))
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() {
		if c.rounds != nil {
			done <- server.ServeCounting(ctx, c.rounds)
		} else {
			done <- server.Serve(ctx)
		}
	}()
	c.stop = func() {
		cancel()
		if err := <-done; err != nil {
			c.t.Error(err)
		}
	}
}

func (c *controller) token(kind heddlev1.CallerKind) string {
	secret := []byte(rand.Text()[:16])
	return must(c.admin.CreateToken(c.t.Context(), &heddlev1.CreateTokenRequest{
		Secret: secret, Kind: kind, Uses: 1, Ttl: durationpb.New(time.Hour),
	})).GetText()
}

func (c *controller) join(kind heddlev1.CallerKind, name string) *caller {
	identity := must(link.Join(c.t.Context(), link.JoinRequest{
		Token:      c.token(kind),
		Name:       name,
		File:       filepath.Join(c.t.TempDir(), "identity"),
		Runner:     kind == heddlev1.CallerKind_CALLER_KIND_RUNNER,
		Controller: kind == heddlev1.CallerKind_CALLER_KIND_CONTROLLER,
	}))
	return newCaller(c.t, must(identity.Dial()))
}

type caller struct {
	t    *testing.T
	conn *grpc.ClientConn
	heddlev1.RunServiceClient
	heddlev1.BlobServiceClient
	heddlev1.RunnerServiceClient
	heddlev1.FleetServiceClient
}

func newCaller(t *testing.T, conn *grpc.ClientConn) *caller {
	t.Cleanup(func() { conn.Close() })
	return &caller{t, conn, heddlev1.NewRunServiceClient(conn), heddlev1.NewBlobServiceClient(conn),
		heddlev1.NewRunnerServiceClient(conn), heddlev1.NewFleetServiceClient(conn)}
}

// reconnect waits until a restarted controller answers.
func (c *caller) reconnect() {
	for {
		if _, err := c.GetController(c.t.Context(), &heddlev1.GetControllerRequest{},
			grpc.WaitForReady(true)); err == nil {
			return
		}
	}
}

func (c *caller) upload(attempt string, blobs blob.Memory) {
	c.uploadTo(transfer.Remote{Client: c, Attempt: attempt}, blobs)
}

func (c *caller) uploadTo(remote transfer.Remote, blobs blob.Memory) {
	var refs []digest.Ref
	for d, data := range blobs {
		refs = append(refs, digest.Ref{Digest: d, Size: int64(len(data))})
	}
	if err := remote.Upload(c.t.Context(), blobs, refs); err != nil {
		c.t.Fatal(err)
	}
}

// creating returns the changeset that makes these files. Content that starts
// with "-> " is a symlink.
func creating(blobs blob.Memory, files map[string]string) (changes manifest.Changeset) {
	for path, content := range files {
		kind := heddlev1.FileKind_FILE_KIND_REGULAR
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			kind, content = heddlev1.FileKind_FILE_KIND_SYMLINK, target
		}
		ref := blobs.Add([]byte(content))
		changes = append(changes, manifest.Entry{
			Path: path, After: manifest.File{Kind: kind, Digest: ref.Digest, Size: ref.Size},
		})
	}
	changes.Sort()
	return changes
}

func task(id string, writes ...string) *heddlev1.TaskSpec {
	return &heddlev1.TaskSpec{
		Id:           id,
		Work:         &heddlev1.TaskSpec_Run{Run: "true"},
		Writes:       writes,
		Timeout:      durationpb.New(time.Hour),
		QueueTimeout: durationpb.New(time.Hour),
	}
}

func agent(id string, writes ...string) *heddlev1.TaskSpec {
	spec := task(id, writes...)
	spec.Work = &heddlev1.TaskSpec_Prompt{Prompt: "work"}
	spec.Tool = "kilo"
	return spec
}

// prepare uploads a plan and a snapshot of files, and returns the request to submit them.
func (c *caller) prepare(files map[string]string, tasks ...*heddlev1.TaskSpec) *heddlev1.SubmitRunRequest {
	blobs := blob.Memory{}
	tree := manifest.Encode(creating(blobs, files), blobs.Add)
	plan := blobs.Add(must(proto.Marshal(&heddlev1.Plan{
		Name:      "test",
		Tasks:     tasks,
		Workspace: &heddlev1.Workspace{Mode: heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT, Path: "/project"},
	})))
	id := strings.ToLower(rand.Text()[:12])
	c.uploadTo(transfer.Remote{Client: c, For: id}, blobs)
	return &heddlev1.SubmitRunRequest{
		Id: id, PlanSha256: plan.Digest.String(), Snapshot: &heddlev1.Snapshot{TreeSha256: tree.String()},
	}
}

func (c *caller) submit(files map[string]string, tasks ...*heddlev1.TaskSpec) string {
	return must(c.SubmitRun(c.t.Context(), c.prepare(files, tasks...))).GetRun().GetId()
}

func (c *caller) task(run, id string) *heddlev1.Task {
	return must(c.ListTasks(c.t.Context(), &heddlev1.ListTasksRequest{Run: run, Task: id})).GetTasks()[0]
}

func (c *caller) journal(run string) (events []*heddlev1.Event) {
	stream := must(c.WatchRun(c.t.Context(), &heddlev1.WatchRunRequest{Run: run}))
	for {
		page, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return events
		}
		events = append(events, must(page, err).GetEvents()...)
	}
}

// worker is a runner's stream, worked by the test.
type worker struct {
	*caller
	stream heddlev1.RunnerService_AttachClient
	leases []*heddlev1.Lease
}

func (c *caller) attach(holding ...string) *worker {
	w := &worker{caller: c, stream: must(c.Attach(c.t.Context()))}
	w.send(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Hello{Hello: &heddlev1.Hello{
		Features:    feature.Supported(),
		Protocol:    link.Protocol,
		Incarnation: "first",
		MachineId:   "machine",
		Slots:       1,
		Attempts:    holding,
		Tools:       []*heddlev1.Tool{{Name: "kilo"}},
	}}})
	if w.receive().GetWelcome() == nil {
		c.t.Fatal("the first message is no Welcome")
	}
	return w
}

func (w *worker) send(m *heddlev1.AttachRequest) {
	if err := w.stream.Send(m); err != nil {
		w.t.Fatal(err)
	}
}

func (w *worker) receive() *heddlev1.AttachResponse {
	m := must(w.stream.Recv())
	w.leases = append(w.leases, m.GetLeases().GetLeases()...)
	if question := m.GetResolvePaths(); question != nil {
		answer := &heddlev1.PathsResolved{Run: question.GetRun(), Task: question.GetTask()}
		for _, path := range question.GetPaths() {
			answer.Paths = append(answer.Paths, &heddlev1.RealPath{Asked: path, Resolved: path})
		}
		w.send(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_PathsResolved{PathsResolved: answer}})
	}
	return m
}

func (w *worker) lease() *heddlev1.Lease {
	for len(w.leases) == 0 {
		w.receive()
	}
	lease := w.leases[0]
	w.leases = w.leases[1:]
	return lease
}

func inline(kind heddlev1.OutputKind, text string) *heddlev1.Output {
	return &heddlev1.Output{
		Inline:  []byte(text),
		Receipt: &heddlev1.ArtifactReceipt{Kind: kind, Sha256: digest.Of([]byte(text)).String(), Size: int64(len(text))},
	}
}

// success uploads the files that an attempt made, and returns its result.
func (w *worker) success(lease *heddlev1.Lease, stdout string, files map[string]string) *heddlev1.AttemptResult {
	blobs := blob.Memory{}
	result := succeeded(lease, stdout, files, blobs)
	w.upload(lease.GetAttempt(), blobs)
	return result
}

// enclosing returns a result that carries the files that an attempt made.
func enclosing(lease *heddlev1.Lease, files map[string]string) *heddlev1.AttemptResult {
	blobs := blob.Memory{}
	result := succeeded(lease, "", files, blobs)
	result.Enclosed = slices.Collect(maps.Values(blobs))
	return result
}

// succeeded returns a result, and adds what it names to blobs.
func succeeded(lease *heddlev1.Lease, stdout string, files map[string]string, blobs blob.Memory) *heddlev1.AttemptResult {
	changeset := blobs.Add(creating(blobs, files).Marshal())
	return &heddlev1.AttemptResult{
		Attempt:     lease.GetAttempt(),
		Run:         lease.GetRun(),
		Task:        lease.GetTask().GetId(),
		Termination: heddlev1.Termination_TERMINATION_EXITED,
		ExitCode:    new(int32(0)),
		Cleanup:     heddlev1.Cleanup_CLEANUP_CONFIRMED,
		Outputs: []*heddlev1.Output{
			inline(heddlev1.OutputKind_OUTPUT_KIND_STDOUT, stdout), inline(heddlev1.OutputKind_OUTPUT_KIND_STDERR, ""),
			{
				Receipt: &heddlev1.ArtifactReceipt{
					Kind:   heddlev1.OutputKind_OUTPUT_KIND_CHANGESET,
					Sha256: changeset.Digest.String(),
					Size:   changeset.Size,
				},
			},
		},
	}
}

func (w *worker) report(result *heddlev1.AttemptResult) heddlev1.ResultOutcome {
	w.send(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Result{Result: result}})
	for {
		if acks := w.receive().GetAcks().GetAcks(); acks != nil {
			return acks[0].GetOutcome()
		}
	}
}
