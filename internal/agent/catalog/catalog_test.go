package catalog

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"google.golang.org/grpc"

	"github.com/heddle-run/heddle/internal/core/skills"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// library answers searches from an index, and is away if it has none.
type library struct {
	heddlev1.SkillServiceClient
	index *skills.Index
}

func (l library) SearchSkills(_ context.Context, r *heddlev1.SearchSkillsRequest, _ ...grpc.CallOption) (*heddlev1.SearchSkillsResponse, error) {
	if l.index == nil {
		return nil, errors.New("away")
	}
	reply := &heddlev1.SearchSkillsResponse{Skills: l.index.Search(r.GetQuery(), int(r.GetLimit()), r.GetFill()), Total: uint32(l.index.Len())}
	for _, name := range r.GetNames() {
		if skill := l.index.Find(name); skill != nil {
			reply.Named = append(reply.Named, skill)
		}
	}
	return reply, nil
}

func TestAnOverviewDoesNotGrowWithTheLibrary(t *testing.T) {
	site := t.TempDir()
	project, outside := filepath.Join(site, "project"), filepath.Join(site, "outside")
	for _, dir := range []string{filepath.Join(project, ".agents/skills/own"), outside} {
		if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, skills.MainFile), []byte("---\ndescription: Ours\n---\n"), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink("../../../outside", filepath.Join(project, ".agents/skills/linked")); err != nil {
		t.Fatal(err)
	}
	c := &Catalog{Project: ReadProject(project), Retry: func(ctx context.Context, call func(context.Context) error) error { return call(ctx) }}
	if c.Project.Len() != 1 || len(c.Project.Broken) != 1 {
		t.Errorf("a link out of the project should be broken: %v, %v", c.Project.All(), c.Project.Broken)
	}
	for _, tc := range []struct {
		size, others int
		text         string
		partial      bool
	}{
		{smallLibrary - 1, smallLibrary - 2, "topic7", false},
		{smallLibrary, 1, "topic7", true},
		{1000, bestMatches, "topic70 topic71 topic72", true},
	} {
		var all []*heddlev1.Skill
		for i := range tc.size {
			all = append(all, &heddlev1.Skill{Name: fmt.Sprint("s", i), Description: fmt.Sprint("topic", i)})
		}
		c.Library = library{index: skills.NewIndex(all)}
		o, err := c.Overview(t.Context(), tc.text, []string{"S1", "s1", "own", "absent"})
		if err != nil || len(o.Named) != 2 || !slices.Equal(o.Missing, []string{"absent"}) || len(o.Others) != tc.others || o.Partial != tc.partial {
			t.Errorf("%+v: got %d others in %+v, %v", tc, len(o.Others), o, err)
		}
	}
	c.Library = library{}
	if o, err := c.Overview(t.Context(), "", []string{"own"}); err == nil || len(o.Named) != 1 {
		t.Errorf("without a library: %+v, %v", o, err)
	}
}
