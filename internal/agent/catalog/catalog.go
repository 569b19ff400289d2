// Package catalog owns the one view that people and agents have of skills: a
// project's own, in front of the controller's library.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/skills"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// DefaultMatches and MaxMatches are how many skills a search returns.
	DefaultMatches, MaxMatches = 8, 100
	// An overview has all of up to smallLibrary skills, and bestMatches of more.
	smallLibrary, bestMatches = 32, 12
	// maxNames is how many names one call may look up.
	maxNames = 128
)

// Catalog is safe for concurrent use.
type Catalog struct {
	Project *skills.Project
	Library heddlev1.SkillServiceClient
	// Attempt is the live attempt on whose behalf a runner calls.
	Attempt string
	// Retry makes a call, and repeats it while the controller is away.
	Retry func(context.Context, func(context.Context) error) error
}

// ReadProject reads the skills of the project in dir. No link leads out of it.
func ReadProject(dir string) *skills.Project {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return skills.ReadProject(nil)
	}
	defer root.Close()
	return skills.ReadProject(root.FS())
}

// Skill is a whole skill, and which one it is.
type Skill struct {
	*heddlev1.SkillBundle
	Entry *heddlev1.Skill
	// File is its main file within the project, or empty for the library's.
	File string
}

// Use names the skill for the journal.
func (s *Skill) Use() *heddlev1.SkillUse {
	return &heddlev1.SkillUse{Name: s.GetName(), Sha256: s.Entry.GetSha256(), Project: s.File != ""}
}

func (c *Catalog) ask(
	ctx context.Context, request *heddlev1.SearchSkillsRequest,
) (reply *heddlev1.SearchSkillsResponse, err error) {
	query := request.GetQuery()
	request.Attempt, request.Query = c.Attempt, strings.ToValidUTF8(query[:min(len(query), skills.MaxQueryBytes)], " ")
	err = c.Retry(ctx, func(ctx context.Context) (err error) {
		reply, err = c.Library.SearchSkills(ctx, request)
		return err
	})
	return reply, err
}

// Search returns the best matches. With an error, it still returns the project's.
func (c *Catalog) Search(ctx context.Context, query string, limit int) ([]*heddlev1.Skill, error) {
	limit = min(limit, MaxMatches)
	if limit <= 0 {
		limit = DefaultMatches
	}
	browse := strings.TrimSpace(query) == ""
	reply, err := c.ask(ctx, &heddlev1.SearchSkillsRequest{Query: query, Limit: uint32(limit), Fill: browse})
	return c.Project.Shadow(reply.GetSkills(), query, limit, browse), err
}

// Overview is what a task is told of the skills.
type Overview struct {
	// Named are those that the task names, and Missing the names that match none.
	Named   []*heddlev1.Skill
	Missing []string
	// Others are the rest, or with Partial only the best matches for the task.
	Others  []*heddlev1.Skill
	Partial bool
}

// Overview is of a bounded size. With an error, it is of the project alone.
func (c *Catalog) Overview(ctx context.Context, text string, names []string) (o Overview, err error) {
	reply, err := c.ask(ctx, &heddlev1.SearchSkillsRequest{
		Query: text, Limit: smallLibrary, Fill: true, Names: names[:min(len(names), maxNames)],
	})
	named, limit := skills.NewIndex(slices.Concat(reply.GetNamed(), c.Project.All())), smallLibrary
	o.Partial = int(reply.GetTotal())+c.Project.Len() > smallLibrary
	if o.Partial {
		limit = bestMatches
		reply, err = c.ask(ctx, &heddlev1.SearchSkillsRequest{Query: text, Limit: bestMatches})
	}
	for _, name := range names {
		if skill := named.Find(name); skill == nil && !slices.Contains(o.Missing, name) {
			o.Missing = append(o.Missing, name)
		} else if skill != nil && !slices.Contains(o.Named, skill) {
			o.Named = append(o.Named, skill)
		}
	}
	first := skills.NewIndex(o.Named)
	o.Others = slices.DeleteFunc(c.Project.Shadow(reply.GetSkills(), text, limit, !o.Partial),
		func(skill *heddlev1.Skill) bool { return first.Find(skill.GetName()) != nil })
	return o, err
}

// Read returns the skill with this name, or nil if there is none.
func (c *Catalog) Read(ctx context.Context, name string) (skill *Skill, err error) {
	if own, ok := c.Project.Lookup(name); ok {
		return &Skill{SkillBundle: own.Bundle, Entry: own.Skill, File: own.File}, nil
	}
	if skills.CheckName(name) != nil {
		return nil, nil
	}
	err = c.Retry(ctx, func(ctx context.Context) (err error) {
		skill, err = c.download(ctx, name)
		if status.Code(err) == codes.NotFound {
			return nil
		}
		return err
	})
	return skill, err
}

func (c *Catalog) download(ctx context.Context, name string) (*Skill, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.Library.ReadSkill(ctx, &heddlev1.ReadSkillRequest{Attempt: c.Attempt, Name: name})
	if err != nil {
		return nil, err
	}
	skill, data := &Skill{}, []byte{}
	for len(data) <= skills.MaxBundleBytes {
		piece, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		data = append(data, piece.GetData()...)
		if skill.Entry == nil {
			skill.Entry = piece.GetSkill()
		}
	}
	if digest.Of(data).String() != skill.Entry.GetSha256() {
		return nil, fmt.Errorf("the library's copy of the skill %s is damaged; add it again", name)
	}
	skill.SkillBundle, err = skills.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("the library's skill %s: %w", name, err)
	}
	return skill, nil
}
