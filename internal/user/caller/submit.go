package caller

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
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// submitPatience is how long a submission is repeated while its outcome is unknown.
	submitPatience = 30 * time.Second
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
func (c *Conn) Prepare(ctx context.Context, source Source) (*heddlev1.Plan, error) {
	laptop, err := c.OnLaptop(ctx)
	if err != nil {
		return nil, err
	}
	return Compile(source, laptop)
}

// Submit connects, sends the plan and its workspace, and starts the run.
func (c *Conn) Submit(ctx context.Context, p *heddlev1.Plan, terms Terms) (Submitted, error) {
	var packed *project.Packed
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.Connect(groupCtx) })
	group.Go(func() (err error) {
		packed, err = c.pack(groupCtx, p.GetWorkspace())
		return err
	})
	if err := group.Wait(); err != nil {
		return Submitted{}, err
	}
	if err := c.checkVersion(); err != nil {
		return Submitted{}, err
	}
	request := terms.request()
	for try := 1; packed != nil; try++ {
		err := c.upload(ctx, request.GetId(), packed, packed.Refs)
		if err == nil {
			request.Snapshot = packed.Snapshot
			break
		}
		if !errors.Is(err, tree.ErrChanged) {
			return Submitted{}, fmt.Errorf("send the workspace: %w", err)
		}
		if try == packTries {
			return Submitted{}, Invalid("%w; stop what writes it, or list it in .gitignore", err)
		}
		if packed, err = c.pack(ctx, p.GetWorkspace()); err != nil {
			return Submitted{}, err
		}
	}
	return c.start(ctx, request, p, terms)
}

// pack returns nil for a workspace that has no snapshot.
func (c *Conn) pack(ctx context.Context, workspace *heddlev1.Workspace) (*project.Packed, error) {
	if workspace.GetMode() != heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT {
		return nil, nil
	}
	home := c.launcher.Home
	if err := home.Make(home.StatCacheDir()); err != nil {
		return nil, Invalid("%w", err)
	}
	if real, _ := existingFolder(string(home)); real == workspace.GetPath() {
		return nil, Invalid("the workspace %s is HEDDLE_HOME itself, which holds keys; set HEDDLE_HOME to another folder", real)
	}
	packed, err := project.Pack(ctx, workspace.GetPath(), project.PackOptions{CacheDir: home.StatCacheDir(), Exclude: []string{string(home)}})
	if err != nil {
		return nil, Invalid("%w", err)
	}
	return packed, nil
}

func (c *Conn) upload(ctx context.Context, id string, from blob.Source, refs []digest.Ref) error {
	remote := c.blobs()
	remote.For = id
	return c.waiting(submitPatience).retry(ctx, func() error { return remote.Upload(ctx, from, refs) })
}

func (c *Conn) checkVersion() error {
	if ours, theirs := c.options.Version, c.controller.GetVersion(); c.Laptop() && ours != "" && ours != theirs {
		return Unreachable("this is heddle %s, but %s was started by heddle %s; it leaves once nothing runs, "+
			"so wait for or cancel what `heddle runs --state running` lists, and try again", ours, c, theirs)
	}
	return nil
}

// PrepareRetry returns the plan of a retry: that of source if it names a file,
// and otherwise the run's own.
func (c *Conn) PrepareRetry(ctx context.Context, earlier *heddlev1.Run, source Source) (*heddlev1.Plan, error) {
	if source.File != "" {
		source.Workspace, source.retried = earlier.GetWorkspace().GetPath(), true
		return Compile(source, c.Laptop())
	}
	if len(source.Vars) > 0 {
		return nil, Invalid("run %s keeps its plan with the vars filled in; to change one, name the plan file too (--plan)", earlier.GetId())
	}
	if source.Profile != "" || source.Routing != heddlev1.RoutingMode_ROUTING_MODE_UNSPECIFIED {
		return nil, Invalid("run %s keeps its plan with the routing decided; to change the profile or the mode, name the plan file too (--plan)", earlier.GetId())
	}
	p, err := c.Plan(ctx, earlier)
	if err == nil && source.MaxParallel > 0 {
		p.MaxParallel = uint32(source.MaxParallel)
	}
	return p, err
}

// Retry starts a run of p that keeps what succeeded in an earlier one, apart
// from the tasks in redo.
func (c *Conn) Retry(ctx context.Context, earlier *heddlev1.Run, p *heddlev1.Plan, redo []string, terms Terms) (Submitted, error) {
	if err := c.checkVersion(); err != nil {
		return Submitted{}, err
	}
	request := terms.request()
	request.RetryOf = earlier.GetId()
	for _, name := range redo {
		request.Redo = append(request.Redo, idsNamed(p, name)...)
	}
	return c.start(ctx, request, p, terms)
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

func (c *Conn) start(ctx context.Context, request *heddlev1.SubmitRunRequest, p *heddlev1.Plan, terms Terms) (Submitted, error) {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(p)
	if err != nil {
		return Submitted{}, Invalid("the plan cannot be sent: %w", err)
	}
	memory := blob.Memory{}
	ref := memory.Add(data)
	if err := c.upload(ctx, request.GetId(), memory, []digest.Ref{ref}); err != nil {
		return Submitted{}, err
	}
	request.PlanSha256 = ref.Digest.String()

	if err := ctx.Err(); err != nil {
		return Submitted{}, err
	}
	graced, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(submitGrace, cancel) })()
	reply, err := c.waiting(submitPatience).runs().SubmitRun(graced, request)
	if errors.Is(err, ErrUnreachable) || errors.Is(err, context.Canceled) {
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
	if (c.Laptop() || run.GetInPlace() == byProducer) && Running(run) {
		if _, err := c.ensureRunner(graced, run, p, terms.Slots); err != nil {
			return submitted, err
		}
	}
	return submitted, nil
}
