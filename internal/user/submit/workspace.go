package submit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/project"
	"github.com/heddle-run/heddle/internal/files/tree"
	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// packTries is how often a workspace is packed while files change under it.
const packTries = 4

// snapshotSender uploads the snapshot of one run.
type snapshotSender struct {
	conn *caller.Conn
	run  string
	plan *heddlev1.Plan
	sent *sentBlobs
	// connect is called while the workspace is packed.
	connect func(context.Context) error
}

func (s snapshotSender) send(ctx context.Context) (_ *heddlev1.Snapshot, warnings []string, _ error) {
	options := packOptions(s.plan, s.sent.receiver)
	laptop, err := s.conn.OnLaptop(ctx)
	if err != nil {
		return nil, nil, err
	}
	options.Shared = !laptop
	dir := s.plan.GetWorkspace().GetPath()
	if err := keepHomeOut(s.conn, dir, &options); err != nil {
		return nil, nil, err
	}
	if ref := s.plan.GetWorkspace().GetRef(); ref != "" {
		copied, remove, err := project.AtRef(ctx, dir, ref, options)
		defer remove()
		if err != nil {
			return nil, nil, caller.Invalid("%w", err)
		}
		dir = copied
		options.CacheDir = "" // Nothing will be packed there again.
	}
	for try := 1; ; try++ {
		snapshot, warnings, err := s.sendOnce(ctx, dir, options)
		switch {
		case !errors.Is(err, tree.ErrChanged) || errors.Is(err, caller.ErrInvalid):
			return snapshot, warnings, err
		case try == packTries:
			return nil, nil, caller.Invalid("%w; stop what writes it, or list it in .gitignore", err)
		}
	}
}

func (s snapshotSender) sendOnce(
	ctx context.Context, dir string, options project.PackOptions,
) (_ *heddlev1.Snapshot, warnings []string, _ error) {
	var packed *project.Packed
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.connect(groupCtx) })
	group.Go(func() (err error) {
		if packed, err = pack(groupCtx, dir, options); err != nil {
			return err
		}
		return checkCommitted(groupCtx, s.plan, dir, options.Exclude, packed.Snapshot)
	})
	err := group.Wait()
	if packed != nil {
		defer packed.Close()
	}
	if err != nil {
		return nil, nil, err
	}
	if err := checkIncluded(s.plan, packed.Included); err != nil {
		return nil, nil, err
	}
	if unsent := s.sent.unsent(packed.Refs); len(unsent) > 0 {
		if err := s.conn.Blobs().Upload(ctx, s.run, packed, unsent); err != nil {
			return nil, nil, fmt.Errorf("send the workspace: %w", err)
		}
		s.sent.remember(packed.Refs)
	}
	packed.Sent()
	if len(packed.Unmatched) > 0 {
		warnings = []string{"workspace.include matches no file for " + manifest.List(packed.Unmatched)}
	}
	if len(packed.Hidden) > 0 {
		warnings = append(warnings, "tasks get "+manifest.List(packed.Hidden)+" with *** in place of each secret, "+
			"since every member can read a run's files; to send such a file whole, name it in workspace.include")
	}
	return packed.Snapshot, warnings, nil
}

// packOptions say what a plan's snapshot holds beside the files that git does not ignore.
func packOptions(p *heddlev1.Plan, receiver string) project.PackOptions {
	workspace := p.GetWorkspace()
	options := project.PackOptions{Include: workspace.GetInclude(), History: project.HistoryFor(workspace, receiver)}
	tools := map[string]bool{}
	for _, task := range p.GetTasks() {
		if tool := task.GetTool(); task.GetPrompt() != "" && !tools[tool] {
			tools[tool] = true
			options.Optional = append(options.Optional, adapter.TraitsOf(cmp.Or(tool, adapter.Builtin)).LocalFiles...)
		}
	}
	return options
}

// checkIncluded refuses a task that names an included file in its writes. It means
// to deliver that file, and would succeed without doing so.
func checkIncluded(p *heddlev1.Plan, included []string) error {
	entries := make(map[string]string, len(included))
	for _, path := range included {
		entries[scope.Escape(path)] = path
	}
	for _, task := range p.GetTasks() {
		for _, entry := range task.GetWrites() {
			path, named := entries[entry]
			if !named {
				continue
			}
			cause, remedy := "an agent's tool takes its rules from it", "have git track it"
			if scope.Scope(p.GetWorkspace().GetInclude()).Contains(path) {
				cause, remedy = "workspace.include has it", "take it out of `include`"
			}
			return caller.Invalid("task %s writes %s, an ignored file that travels because %s, and so never lands; "+
				"move it from `writes` to `scratch`, or %s", task.GetId(), manifest.Quote(path), cause, remedy)
		}
	}
	return nil
}

// keptSnapshotWarnings tells a retry that the keys which shape a snapshot come too late.
func keptSnapshotWarnings(earlier *heddlev1.Run, p *heddlev1.Plan) []string {
	was, now := earlier.GetWorkspace(), p.GetWorkspace()
	sameHistory := (was.History == nil) == (now.History == nil) && was.GetHistory() == now.GetHistory()
	if sameHistory && slices.Equal(was.GetInclude(), now.GetInclude()) {
		return nil
	}
	return []string{"a retry keeps the snapshot of run " + earlier.GetId() +
		", so another workspace.include or workspace.history takes effect only in a new run"}
}

// keepHomeOut has a snapshot of dir leave Heddle's home out, and keep its cache there.
func keepHomeOut(conn *caller.Conn, dir string, options *project.PackOptions) error {
	home := conn.Launcher().Home
	if err := home.Make(home.StatCacheDir()); err != nil {
		return caller.Invalid("%w", err)
	}
	if real, _ := caller.ExistingFolder(string(home)); real == dir {
		return caller.Invalid("the workspace %s is HEDDLE_HOME itself, which holds keys; "+
			"set HEDDLE_HOME to another folder", real)
	}
	options.CacheDir = home.StatCacheDir()
	options.Exclude = []string{string(home)}
	return nil
}

func pack(ctx context.Context, dir string, options project.PackOptions) (*project.Packed, error) {
	packed, err := project.Pack(ctx, dir, options)
	if err != nil {
		return nil, caller.Invalid("%w", err)
	}
	return packed, nil
}
