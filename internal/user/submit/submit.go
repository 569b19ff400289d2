// Package submit owns the one way from a plan's file to a run. Every front end
// checks, submits and retries through it, and only parses and prints.
package submit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/internal/base/abandon"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/change"
	"github.com/heddle-run/heddle/internal/user/runs"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// submitGrace lets an interrupted caller learn of a run that has started,
	// so that it can be cancelled.
	submitGrace = 5 * time.Second
)

// Request is all that a user can say about a run that is to start.
type Request struct {
	Source
	// RetryOf, if set, is an earlier run. The new one starts from its snapshot, and
	// keeps what succeeded apart from the tasks in Redo. It has the same plan, unless
	// Source gives a File or Data.
	RetryOf *heddlev1.Run
	Redo    []string
	// Allow is added to the writes of the tasks in Redo.
	Allow []string
	// ByHand leaves those tasks to the caller, in place.
	ByHand bool
	// Rebase takes the workspace as it is now in place of that run's snapshot, and keeps
	// the changes that still apply.
	Rebase bool
	// Revision, if set, keeps all of that run's work, and has agents go on from it. Its tasks
	// may name a for_each.
	Revision *heddlev1.Revision
	// Fresh starts the agents of a retry without their checkpoints.
	Fresh bool
	// InPlace says who does the tasks whose role has no tool. It may be unspecified.
	InPlace heddlev1.InPlaceMode
	// Attended says that a person submits, who would rather not do those tasks.
	Attended bool
	// Destination, if set, is where the caller will apply the change. What would
	// fail there is refused before the work is done.
	Destination    *change.Destination
	Timeout        time.Duration
	IdempotencyKey string
	// Slots is for a laptop's runner. Zero is the default.
	Slots int
	// Sandbox is the mode of the run's own runner. If it is unspecified, SandboxVariable gives it.
	Sandbox heddlev1.SandboxMode
	// Allowance, if set, bounds what the plan may ask for. It is for a submitter that is not the user.
	Allowance *Allowance
}

// ForEach returns the request for each of some repositories.
func (r Request) ForEach(repos []string) (requests []Request, _ error) {
	seen := map[string]bool{}
	for _, address := range repos {
		url, err := repo.Parse(address)
		if err != nil {
			return nil, caller.Invalid("%w", err)
		}
		if seen[url.String()] {
			return nil, caller.Invalid("the repository %s is named twice", url)
		}
		seen[url.String()] = true
		one := r
		one.Repo = address
		if r.IdempotencyKey != "" && len(repos) > 1 {
			one.IdempotencyKey += " " + url.String()
		}
		requests = append(requests, one)
	}
	return requests, nil
}

// Submitted is a run that the controller has accepted.
type Submitted struct {
	Run      *heddlev1.Run
	Warnings []string
	// Repeated says that the idempotency key named an earlier run.
	Repeated bool
	// InPlace has the ids of the tasks whose role has no tool.
	InPlace []string
}

// Start compiles a plan, sends it with its workspace, and starts the run. For a new
// run, conn need not be connected yet: a broken plan then starts no controller. With
// an error there may be a run all the same, whose background runner did not start.
func Start(ctx context.Context, conn *caller.Conn, r Request) (Submitted, error) {
	p, err := r.plan(ctx, conn)
	if err != nil {
		return Submitted{}, err
	}
	if err := findOrigin(ctx, p); err != nil {
		return Submitted{}, err
	}
	if r.Sandbox, err = SandboxMode(r.Sandbox); err != nil {
		return Submitted{}, err
	}
	if err := r.CheckAsks(ctx, conn, p); err != nil {
		return Submitted{}, err
	}
	if err := r.checkDestination(ctx, conn, p); err != nil {
		return Submitted{}, err
	}
	fallback, err := r.chooseInPlace(ctx, conn, p)
	if err != nil {
		return Submitted{}, err
	}
	sent := newSentBlobs(conn, p.GetWorkspace().GetPath())
	submitted, err := r.submit(ctx, conn, p, sent)
	// The controller may have removed what it was sent before.
	if submitted.Run == nil && errors.Is(err, caller.ErrInvalid) && sent.doubt() {
		submitted, err = r.submit(ctx, conn, p, sent)
	}
	if submitted.Run != nil {
		submitted.InPlace = inPlaceIDs(p)
		submitted.Warnings = slices.Concat(advice(p), fallback, r.sandboxWarnings(conn, submitted), submitted.Warnings)
	}
	return submitted, err
}

func (r Request) submit(ctx context.Context, conn *caller.Conn, p *heddlev1.Plan, sent *sentBlobs) (Submitted, error) {
	request := r.message(p)
	warnings, err := r.send(ctx, conn, request, p, sent)
	if err != nil {
		return Submitted{}, err
	}
	if conn.Laptop() {
		request.EnvironmentDigest = environmentDigest(request.GetId(), os.Environ(), r.Sandbox)
	}
	addTrace(conn, request)
	submitted, err := launch(ctx, conn, request, p, runs.Choices{Slots: r.Slots, Sandbox: r.Sandbox})
	submitted.Warnings = append(warnings, submitted.Warnings...)
	return submitted, err
}

func (r Request) plan(ctx context.Context, conn *caller.Conn) (*heddlev1.Plan, error) {
	if r.RetryOf != nil {
		return r.retryPlan(ctx, conn)
	}
	laptop, err := conn.OnLaptop(ctx)
	if err != nil {
		return nil, err
	}
	return abandon.IfEnded(ctx, func() (*heddlev1.Plan, error) { return Compile(r.Source, laptop) })
}

func (r Request) checkDestination(ctx context.Context, conn *caller.Conn, p *heddlev1.Plan) error {
	if r.Destination == nil {
		return nil
	}
	branchExists, err := r.Destination.Reserve(ctx, conn, p.GetWorkspace(), r.RetryOf)
	// A repeated submission may find the branch that it made itself.
	if err == nil && branchExists && r.IdempotencyKey == "" {
		return caller.Conflict("the branch %s already exists; choose another name, or delete it", r.Destination.Branch)
	}
	return err
}

// message chooses the run's id, which makes the call safe to repeat.
func (r Request) message(p *heddlev1.Plan) *heddlev1.SubmitRunRequest {
	request := &heddlev1.SubmitRunRequest{
		Id:             link.NewRunID(),
		MachineId:      host.MachineID(),
		IdempotencyKey: r.IdempotencyKey,
		RetryOf:        r.RetryOf.GetId(),
		Allow:          r.Allow,
		ByHand:         r.ByHand,
		Fresh:          r.Fresh,
		Rebase:         r.Rebase,
	}
	if r.Timeout != 0 {
		request.Timeout = durationpb.New(r.Timeout)
	}
	for _, name := range r.Redo {
		request.Redo = append(request.Redo, idsNamed(p, name)...)
	}
	if r.Revision != nil {
		request.Revise = &heddlev1.Revision{Comment: r.Revision.GetComment()}
		for _, name := range r.Revision.GetTasks() {
			request.Revise.Tasks = append(request.Revise.Tasks, idsNamed(p, name)...)
		}
	}
	return request
}

// send connects, uploads the plan and a new run's snapshot, and names them in request.
// The workspace is packed while the plan is on its way.
func (r Request) send(
	ctx context.Context, conn *caller.Conn, request *heddlev1.SubmitRunRequest, p *heddlev1.Plan, sent *sentBlobs,
) (warnings []string, err error) {
	begin := func(ctx context.Context) (err error) {
		if err := conn.Connect(ctx); err != nil {
			return err
		}
		if err := conn.CheckVersion(); err != nil {
			return err
		}
		if r.Revision == nil { // That keeps its plan.
			request.PlanSha256, err = sendPlan(ctx, conn, request.GetId(), p)
		}
		return err
	}
	switch {
	case r.RetryOf != nil && !r.Rebase:
		return keptSnapshotWarnings(r.RetryOf, p), begin(ctx)
	case p.GetWorkspace().GetMode() != heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT || plan.FetchOf(p) != nil:
		return nil, begin(ctx)
	}
	sender := snapshotSender{conn: conn, run: request.GetId(), plan: p, sent: sent, connect: begin}
	request.Snapshot, warnings, err = sender.send(ctx)
	return warnings, err
}

func sendPlan(ctx context.Context, conn *caller.Conn, id string, p *heddlev1.Plan) (sha256 string, err error) {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(p)
	if err != nil {
		return "", caller.Invalid("the plan cannot be sent: %w", err)
	}
	memory := blob.Memory{}
	ref := memory.Add(data)
	return ref.Digest.String(), conn.Blobs().Upload(ctx, id, memory, []digest.Ref{ref})
}

// launch submits the run, and starts its background runner if it needs one.
func launch(
	ctx context.Context, conn *caller.Conn, request *heddlev1.SubmitRunRequest, p *heddlev1.Plan, choices runs.Choices,
) (Submitted, error) {
	if err := ctx.Err(); err != nil {
		return Submitted{}, err
	}
	graced, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(submitGrace, cancel) })
	defer stop()
	reply, err := conn.PatientFor(caller.SubmitPatience).RunService().SubmitRun(graced, request)
	if errors.Is(err, caller.ErrUnreachable) || errors.Is(err, context.Canceled) {
		err = errcode.SubmissionUncertain.Wrap(fmt.Errorf("%w; the run may have started", err), request.GetId())
	}
	if err != nil {
		return Submitted{}, err
	}

	run := reply.GetRun()
	submitted := Submitted{Run: run, Warnings: reply.GetWarnings(), Repeated: run.GetId() != request.GetId()}
	if submitted.Repeated {
		p = nil // The earlier run has a plan of its own.
	}
	if (conn.Laptop() || run.GetInPlace() == byProducer) && runs.Running(run) {
		_, err = runs.EnsureRunner(graced, conn, run, p, choices)
	}
	return submitted, err
}
