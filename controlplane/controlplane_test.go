package controlplane_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/controlplane"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/feature"
	"github.com/heddle-run/heddle/internal/dev/e2e/port"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/blob/transfer"
	"github.com/heddle-run/heddle/internal/wire/link"
	"github.com/heddle-run/heddle/internal/wire/pki"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	asRunner = heddlev1.CallerKind_CALLER_KIND_RUNNER
	asUser   = heddlev1.CallerKind_CALLER_KIND_USER
)

type files = map[string]string

func wantCode(t *testing.T, what string, err error, code codes.Code) {
	t.Helper()
	if status.Code(err) != code {
		t.Errorf("%s: got %v, want %v", what, err, code)
	}
}

func TestContractEightWritersLeaveAGapFreeJournal(t *testing.T) {
	const writers, each = 8, 200
	admin := startController(t).admin
	var tasks []*heddlev1.TaskSpec
	for i := range writers * each {
		tasks = append(tasks, task(fmt.Sprint("t", i)))
	}
	run := admin.submit(nil, tasks...)

	var group sync.WaitGroup
	for writer := range writers {
		group.Go(func() {
			for _, spec := range tasks[writer*each : (writer+1)*each] {
				must(admin.CancelRun(t.Context(), &heddlev1.CancelRunRequest{Run: run, Task: spec.GetId()}))
			}
		})
	}
	group.Wait()

	requested := map[string]bool{}
	for i, event := range admin.journal(run) {
		if event.GetSeq() != uint64(i+1) {
			t.Fatalf("entry %d has seq %d", i+1, event.GetSeq())
		}
		if event.GetKind() == heddlev1.EventKind_EVENT_KIND_CANCEL_REQUESTED {
			requested[event.GetTask()] = true
		}
	}
	if len(requested) != writers*each {
		t.Errorf("the journal has %d of the writers' %d entries", len(requested), writers*each)
	}
}

func TestContractControllerRepeatsPreflight(t *testing.T) {
	admin := startController(t).admin
	tree := files{"src/a": "a", "out": "-> ../elsewhere", "alias": "-> src"}
	looping := task("loop")
	looping.Needs = []string{"loop"}
	_, err := admin.SubmitRun(t.Context(), admin.prepare(tree,
		task("fine", "src"), task("up", "../x"), task("link", "out/x"), task("unresolved", "alias/a"), looping))
	wantCode(t, "a plan with four faults", err, codes.InvalidArgument)
	for _, fault := range []string{"../x", "out/x", "alias/a", "loop -> loop"} {
		if !strings.Contains(status.Convert(err).Message(), fault) {
			t.Errorf("the refusal does not name %s: %v", fault, err)
		}
	}

	incomplete := admin.prepare(tree, task("fine", "src"))
	incomplete.Snapshot.TreeSha256 = digest.Of([]byte("never uploaded")).String()
	_, err = admin.SubmitRun(t.Context(), incomplete)
	wantCode(t, "a snapshot that is not there", err, codes.InvalidArgument)
	if runs := must(admin.ListRuns(t.Context(), &heddlev1.ListRunsRequest{})).GetRuns(); len(runs) != 0 {
		t.Errorf("refused submissions left %v", runs)
	}
}

func TestControllerChecksEveryResultItself(t *testing.T) {
	c := startController(t)
	w := c.join(asRunner, "one").attach()
	for _, tc := range []struct {
		name   string
		made   files
		spoil  func(*heddlev1.AttemptResult)
		reason string
	}{
		{name: "src does not contain src-old", made: files{"src-old/x": "x"}, reason: "src-old/x"},
		{name: "a protected file", made: files{"src/a_test": "x"}, reason: "protects: src/a_test"},
		{name: "under .git", made: files{"src/.git/config": "x"}, reason: ".git"},
		{name: "below a symlink", made: files{"src/link/x": "x"}, reason: "src/link"},
		{name: "only another letter case", made: files{"src/README": "x"}, reason: "src/README"},
		{name: "no stdout", spoil: func(r *heddlev1.AttemptResult) { r.Outputs = r.Outputs[1:] }, reason: "no receipt"},
		{name: "other bytes than the receipt", spoil: func(r *heddlev1.AttemptResult) {
			r.Outputs[0].Inline = []byte("no")
		}, reason: "do not match"},
		{name: "a blob that was never sent", spoil: func(r *heddlev1.AttemptResult) {
			r.Outputs[0].Inline = nil
		}, reason: "not found"},
		{name: "a bad exit and no failure", spoil: func(r *heddlev1.AttemptResult) {
			r.ExitCode = new(int32(3))
		}, reason: "exit status 3"},
		{
			name:   "no exit and no failure",
			spoil:  func(r *heddlev1.AttemptResult) { r.ExitCode = nil },
			reason: "no exit status",
		},
		{name: "a signal and no failure", spoil: func(r *heddlev1.AttemptResult) {
			r.Termination = heddlev1.Termination_TERMINATION_SIGNALED
		}, reason: "no exit status"},
		{name: "a failure without a message", spoil: func(r *heddlev1.AttemptResult) {
			r.Failure = &heddlev1.Failure{}
		}, reason: "without a message"},
	} {
		spec := task("t", "src")
		spec.Protect = []string{"**/*_test"}
		run := c.admin.submit(files{"src/readme": "r", "src/link": "-> /etc"}, spec)
		result := w.success(w.lease(), "ok", tc.made)
		if tc.spoil != nil {
			tc.spoil(result)
		}
		w.report(result)
		got := c.admin.task(run, "t")
		if got.GetState() != heddlev1.TaskState_TASK_STATE_FAILED || !strings.Contains(got.GetReason(), tc.reason) ||
			got.GetAttempts()[0].GetLanding() != 0 {
			t.Errorf("%s: the task is %v", tc.name, got)
		}
	}
}

func TestContractCheckpointsHandoffsAndEvidenceSurviveARestart(t *testing.T) {
	c := startController(t)
	runner := c.join(asRunner, "one")
	second := agent("second", "b")
	second.Needs, second.MaxRetries = []string{"first"}, new(uint32(1))
	run := c.admin.submit(nil, task("first", "a"), second)
	w := runner.attach()
	w.report(w.success(w.lease(), "made a", files{"a": "1"}))
	failure := w.success(w.lease(), "", files{"b": "half"})
	failure.Failure = &heddlev1.Failure{Kind: heddlev1.FailureKind_FAILURE_KIND_VERIFY, Message: "verify failed"}
	w.report(failure)

	c.stop()
	c.start()
	runner.reconnect()
	c.admin.reconnect()

	lease := runner.attach().lease()
	if lease.GetCheckpointSha256() != failure.GetOutputs()[2].GetReceipt().GetSha256() ||
		lease.GetLastFailure() != "verify failed" || lease.GetHead() != 1 {
		t.Errorf("the retry's lease is %v", lease)
	}
	remote := transfer.Remote{Client: runner, Attempt: lease.GetAttempt()}
	if got, err := blob.Read(remote.Source(t.Context()), digest.Of([]byte("half")), 10); string(got) != "half" {
		t.Errorf("the checkpoint's file is %q, %v", got, err)
	}
	handoff := must(runner.GetHandoffs(t.Context(), &heddlev1.GetHandoffsRequest{Attempt: lease.GetAttempt()})).GetHandoffs()[0]
	if handoff.GetAnswer() != "made a" || handoff.GetChanged().GetPaths()[0] != "a" {
		t.Errorf("the handoff is %v", handoff)
	}
	attempt := c.admin.task(run, "first").GetAttempts()[0]
	receipt := attempt.GetReceipts()[0]
	stream := must(c.admin.ReadOutput(t.Context(), &heddlev1.ReadOutputRequest{
		Run: run, Task: "first", Attempt: 1, Kind: receipt.GetKind(),
	}))
	if digest.Of(must(stream.Recv()).GetData()).String() != receipt.GetSha256() ||
		receipt.GetRun() != run || receipt.GetTask() != "first" || receipt.GetAttempt() != attempt.GetId() ||
		receipt.GetRunner() != "one" {
		t.Errorf("the receipt is %v", receipt)
	}
}

func TestResultIsAcceptedOnceAndOnlyFromItsHolder(t *testing.T) {
	c := startController(t)
	holder := c.join(asRunner, "holder").attach()
	run := c.admin.submit(nil, task("t", "a"))
	result := holder.success(holder.lease(), "", files{"a": "1"})
	for _, step := range []struct {
		from *worker
		want heddlev1.ResultOutcome
	}{
		{c.join(asRunner, "other").attach(), heddlev1.ResultOutcome_RESULT_OUTCOME_STALE},
		{holder, heddlev1.ResultOutcome_RESULT_OUTCOME_ACCEPTED},
		{holder, heddlev1.ResultOutcome_RESULT_OUTCOME_DUPLICATE},
	} {
		if got := step.from.report(result); got != step.want {
			t.Errorf("got %v, want %v", got, step.want)
		}
	}
	if head := must(c.admin.GetRun(t.Context(), &heddlev1.GetRunRequest{Run: run})).GetRun().GetHead(); head != 1 {
		t.Errorf("%d changesets landed", head)
	}
}

func TestRunnerReadsOnlyTheBlobsOfItsOwnLiveAttempt(t *testing.T) {
	c := startController(t)
	w, other := c.join(asRunner, "one").attach(), c.join(asRunner, "two")
	c.admin.submit(files{"f": "ours"}, task("t"))
	lease := w.lease()
	c.admin.submit(files{"f": "theirs"}, task("t"))
	read := func(from *caller, attempt, content string) error {
		_, err := blob.Read(transfer.Remote{Client: from, Attempt: attempt}.Source(t.Context()),
			digest.Of([]byte(content)), 10)
		return err
	}
	wantCode(t, "its own run's blob", read(w.caller, lease.GetAttempt(), "ours"), codes.OK)
	wantCode(t, "another run's blob", read(w.caller, lease.GetAttempt(), "theirs"), codes.PermissionDenied)
	wantCode(t, "another runner's attempt", read(other, lease.GetAttempt(), "ours"), codes.PermissionDenied)
	wantCode(t, "no attempt", read(w.caller, "", "ours"), codes.FailedPrecondition)
	w.report(w.success(lease, "", nil))
	wantCode(t, "an attempt that has ended", read(w.caller, lease.GetAttempt(), "ours"), codes.FailedPrecondition)
}

func TestCallersAreHeldToTheirKind(t *testing.T) {
	c := startController(t)
	alice, bob := c.join(asUser, "alice"), c.join(asUser, "bob")
	viewer, runner := c.join(heddlev1.CallerKind_CALLER_KIND_VIEWER, "wall"), c.join(asRunner, "one")
	run := alice.submit(nil, task("t"))

	_, err := viewer.GetRun(t.Context(), &heddlev1.GetRunRequest{Run: run[:6]})
	wantCode(t, "a viewer reads", err, codes.OK)
	_, err = runner.GetRun(t.Context(), &heddlev1.GetRunRequest{Run: run})
	wantCode(t, "a runner reads", err, codes.PermissionDenied)
	_, err = bob.GetRun(t.Context(), &heddlev1.GetRunRequest{Run: "last"})
	wantCode(t, "another user's last", err, codes.NotFound)
	_, err = alice.CreateToken(t.Context(), &heddlev1.CreateTokenRequest{})
	wantCode(t, "a user makes a token", err, codes.PermissionDenied)
	for name, who := range map[string]*caller{"a viewer": viewer, "another user": bob} {
		_, err = who.CancelRun(t.Context(), &heddlev1.CancelRunRequest{Run: run})
		wantCode(t, name+" cancels", err, codes.PermissionDenied)
	}
	stream := must(bob.Attach(t.Context()))
	hello := &heddlev1.Hello{Features: feature.Supported(), Protocol: link.Protocol, Incarnation: "i", MachineId: "m", Slots: 1, OnlyRun: run}
	if err := stream.Send(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Hello{Hello: hello}}); err != nil {
		t.Fatal(err)
	}
	_, err = stream.Recv()
	wantCode(t, "a user's runner asks for another's run", err, codes.PermissionDenied)

	c.join(asRunner, "one")
	_, err = runner.GetController(t.Context(), &heddlev1.GetControllerRequest{})
	wantCode(t, "a certificate whose name was taken over", err, codes.Unauthenticated)
}

func TestJoinTrustsOnlyThePinnedAuthority(t *testing.T) {
	c := startController(t)
	text := c.token(asUser)
	wrongAuthority, wrongSecret := must(pki.ParseToken(text)), must(pki.ParseToken(text))
	wrongAuthority.Authority[0]++
	wrongSecret.Secret[0]++
	join := func(token string) error {
		_, err := link.Join(t.Context(), link.JoinRequest{
			Token: token, Name: "me", File: filepath.Join(t.TempDir(), "identity"),
		})
		return err
	}
	wantCode(t, "another authority", join(wrongAuthority.String()), codes.Unauthenticated)
	wantCode(t, "another secret", join(wrongSecret.String()), codes.Unauthenticated)
	wantCode(t, "cut short", join(text[:len(text)-4]), codes.Unauthenticated)
	wantCode(t, "the token, with a newline", join(text+"\r\n"), codes.OK)
	wantCode(t, "the token again", join(text), codes.Unauthenticated)
}

func TestSubmittingAgainFindsTheRun(t *testing.T) {
	admin := startController(t).admin
	request := admin.prepare(nil, task("t"))
	request.IdempotencyKey = "nightly"
	run := must(admin.SubmitRun(t.Context(), request)).GetRun().GetId()
	sameKey := admin.prepare(nil, task("other"))
	sameKey.IdempotencyKey = "nightly"
	for _, when := range []string{"while it runs", "after it ended"} {
		for _, again := range []*heddlev1.SubmitRunRequest{request, sameKey} {
			reply := must(admin.SubmitRun(t.Context(), again))
			if got := reply.GetRun().GetId(); got != run {
				t.Errorf("%s: got run %s, want %s", when, got, run)
			}
			if warned := len(reply.GetWarnings()) > 0; warned != (again == sameKey) {
				t.Errorf("%s: the warnings are %q", when, reply.GetWarnings())
			}
		}
		must(admin.CancelRun(t.Context(), &heddlev1.CancelRunRequest{Run: run}))
	}
}

func TestListingsArePaged(t *testing.T) {
	admin := startController(t).admin
	var tasks []*heddlev1.TaskSpec
	for i := range 1200 {
		tasks = append(tasks, task(fmt.Sprint("t", i)))
	}
	request := &heddlev1.ListTasksRequest{Run: admin.submit(nil, tasks...)}
	seen, pages := 0, 0
	for ; pages == 0 || request.GetPageToken() != ""; pages++ {
		page := must(admin.ListTasks(t.Context(), request))
		for _, got := range page.GetTasks() {
			if got.GetId() != tasks[seen].GetId() || got.GetWaiting() != heddlev1.WaitKind_WAIT_KIND_RUNNER {
				t.Fatalf("task %d is %v", seen, got)
			}
			seen++
		}
		request.PageToken = page.GetNextPageToken()
	}
	if seen != len(tasks) || pages < 2 {
		t.Errorf("got %d tasks in %d pages", seen, pages)
	}
}

func TestUserCannotSpeakForTheRunnerOfAnothersFinishedRun(t *testing.T) {
	c := startController(t)
	alice, bob := c.join(asUser, "alice"), c.join(asUser, "bob")
	run := alice.submit(nil, task("t"))
	must(alice.CancelRun(t.Context(), &heddlev1.CancelRunRequest{Run: run}))
	for who, want := range map[*caller]codes.Code{alice: codes.OK, bob: codes.PermissionDenied} {
		stream := must(who.Attach(t.Context()))
		hello := &heddlev1.Hello{Features: feature.Supported(), Protocol: link.Protocol, Incarnation: "i", MachineId: "m", Slots: 1, OnlyRun: run}
		if err := stream.Send(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Hello{Hello: hello}}); err != nil {
			t.Fatal(err)
		}
		_, err := stream.Recv()
		wantCode(t, "the answer", err, want)
	}
}

func TestClosingAServerThatNeverServedFreesItsFolderAndAddress(t *testing.T) {
	config := controlplane.Config{Dir: t.TempDir(), Listen: port.Loopback()}
	for range 2 {
		server := must(controlplane.Open(t.Context(), config))
		if err := errors.Join(server.Close(), server.Close()); err != nil {
			t.Fatal(err)
		}
	}
}

func TestEnclosedBlobsAreTakenOnlyFromTheLeasesHolder(t *testing.T) {
	c := startController(t)
	holder := c.join(asRunner, "holder").attach()
	run := c.admin.submit(nil, task("a", "out"))
	lease := holder.lease()
	report := func(w *worker, content string) (_ heddlev1.ResultOutcome, stored bool) {
		outcome, sum := w.report(enclosing(lease, files{"out": content})), digest.Of([]byte(content))
		missing := must(c.admin.FindMissingBlobs(t.Context(), &heddlev1.FindMissingBlobsRequest{
			Sha256: [][]byte{sum[:]},
		}))
		return outcome, len(missing.GetSha256()) == 0
	}

	if outcome, stored := report(c.join(asRunner, "other").attach(),
		"planted"); outcome != heddlev1.ResultOutcome_RESULT_OUTCOME_STALE || stored {
		t.Errorf("another runner's result is %v, and its file stored: %v", outcome, stored)
	}
	if outcome, stored := report(holder, "made"); outcome != heddlev1.ResultOutcome_RESULT_OUTCOME_ACCEPTED || !stored {
		t.Errorf("the holder's result is %v, and its file stored: %v", outcome, stored)
	}
	if attempt := c.admin.task(run, "a").GetAttempts()[0]; attempt.GetLanding() != 1 {
		t.Errorf("nothing landed: %v", attempt)
	}
}

func TestEnclosedBlobsThatCannotBeStoredFailTheirAttempt(t *testing.T) {
	c := startController(t)
	w := c.join(asRunner, "one").attach()
	run := c.admin.submit(nil, task("a", "out"))
	// A file in the folder's place stops root too.
	staging := filepath.Join(c.config.Dir, "blobs", "tmp")
	must(0, errors.Join(os.RemoveAll(staging), os.WriteFile(staging, nil, 0o600)))

	w.report(enclosing(w.lease(), files{"out": "made"}))
	attempt := c.admin.task(run, "a").GetAttempts()[0]
	if failure := attempt.GetFailure(); failure.GetKind() != heddlev1.FailureKind_FAILURE_KIND_HOST ||
		!strings.Contains(failure.GetMessage(), "cannot store") || attempt.GetLanding() != 0 {
		t.Errorf("the attempt is %v", attempt)
	}
}

func TestWatchingOnlyTheEndGivesOneEvent(t *testing.T) {
	c := startController(t)
	w := c.join(asRunner, "one").attach()
	request := &heddlev1.WatchRunRequest{Run: c.admin.submit(nil, task("a", "out")), Follow: true, OnlyEnd: true}
	early := must(c.admin.WatchRun(t.Context(), request))
	unasked := must(c.admin.WatchRun(t.Context(), &heddlev1.WatchRunRequest{
		Run: request.GetRun(), Follow: true, OnlyEndUntilAsked: true,
	}))
	w.report(w.success(w.lease(), "", files{"out": "made"}))
	late := must(c.admin.WatchRun(t.Context(), request))
	for _, stream := range []heddlev1.RunService_WatchRunClient{early, unasked, late} {
		var events []*heddlev1.Event
		drain(stream.Recv, func(page *heddlev1.WatchRunResponse) { events = append(events, page.GetEvents()...) })
		if len(events) != 1 || events[0].GetKind() != heddlev1.EventKind_EVENT_KIND_RUN_FINISHED {
			t.Errorf("the events are %v", events)
		}
	}
}
