// Package submit owns the one way from a plan's file to a run. Every front end
// checks, submits and retries through it, and only parses and prints.
package submit

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/project"
	"github.com/heddle-run/heddle/internal/files/tree"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// submitGrace lets an interrupted caller learn of a run that has started,
	// so that it can be cancelled.
	submitGrace = 5 * time.Second
	// packTries is how often a workspace is packed while files change under it.
	packTries = 3
)

// Terms are the parts of a submission that no plan holds.
type Terms struct {
	Timeout        time.Duration
	IdempotencyKey string
	// Slots is for a laptop's runner. Zero is the default.
	Slots int
}

func (t Terms) request() *heddlev1.SubmitRunRequest {
	var id [6]byte
	rand.Read(id[:])
	request := &heddlev1.SubmitRunRequest{Id: hex.EncodeToString(id[:]), MachineId: host.MachineID(), IdempotencyKey: t.IdempotencyKey}
	if t.Timeout != 0 {
		request.Timeout = durationpb.New(t.Timeout)
	}
	return request
}

// Submitted is a run that the controller has accepted.
type Submitted struct {
	Run      *heddlev1.Run
	Warnings []string
	// Repeated says that the idempotency key named an earlier run.
	Repeated bool
}

// Prepare compiles a plan for the controller that c leads to. It starts nothing.
func Prepare(ctx context.Context, conn *caller.Conn, source Source) (*heddlev1.Plan, error) {
	laptop, err := conn.OnLaptop(ctx)
	if err != nil {
		return nil, err
	}
	return Compile(source, laptop)
}

// Submit connects, sends the plan and its workspace, and starts the run.
func Submit(ctx context.Context, conn *caller.Conn, p *heddlev1.Plan, terms Terms) (Submitted, error) {
	var packed *project.Packed
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return conn.Connect(groupCtx) })
	group.Go(func() (err error) {
		packed, err = pack(groupCtx, conn, p.GetWorkspace())
		return err
	})
	if err := group.Wait(); err != nil {
		return Submitted{}, err
	}
	if err := conn.CheckVersion(); err != nil {
		return Submitted{}, err
	}
	request := terms.request()
	for try := 1; packed != nil; try++ {
		err := conn.Blobs().Upload(ctx, request.GetId(), packed, packed.Refs)
		if err == nil {
			request.Snapshot = packed.Snapshot
			break
		}
		if !errors.Is(err, tree.ErrChanged) {
			return Submitted{}, fmt.Errorf("send the workspace: %w", err)
		}
		if try == packTries {
			return Submitted{}, caller.Invalid("%w; stop what writes it, or list it in .gitignore", err)
		}
		if packed, err = pack(ctx, conn, p.GetWorkspace()); err != nil {
			return Submitted{}, err
		}
	}
	return start(ctx, conn, request, p, terms)
}

// pack returns nil for a workspace that has no snapshot.
func pack(ctx context.Context, conn *caller.Conn, workspace *heddlev1.Workspace) (*project.Packed, error) {
	if workspace.GetMode() != heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT {
		return nil, nil
	}
	home := conn.Launcher().Home
	if err := home.Make(home.StatCacheDir()); err != nil {
		return nil, caller.Invalid("%w", err)
	}
	if real, _ := caller.ExistingFolder(string(home)); real == workspace.GetPath() {
		return nil, caller.Invalid("the workspace %s is HEDDLE_HOME itself, which holds keys; set HEDDLE_HOME to another folder", real)
	}
	packed, err := project.Pack(ctx, workspace.GetPath(), project.PackOptions{CacheDir: home.StatCacheDir(), Exclude: []string{string(home)}})
	if err != nil {
		return nil, caller.Invalid("%w", err)
	}
	return packed, nil
}

// PrepareRetry returns the plan of a retry: that of source if it names a file,
// and otherwise the run's own.
func PrepareRetry(ctx context.Context, conn *caller.Conn, earlier *heddlev1.Run, source Source) (*heddlev1.Plan, error) {
	if source.File != "" {
		source.Workspace, source.retried = earlier.GetWorkspace().GetPath(), true
		return Compile(source, conn.Laptop())
	}
	if len(source.Vars) > 0 {
		return nil, caller.Invalid("run %s keeps its plan with the vars filled in; to change one, name the plan file too (--plan)", earlier.GetId())
	}
	if source.Profile != "" || source.Routing != heddlev1.RoutingMode_ROUTING_MODE_UNSPECIFIED {
		return nil, caller.Invalid("run %s keeps its plan with the routing decided; to change the profile or the mode, name the plan file too (--plan)", earlier.GetId())
	}
	p, err := runs.Plan(ctx, conn, earlier)
	if err == nil && source.MaxParallel > 0 {
		p.MaxParallel = uint32(source.MaxParallel)
	}
	return p, err
}

// Retry starts a run of p that keeps what succeeded in an earlier one, apart
// from the tasks in redo.
func Retry(ctx context.Context, conn *caller.Conn, earlier *heddlev1.Run, p *heddlev1.Plan, redo []string, terms Terms) (Submitted, error) {
	if err := conn.CheckVersion(); err != nil {
		return Submitted{}, err
	}
	request := terms.request()
	request.RetryOf = earlier.GetId()
	for _, name := range redo {
		request.Redo = append(request.Redo, idsNamed(p, name)...)
	}
	return start(ctx, conn, request, p, terms)
}

// idsNamed is TasksNamed for a plan. A name that stands for nothing stays, for
// the controller to refuse.
func idsNamed(p *heddlev1.Plan, name string) (ids []string) {
	for _, task := range p.GetTasks() {
		if task.GetId() == name {
			return []string{name}
		}
		if plan.InGroup(task.GetId(), name) {
			ids = append(ids, task.GetId())
		}
	}
	if ids == nil {
		return []string{name}
	}
	return ids
}

func start(ctx context.Context, conn *caller.Conn, request *heddlev1.SubmitRunRequest, p *heddlev1.Plan, terms Terms) (Submitted, error) {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(p)
	if err != nil {
		return Submitted{}, caller.Invalid("the plan cannot be sent: %w", err)
	}
	memory := blob.Memory{}
	ref := memory.Add(data)
	if err := conn.Blobs().Upload(ctx, request.GetId(), memory, []digest.Ref{ref}); err != nil {
		return Submitted{}, err
	}
	request.PlanSha256 = ref.Digest.String()

	if err := ctx.Err(); err != nil {
		return Submitted{}, err
	}
	graced, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(submitGrace, cancel) })()
	reply, err := conn.PatientFor(caller.SubmitPatience).RunService().SubmitRun(graced, request)
	if errors.Is(err, caller.ErrUnreachable) || errors.Is(err, context.Canceled) {
		err = fmt.Errorf("%w; the run may have started, and `heddle status %s` will tell", err, request.GetId())
	}
	if err != nil {
		return Submitted{}, err
	}

	run := reply.GetRun()
	submitted := Submitted{Run: run, Warnings: slices.Concat(p.GetWarnings(), reply.GetWarnings()), Repeated: run.GetId() != request.GetId()}
	if submitted.Repeated {
		p = nil
	}
	if (conn.Laptop() || run.GetInPlace() == heddlev1.InPlaceMode_IN_PLACE_MODE_PRODUCER) && runs.Running(run) {
		if _, err := runs.EnsureRunner(graced, conn, run, p, terms.Slots); err != nil {
			return submitted, err
		}
	}
	return submitted, nil
}
