package repos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/version"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/blob/transfer"
	"github.com/heddle-run/heddle/internal/files/project"
	"github.com/heddle-run/heddle/internal/files/tree"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/mirror"
	"github.com/heddle-run/heddle/runner/internal/retry"
)

// Fetch makes a run's snapshot, and its plan if that has yet to be compiled, and uploads both.
func (a *Access) Fetch(ctx context.Context, job mirror.Job) (*heddlev1.Fetched, error) {
	fetch := job.Lease.GetTask().GetFetch()
	fetched := new(heddlev1.Fetched)
	err := a.inMirror(ctx, fetch.GetRepo(), job.Log, func(m *mirror.Mirror) error {
		at, err := prepare(ctx, m, fetch)
		if err != nil {
			return err
		}
		s := sender{job: job, mirror: m, at: at, workspace: job.Lease.GetWorkspace()}
		if at.plan != nil {
			job.Log.Note("compiled the plan %s", at.plan.GetName())
			s.workspace = at.plan.GetWorkspace()
			if fetched.PlanSha256, err = s.sendPlan(ctx); err != nil {
				return err
			}
		}
		job.Log.Note("%s is at %s", describe(fetch.GetRepo(), at.target), at.target.Commit)
		fetched.Snapshot, err = s.sendSnapshot(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	return fetched, nil
}

func describe(url string, target mirror.Target) string {
	if target.Branch == "" {
		return repo.Key(url)
	}
	return target.Branch + " of " + repo.Key(url)
}

// prepared is a workspace that is checked out.
type prepared struct {
	target mirror.Target
	dir    string
	// plan is set if it was compiled here.
	plan *heddlev1.Plan
}

// prepare checks out what a fetch asks for.
func prepare(ctx context.Context, m *mirror.Mirror, fetch *heddlev1.Fetch) (at prepared, err error) {
	var source *compiler
	if fetch.GetSource() != nil {
		if source, err = newCompiler(ctx, m, fetch); err != nil {
			return at, err
		}
		// The plan says which files it is for, and only those say where its paths lead.
		if at.plan, err = source.compile(ctx, nil); err != nil {
			return at, err
		}
		fetch = plan.FetchOf(at.plan)
	}
	if at.target, err = m.Resolve(ctx, fetch.GetRef()); err != nil {
		return at, err
	}
	if at.dir, err = m.CheckOut(ctx, at.target, fetch.GetFolder()); err != nil || source == nil {
		return at, err
	}
	at.plan, err = source.compile(ctx, project.Readlink(at.dir))
	return at, err
}

// sender gives the controller what one fetch has made.
type sender struct {
	job       mirror.Job
	mirror    *mirror.Mirror
	at        prepared
	workspace *heddlev1.Workspace
}

func (s sender) upload(ctx context.Context, from blob.Source, refs []digest.Ref) error {
	remote := transfer.Remote{Client: heddlev1.NewBlobServiceClient(s.job.Controller), Attempt: s.job.Lease.GetAttempt()}
	return retry.InParts(ctx, nil, refs, func(part []digest.Ref) error { return remote.Upload(ctx, from, part) })
}

func (s sender) sendPlan(ctx context.Context) (sha256 string, _ error) {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(s.at.plan)
	if err != nil {
		return "", refuse("the plan cannot be sent: %v", err)
	}
	memory := blob.Memory{}
	ref := memory.Add(data)
	return ref.Digest.String(), s.upload(ctx, memory, []digest.Ref{ref})
}

// lastSnapshot is the one that the controller was sent last.
type lastSnapshot struct {
	// From sums up all that it was made from.
	From    digest.Digest
	Encoded []byte
}

// The files of a mirror's memory, beside those of project.Pack.
const (
	lastFile = "last-snapshot"
	sentFile = "sent"
)

func (s sender) sendSnapshot(ctx context.Context) (*heddlev1.Snapshot, error) {
	memory, err := s.mirror.MemoryDir()
	if err != nil {
		return nil, err
	}
	// A fetched repository has no ignored files, so there are none to include.
	options := project.PackOptions{CacheDir: memory, History: project.HistoryFor(s.workspace, "")}
	refs := s.mirror.Refs
	from := digest.Of(fmt.Appendf(nil, "%q %q %v %v %q %q %q", version.String(), s.at.dir, s.at.target, options.History,
		refs.Default, refs.Branches[refs.Default], refs.Tags))

	last, snapshot := tree.LoadState[lastSnapshot](filepath.Join(memory, lastFile)), new(heddlev1.Snapshot)
	// The attempt before may have failed for what was taken on trust.
	trusted := s.job.Lease.GetNumber() <= 1 && proto.Unmarshal(last.Encoded, snapshot) == nil && s.isKept(ctx, snapshot)
	if trusted && last.From == from {
		s.job.Log.Note("the controller has this snapshot already")
		return snapshot, nil
	}
	if !trusted {
		_ = os.Remove(filepath.Join(memory, sentFile)) // There may be none.
	}
	snapshot, err = s.pack(ctx, options)
	// Each try forgets a part of the history that the controller has lost.
	for try := 1; errors.Is(err, tree.ErrChanged) && try < packTries; try++ {
		snapshot, err = s.pack(ctx, options)
	}
	if err != nil {
		return nil, err
	}
	if encoded, err := proto.Marshal(snapshot); err == nil {
		_ = tree.SaveState(filepath.Join(memory, lastFile), &lastSnapshot{from, encoded}) // It only saves work.
	}
	return snapshot, nil
}

const packTries = 4

// isKept reports whether the controller still has a snapshot. It removes those as a whole, so a few blobs tell.
func (s sender) isKept(ctx context.Context, snapshot *heddlev1.Snapshot) bool {
	root, err := digest.Parse(snapshot.GetTreeSha256())
	beside, besideErr := manifest.SnapshotBlobs(snapshot)
	if err != nil || besideErr != nil {
		return false
	}
	request := &heddlev1.FindMissingBlobsRequest{Attempt: s.job.Lease.GetAttempt()}
	for _, d := range append(beside, root) {
		request.Sha256 = append(request.Sha256, d[:])
	}
	missing, err := retry.Call(ctx, heddlev1.NewBlobServiceClient(s.job.Controller).FindMissingBlobs, request)
	return err == nil && len(missing.GetSha256()) == 0
}

func (s sender) pack(ctx context.Context, options project.PackOptions) (*heddlev1.Snapshot, error) {
	packed, err := project.Pack(ctx, s.at.dir, options)
	if errors.Is(err, project.ErrRefused) {
		return nil, refuse("%v", err)
	} else if err != nil {
		return nil, err
	}
	defer packed.Close()
	packed.Snapshot.UncommittedSha256 = "" // Git may doubt a file whose line ends were committed unconverted.
	sent := filepath.Join(options.CacheDir, sentFile)
	unsent := project.Unsent(sent, packed.Refs)
	if err := s.upload(ctx, packed, unsent); err != nil {
		return nil, fmt.Errorf("send the workspace: %w", err)
	}
	project.NoteSent(sent, packed.Refs)
	packed.Sent()
	s.job.Log.Note("the snapshot has %s, %s; %d of its %s are new", words.Count(packed.Files, "file"),
		humanize.IBytes(uint64(packed.Bytes)), len(unsent), words.Count(len(packed.Refs), "blob"))
	return packed.Snapshot, nil
}
