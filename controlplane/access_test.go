package controlplane_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/wire/link"
	"github.com/heddle-run/heddle/internal/wire/pki"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	runnerKind = heddlev1.CallerKind_CALLER_KIND_RUNNER
	userKind   = heddlev1.CallerKind_CALLER_KIND_USER
)

// beyondAdmins says who else may make a call. It is written apart from the
// controller's own table, so that a slip in either shows.
var beyondAdmins = map[string]string{
	"Enrol":                                         "user viewer runner controller revoked",
	"GetController RenewCertificate":                "user viewer runner",
	"DownloadBlobs SearchSkills ReadSkill":          "user viewer runner",
	"FindMissingBlobs UploadBlobs":                  "user runner",
	"Attach AppendLog NoteSkill NotePush":           "user runner",
	"GetLandings GetHandoffs GetInputs GetParcel":   "user runner",
	"GetRun ListRuns ListTasks ListLandings":        "user viewer",
	"WatchRun GetEdits ReadOutput ListInPlaceTasks": "user viewer",
	"CreateLink SignIn SignOut":                     "user viewer",
	"ListRunners ListClaims":                        "user viewer",
	"ListProducers ListSkills":                      "user viewer",
	"GetCluster":                                    "user viewer controller",
	"GetClusterAuthority AddNode":                   "controller",
	"SubmitRun CancelRun DecideApproval Tell":       "user",
	"TakeTask GetTakenTask":                         "user",
	"FinishTask ReleaseTask":                        "user",
	"PutProducer RemoveProducer":                    "user",
	"ListTriggers ListPullRequests":                 "user viewer",
	"AddTrigger FireTrigger":                        "user",
	"PauseTrigger RemoveTrigger":                    "user",
	"GetUsage ListLimits":                           "user viewer",
	"SetLimit RemoveLimit":                          "",
	"PutSkills RemoveSkill":                         "user",
	"Leave":                                         "runner",
}

// knock makes a call with an empty message, and returns how it ended.
func (c *caller) knock(method protoreflect.MethodDescriptor) error {
	ctx, cancel := context.WithCancel(c.t.Context())
	defer cancel()
	stream := must(c.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true},
		"/"+string(method.Parent().FullName())+"/"+string(method.Name())))
	_, _ = stream.SendMsg(&emptypb.Empty{}), stream.CloseSend() // RecvMsg has the status.
	if err := stream.RecvMsg(&emptypb.Empty{}); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func TestEveryCallAgainstEveryKindOfCaller(t *testing.T) {
	c := startController(t)
	callers := map[string]*caller{"revoked": c.join(userKind, "revoked")}
	must(c.admin.RevokeMember(t.Context(), &heddlev1.RevokeMemberRequest{Name: "revoked"}))
	for _, name := range words.All[heddlev1.CallerKind]() {
		callers[name] = c.join(must(words.Parse[heddlev1.CallerKind](name)), name)
	}
	allowed := map[string][]string{}
	for methods, kinds := range beyondAdmins {
		for _, method := range strings.Fields(methods) {
			allowed[method] = strings.Fields(kinds)
		}
	}
	protoregistry.GlobalFiles.RangeFilesByPackage("heddle.v1", func(file protoreflect.FileDescriptor) bool {
		for s := range file.Services().Len() {
			for m := range file.Services().Get(s).Methods().Len() {
				method := file.Services().Get(s).Methods().Get(m)
				for name, who := range callers {
					err := who.knock(method)
					denied := status.Code(err) == codes.PermissionDenied || status.Code(err) == codes.Unauthenticated
					leaves := method.Name() == "Leave"
					if leaves && err == nil {
						callers[name] = c.join(runnerKind, name)
					}
					may := name == "admin" && !leaves || slices.Contains(allowed[string(method.Name())], name)
					if denied == may || status.Code(err) == codes.Unimplemented {
						t.Errorf("%s calls %s, and gets %v", name, method.Name(), err)
					}
				}
				delete(allowed, string(method.Name()))
			}
		}
		return true
	})
	if len(allowed) > 0 {
		t.Errorf("these calls do not exist: %v", allowed)
	}
}

func TestRevokeCutsLiveStreamsAndLandsNothing(t *testing.T) {
	c := startController(t)
	user := c.join(userKind, "alice")
	run, other := user.submit(nil, task("a", ".")), task("waits")
	other.RunsOn = map[string]string{"os": "none"}
	watch := must(user.WatchRun(t.Context(), &heddlev1.WatchRunRequest{Run: user.submit(nil, other), Follow: true}))
	must(watch.Recv())
	w := c.join(runnerKind, "build-1").attach()
	w.lease()

	for name, recv := range map[string]func() error{
		"build-1": func() error { _, err := w.stream.Recv(); return err },
		"alice":   func() error { _, err := watch.Recv(); return err },
	} {
		must(c.admin.RevokeMember(t.Context(), &heddlev1.RevokeMemberRequest{Name: name}))
		err := recv()
		for err == nil {
			err = recv()
		}
		if status.Code(err) != codes.Unauthenticated {
			t.Errorf("the stream of %s ended with %v", name, err)
		}
	}
	if got := c.admin.task(run, "a"); got.GetState() != heddlev1.TaskState_TASK_STATE_FAILED ||
		!strings.Contains(got.GetReason(), "build-1 was revoked by") {
		t.Errorf("the revoked runner's task is %v", got)
	}
	var acts []string
	for _, act := range must(c.admin.ListHistory(t.Context(), &heddlev1.ListHistoryRequest{AfterSeq: 2})).GetActs() {
		acts = append(acts, words.Of(act.GetKind())+" by "+strings.Replace(act.GetActorId(), "admin", "socket", 1)[:6])
	}
	if len(acts) != 4 || acts[0] != "token created by socket" || !strings.HasPrefix(acts[1], "member joined") ||
		acts[3] != "member revoked by socket" {
		t.Errorf("the history ends with %q", acts)
	}
}

func TestTheHistoryHasAProducersPrice(t *testing.T) {
	c := startController(t)
	for want, price := range map[string]*heddlev1.Price{
		"cost free-local":          nil,
		"price 0,0":                {},
		"price 3,15, cached 0.3,4": {Input: 3, Output: 15, CacheRead: new(0.3), CacheWrite: new(4.0)},
	} {
		p := &heddlev1.Producer{Name: rand.Text(), Model: "small", BaseUrl: "http://127.0.0.1:1/v1", Price: price}
		must(heddlev1.NewRosterServiceClient(c.admin.conn).PutProducer(t.Context(), &heddlev1.PutProducerRequest{Producer: p}))
		acts := must(c.admin.ListHistory(t.Context(), &heddlev1.ListHistoryRequest{})).GetActs()
		if last := acts[len(acts)-1].String(); !strings.Contains(last, want) {
			t.Errorf("the history ends with %s, which lacks %q", last, want)
		}
	}
}

func TestFailedEnrolmentsAreRateLimitedAndGoodOnesAreNot(t *testing.T) {
	c := startController(t)
	text := must(c.admin.CreateToken(t.Context(), &heddlev1.CreateTokenRequest{
		Secret: []byte(rand.Text()[:pki.SecretSize]), Kind: runnerKind, Uses: 50, Ttl: durationpb.New(time.Hour),
	})).GetText()
	join := func(token string) error {
		_, err := link.Join(t.Context(), link.JoinRequest{
			Token: token, DefaultName: "host", Runner: true, File: filepath.Join(t.TempDir(), "identity"),
		})
		return err
	}
	for range 50 {
		if err := join(text); err != nil {
			t.Fatal(err)
		}
	}
	guess := must(pki.ParseToken(text))
	guess.Secret[0]++
	counts := map[codes.Code]int{}
	for counts[codes.ResourceExhausted] == 0 && counts[codes.Unauthenticated] < 1000 {
		counts[status.Code(join(guess.String()))]++
	}
	if counts[codes.ResourceExhausted] == 0 || counts[codes.Unauthenticated] < 10 {
		t.Errorf("guesses ended in %v", counts)
	}
}
