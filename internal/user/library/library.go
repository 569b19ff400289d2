// Package library owns a user's calls about the controller's skills.
package library

import (
	"context"
	"crypto/rand"
	"fmt"
	"iter"
	"os"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/internal/agent/catalog"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/skills"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/project"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// A batch of skills is sent when it has this many, or this many bytes.
const skillBatch, skillBatchBytes = 128, 32 << 20

// Outcome is what adding a skill did to the library.
type Outcome uint8

// A skill that the library had with the same bytes is Unchanged, and so is one
// that was not to be replaced.
const (
	Unchanged Outcome = iota
	Added
	Updated
)

func service(conn *caller.Conn) heddlev1.SkillServiceClient {
	return heddlev1.NewSkillServiceClient(conn.Wire())
}

// Catalog returns the library as it is seen from the project around the current folder.
func Catalog(conn *caller.Conn) *catalog.Catalog {
	dir, _ := os.Getwd() // Without a folder there is no project.
	if repository, ok := project.Root(dir); ok {
		dir = repository
	}
	return &catalog.Catalog{
		Project: catalog.ReadProject(dir), Library: heddlev1.NewSkillServiceClient(conn.BareWire()),
		Retry: func(ctx context.Context, call func(context.Context) error) error {
			return conn.Repeat(ctx, func() error { return call(ctx) })
		},
	}
}

// List lists the whole library.
func List(ctx context.Context, conn *caller.Conn) ([]*heddlev1.Skill, error) {
	return caller.AllPages(func(token string) ([]*heddlev1.Skill, string, error) {
		page, err := service(conn).ListSkills(ctx, &heddlev1.ListSkillsRequest{PageToken: token})
		return page.GetSkills(), page.GetNextPageToken(), err
	})
}

// Find returns those of up to 128 names that the library has.
func Find(ctx context.Context, conn *caller.Conn, names ...string) (*skills.Index, error) {
	reply, err := service(conn).SearchSkills(ctx, &heddlev1.SearchSkillsRequest{Names: names, Limit: 1})
	return skills.NewIndex(reply.GetNamed()), err
}

// Add puts skills with distinct names into the library, and tells done of
// each once it is there. It keeps a skill that the library has unless replace is set.
func Add(
	ctx context.Context, conn *caller.Conn, all iter.Seq[skills.Found], replace bool, done func(skills.Found, Outcome),
) error {
	// One listing costs less than a look-up for each batch, which would have the
	// controller index a library that is still growing.
	listed, err := List(ctx, conn)
	if err != nil {
		return err
	}
	had := skills.NewIndex(listed)
	var batch []skills.Found
	var size int
	for found := range all {
		if err := ctx.Err(); err != nil {
			return err
		}
		if old := had.Find(found.Skill.GetName()); old != nil && (!replace || old.GetSha256() == found.Skill.GetSha256()) {
			done(found, Unchanged)
			continue
		}
		batch = append(batch, found)
		size += len(found.Data)
		if len(batch) == skillBatch || size >= skillBatchBytes {
			if err := put(ctx, conn, batch, had, done); err != nil {
				return err
			}
			batch = nil
			size = 0
		}
	}
	return put(ctx, conn, batch, had, done)
}

func put(
	ctx context.Context, conn *caller.Conn, batch []skills.Found, had *skills.Index, done func(skills.Found, Outcome),
) error {
	if len(batch) == 0 {
		return nil
	}
	bundles := blob.Memory{}
	request := &heddlev1.PutSkillsRequest{Upload: rand.Text()}
	var refs []digest.Ref
	for _, found := range batch {
		refs = append(refs, bundles.Add(found.Data))
		request.Writes = append(request.Writes, &heddlev1.SkillWrite{
			Sha256: found.Skill.GetSha256(), Version: had.Find(found.Skill.GetName()).GetVersion(),
		})
	}
	if err := conn.Blobs().Upload(ctx, request.GetUpload(), bundles, refs); err != nil {
		return err
	}
	if err := write(ctx, conn, func(library heddlev1.SkillServiceClient) error {
		_, err := library.PutSkills(ctx, request)
		return err
	}); err != nil {
		return err
	}
	for _, found := range batch {
		if had.Find(found.Skill.GetName()) == nil {
			done(found, Added)
		} else {
			done(found, Updated)
		}
	}
	return nil
}

func write(ctx context.Context, conn *caller.Conn, write func(heddlev1.SkillServiceClient) error) error {
	return conn.Repeat(ctx, func() error {
		err := write(heddlev1.NewSkillServiceClient(conn.BareWire()))
		if status.Code(err) == codes.Aborted {
			return errcode.SkillChanged.Wrap(
				fmt.Errorf("conflict: somebody else has just changed the library (%s)",
					status.Convert(err).Message()))
		}
		return err
	})
}

// AddStarters adds the skills that come with Heddle, apart from those whose
// names the library has.
func AddStarters(ctx context.Context, conn *caller.Conn) (added int, err error) {
	err = Add(ctx, conn, skills.Starters(), false, func(_ skills.Found, change Outcome) {
		if change == Added {
			added++
		}
	})
	return added, err
}

// Remove takes this version of a skill out of the library.
func Remove(ctx context.Context, conn *caller.Conn, skill *heddlev1.Skill) error {
	return write(ctx, conn, func(library heddlev1.SkillServiceClient) error {
		_, err := library.RemoveSkill(ctx, &heddlev1.RemoveSkillRequest{Name: skill.GetName(), Version: skill.GetVersion()})
		return err
	})
}
