package runner_test

import (
	"context"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func (c *controller) GetParcel(context.Context, *heddlev1.GetParcelRequest) (*heddlev1.GetParcelResponse, error) {
	return &heddlev1.GetParcelResponse{Parcel: c.parcel.Load()}, nil
}

func (c *controller) NotePush(context.Context, *heddlev1.NotePushRequest) (*heddlev1.NotePushResponse, error) {
	return &heddlev1.NotePushResponse{}, nil
}

func fetching(fetch *heddlev1.Fetch) *heddlev1.Lease {
	l := command("")
	l.Task.Work = &heddlev1.TaskSpec_Fetch{Fetch: fetch}
	l.Workspace = &heddlev1.Workspace{Mode: heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT, Repo: fetch.GetRepo()}
	return l
}

// fetch returns a workspace and its snapshot, as a lease without work.
func (s *stream) fetch(fetch *heddlev1.Fetch) *heddlev1.Lease {
	s.t.Helper()
	l := fetching(fetch)
	result := s.run(l)
	if result.GetFailure() != nil {
		s.t.Fatal(outline(result))
	}
	l.Snapshot = result.GetFetched().GetSnapshot()
	return l
}

// in returns a lease for a script in the workspace of another.
func in(workspace *heddlev1.Lease, script string, writes ...string) *heddlev1.Lease {
	l := command(script)
	l.Run = l.GetAttempt()
	l.Task.Writes = writes
	l.Workspace = workspace.GetWorkspace()
	l.Snapshot = workspace.GetSnapshot()
	return l
}

// prints returns the output of a script that succeeds.
func (s *stream) prints(workspace *heddlev1.Lease, script string) string {
	s.t.Helper()
	result := s.run(in(workspace, script))
	expect(s.t, result, "EXITED 0")
	return s.output(result, "stdout")
}

// change makes the parcel that of a script's work.
func (s *stream) change(workspace *heddlev1.Lease, script string, writes ...string) {
	s.t.Helper()
	result := s.run(in(workspace, script, "."))
	expect(s.t, result, "EXITED 0")
	s.parcel.Store(&heddlev1.Parcel{Title: "A change", Writes: writes, Commits: []*heddlev1.ParcelCommit{{
		Message: "Change it", Time: 1700000000, ChangesetsSha256: []string{find(result, "changeset").GetReceipt().GetSha256()},
	}}})
}

func delivering(workspace *heddlev1.Lease, url, branch string) *heddlev1.Lease {
	l := in(workspace, "")
	l.Task.Work = &heddlev1.TaskSpec_Deliver{Deliver: &heddlev1.Delivery{Repo: url, Branch: branch}}
	return l
}

func (c *controller) read(hex string) []byte {
	c.t.Helper()
	d, err := digest.Parse(hex)
	must(c.t, err)
	data, err := blob.Read(c.blobs, d, manifest.MaxTreeBytes)
	must(c.t, err)
	return data
}

func (s *stream) errand(errand *heddlev1.Errand) *heddlev1.ErrandDone {
	s.t.Helper()
	s.send(&heddlev1.AttachResponse{Message: &heddlev1.AttachResponse_Errand{Errand: errand}})
	for {
		if done := receive(s.t, s.messages).GetErrandDone(); done != nil {
			return done
		}
	}
}

func holds(t testing.TB, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%s: got %q, which lacks %q", what, got, want)
	}
}
