package runner_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/blob/transfer"
	"github.com/heddle-run/heddle/internal/wire/laptop"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner"
)

const (
	secret   = "line one of it\n\"two\"\nline three"
	patience = time.Minute
	// printsMuch has too much output for its result to enclose, so there is an upload.
	printsMuch = "seq 20000; "
)

// TestMain also plays a runner that can be killed.
func TestMain(m *testing.M) {
	runner.Init()
	if len(os.Args) == 3 && os.Args[1] == "runner" {
		fmt.Fprintln(os.Stderr, runner.Run(context.Background(), configIn(os.Args[2])))
		return
	}
	home, err := os.MkdirTemp("", "home")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(home)
	path := os.Getenv("PATH")
	os.Clearenv()
	for name, value := range map[string]string{
		"PATH": path, "HOME": home, "TMPDIR": home, "GIT_CONFIG_NOSYSTEM": "1", "MY_API_KEY": secret, "HEDDLE_TOKEN": "never-for-tasks",
	} {
		os.Setenv(name, value)
	}
	m.Run()
}

func configIn(dir string) runner.Config {
	return runner.Config{Dir: dir + "/state", Name: "here", Slots: 2, Laptop: &laptop.Runner{Socket: dir + "/socket", Run: "run", Pool: dir + "/pool"}}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func receive[T any](t testing.TB, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(patience):
		t.Fatalf("no %T arrived", value)
	}
	return value
}

// controller is the other end of the protocol, with the test making its decisions.
type controller struct {
	heddlev1.UnimplementedRunnerServiceServer
	heddlev1.UnimplementedBlobServiceServer
	heddlev1.UnimplementedSkillServiceServer
	t         testing.TB
	dir       string
	config    runner.Config
	lostAfter time.Duration
	blobs     *blob.Store
	streams   chan *stream
	appended  chan *heddlev1.AppendLogRequest
	// uploadFaults answer the next uploads.
	uploadFaults chan error
	// While uploadsFail is set every upload does, and says so on uploadTried.
	uploadsFail atomic.Bool
	uploadTried chan struct{}
	// cutAfter, if set, is the most blobs that one call gets through.
	cutAfter int
	// While honest is set it asks only for the blobs that it lacks. asked has those that it was asked about.
	honest atomic.Bool
	asked  sync.Map
	parcel atomic.Pointer[heddlev1.Parcel]

	mu       sync.Mutex
	landings []*heddlev1.Landing
}

func newController(t testing.TB) *controller {
	dir, err := os.MkdirTemp("", "") // A test's own folder is too long a path for a socket.
	must(t, err)
	dir, err = filepath.EvalSymlinks(dir)
	must(t, err)
	c := &controller{
		t: t, dir: dir, config: configIn(dir), lostAfter: time.Hour,
		streams: make(chan *stream), appended: make(chan *heddlev1.AppendLogRequest, 100), uploadFaults: make(chan error, 5),
		uploadTried: make(chan struct{}, 100),
	}
	c.blobs, err = blob.Open(dir + "/blobs")
	must(t, err)
	listener, err := net.Listen("unix", c.config.Laptop.Socket)
	must(t, err)
	server := grpc.NewServer(link.ServerOptions()...)
	heddlev1.RegisterRunnerServiceServer(server, c)
	heddlev1.RegisterBlobServiceServer(server, c)
	heddlev1.RegisterSkillServiceServer(server, c)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return c
}

// start runs a runner in this process, and returns how it ends.
func (c *controller) start(ctx context.Context) <-chan error {
	ended := make(chan error, 1)
	var running sync.WaitGroup
	running.Go(func() { ended <- runner.Run(ctx, c.config) })
	c.t.Cleanup(running.Wait)
	return ended
}

func (c *controller) serve() *stream {
	c.start(c.t.Context())
	return c.welcome()
}

type stream struct {
	*controller
	call     heddlev1.RunnerService_AttachServer
	hello    *heddlev1.Hello
	messages chan *heddlev1.AttachRequest
	end      chan error
}

func (c *controller) Attach(call heddlev1.RunnerService_AttachServer) error {
	first, err := call.Recv()
	if err != nil {
		return err
	}
	s := &stream{controller: c, call: call, hello: first.GetHello(), messages: make(chan *heddlev1.AttachRequest, 100), end: make(chan error, 1)}
	go func() {
		for message, err := call.Recv(); err == nil; message, err = call.Recv() {
			for _, content := range message.GetResult().GetEnclosed() {
				if _, err := blob.Put(c.blobs.NewWriter(), content); err != nil {
					c.t.Error(err)
				}
			}
			s.messages <- message
		}
	}()
	for offer := c.streams; ; offer = nil {
		select {
		case offer <- s:
		case err := <-s.end:
			return err
		case <-call.Context().Done():
			return nil
		}
	}
}

func (c *controller) welcome(stop ...string) *stream {
	c.t.Helper()
	s := receive(c.t, c.streams)
	s.send(&heddlev1.AttachResponse{Message: &heddlev1.AttachResponse_Welcome{Welcome: &heddlev1.Welcome{
		LostAfter: durationpb.New(c.lostAfter), HeartbeatInterval: durationpb.New(c.lostAfter / 4), Stop: stop,
	}}})
	return s
}

func (s *stream) send(message *heddlev1.AttachResponse) { must(s.t, s.call.Send(message)) }

func (s *stream) lease(leases ...*heddlev1.Lease) {
	s.send(&heddlev1.AttachResponse{Message: &heddlev1.AttachResponse_Leases{Leases: &heddlev1.LeaseBatch{Leases: leases}}})
}

func (s *stream) stop(l *heddlev1.Lease) {
	s.send(&heddlev1.AttachResponse{Message: &heddlev1.AttachResponse_Stop{Stop: &heddlev1.StopAttempt{Attempt: l.GetAttempt()}}})
}

func (s *stream) unanswered() *heddlev1.AttemptResult {
	s.t.Helper()
	for {
		if result := receive(s.t, s.messages).GetResult(); result != nil {
			return result
		}
	}
}

func (s *stream) result() *heddlev1.AttemptResult {
	s.t.Helper()
	result := s.unanswered()
	s.send(&heddlev1.AttachResponse{Message: &heddlev1.AttachResponse_Acks{Acks: &heddlev1.AckBatch{Acks: []*heddlev1.ResultAck{{Attempt: result.GetAttempt()}}}}})
	return result
}

func (s *stream) run(l *heddlev1.Lease) *heddlev1.AttemptResult {
	s.t.Helper()
	s.lease(l)
	return s.result()
}

func (c *controller) AppendLog(_ context.Context, r *heddlev1.AppendLogRequest) (*heddlev1.AppendLogResponse, error) {
	select {
	case c.appended <- r:
	default:
	}
	return &heddlev1.AppendLogResponse{Size: r.GetOffset() + int64(len(r.GetData()))}, nil
}

func (c *controller) GetLandings(_ context.Context, r *heddlev1.GetLandingsRequest) (*heddlev1.GetLandingsResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return &heddlev1.GetLandingsResponse{Landings: c.landings[r.GetAfter():][:1]}, nil
}

func (c *controller) GetHandoffs(context.Context, *heddlev1.GetHandoffsRequest) (*heddlev1.GetHandoffsResponse, error) {
	return &heddlev1.GetHandoffsResponse{Handoffs: []*heddlev1.Handoff{{Task: "earlier", Answer: "use buckets"}}}, nil
}

func (c *controller) SearchSkills(context.Context, *heddlev1.SearchSkillsRequest) (*heddlev1.SearchSkillsResponse, error) {
	return &heddlev1.SearchSkillsResponse{}, nil
}

func (c *controller) cut(blobs int) error {
	if c.cutAfter > 0 && blobs > c.cutAfter {
		return status.Error(codes.Unavailable, "the link was cut")
	}
	return nil
}

func (c *controller) FindMissingBlobs(_ context.Context, r *heddlev1.FindMissingBlobsRequest) (*heddlev1.FindMissingBlobsResponse, error) {
	if err := c.cut(len(r.GetSha256())); err != nil {
		return nil, err
	}
	missing := slices.DeleteFunc(r.GetSha256(), func(raw []byte) bool {
		c.asked.Store(digest.Digest(raw), true)
		return c.honest.Load() && c.blobs.Has(digest.Digest(raw))
	})
	return &heddlev1.FindMissingBlobsResponse{Sha256: missing}, nil
}

func (c *controller) UploadBlobs(call heddlev1.BlobService_UploadBlobsServer) error {
	if c.uploadsFail.Load() {
		c.uploadTried <- struct{}{}
		return status.Error(codes.Unavailable, "away")
	}
	select {
	case err := <-c.uploadFaults:
		return err
	default:
	}
	first, err := call.Recv()
	if err == nil {
		err = transfer.Receive(first, call.Recv, c.blobs.NewBatch(), func(digest.Digest) error { return nil })
	}
	if err != nil {
		return err
	}
	return call.SendAndClose(&heddlev1.UploadBlobsResponse{})
}

func (c *controller) DownloadBlobs(r *heddlev1.DownloadBlobsRequest, call heddlev1.BlobService_DownloadBlobsServer) error {
	if err := c.cut(len(r.GetSha256())); err != nil {
		return err
	}
	return transfer.Send(c.blobs, r.GetSha256(), call.Send)
}

func command(script string) *heddlev1.Lease {
	return &heddlev1.Lease{
		Attempt: rand.Text(), Run: "run", Number: 1,
		Task:      &heddlev1.TaskSpec{Id: "task", Work: &heddlev1.TaskSpec_Run{Run: script}},
		Workspace: &heddlev1.Workspace{Mode: heddlev1.WorkspaceMode_WORKSPACE_MODE_NONE},
	}
}

// unconfined is for tests of what a process can do only without a sandbox.
var unconfined = &heddlev1.Sandbox{Off: true}

// newMailbox returns the path of a file that is yet to be made, and a sandbox in which it can be.
func newMailbox(t testing.TB) (string, *heddlev1.Sandbox) {
	dir := t.TempDir()
	return filepath.Join(dir, "mail"), &heddlev1.Sandbox{Write: []string{dir}}
}

func (c *controller) put(data []byte) digest.Ref {
	ref, err := blob.Put(c.blobs.NewBatch(), data)
	must(c.t, err)
	return ref
}

// inSnapshot returns a lease in a workspace that holds a.txt and lock.
func (c *controller) inSnapshot(script string, writes ...string) *heddlev1.Lease {
	var files manifest.Changeset
	for _, name := range []string{"a.txt", "lock"} {
		ref := c.put([]byte("first " + name + "\n"))
		files = append(files, manifest.Entry{Path: name, After: manifest.File{Kind: heddlev1.FileKind_FILE_KIND_REGULAR, Digest: ref.Digest, Size: ref.Size}})
	}
	l := command(script)
	l.Task.Writes = writes
	l.Workspace = &heddlev1.Workspace{Mode: heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT, Path: "/project"}
	l.Snapshot = &heddlev1.Snapshot{TreeSha256: manifest.Encode(files, c.put).String()}
	return l
}

// land returns the new head.
func (c *controller) land(result *heddlev1.AttemptResult) uint32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	number := uint32(len(c.landings) + 1)
	c.landings = append(c.landings, &heddlev1.Landing{Number: number, ChangesetSha256: find(result, "changeset").GetReceipt().GetSha256()})
	return number
}

func find(result *heddlev1.AttemptResult, name string) *heddlev1.Output {
	for _, output := range result.GetOutputs() {
		if output.GetReceipt().GetName() == name {
			return output
		}
	}
	return nil
}

// output returns the bytes that a receipt names, as the controller has them.
func (c *controller) output(result *heddlev1.AttemptResult, name string) string {
	c.t.Helper()
	output := find(result, name)
	d, err := digest.Parse(output.GetReceipt().GetSha256())
	if err != nil {
		c.t.Fatalf("no %s in %v", name, result)
	}
	if digest.Of(output.GetInline()) == d {
		return string(output.GetInline())
	}
	data, err := blob.Read(c.blobs, d, output.GetReceipt().GetSize())
	must(c.t, err)
	return string(data)
}

// outline is a result in one line.
func outline(r *heddlev1.AttemptResult) string {
	words := []string{strings.TrimPrefix(r.GetTermination().String(), "TERMINATION_"), r.GetSignal()}
	if r.ExitCode != nil {
		words = append(words, fmt.Sprint(r.GetExitCode()))
	}
	if r.GetHandedBack() {
		words = append(words, "handed back")
	}
	if r.GetVerdict() != heddlev1.Verdict_VERDICT_UNSPECIFIED {
		words = append(words, r.GetVerdict().String())
	}
	line := strings.Join(strings.Fields(strings.Join(words, " ")), " ")
	if f := r.GetFailure(); f != nil {
		line += " " + strings.TrimPrefix(f.GetKind().String(), "FAILURE_KIND_") + ": " + f.GetMessage()
	}
	return line
}

// expect compares a result's outline with want, in which * stands for any text.
func expect(t testing.TB, r *heddlev1.AttemptResult, want string) {
	t.Helper()
	got := outline(r)
	if start, end, open := strings.Cut(want, "*"); got != want && (!open || !strings.HasPrefix(got, start) || !strings.Contains(got, end)) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func same[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}
