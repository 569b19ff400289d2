package api

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/query"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/internal/base/bounded"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/skills"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	maxSkillsPerCall   = 128
	defaultSkillHits   = 8
	maxSkillHits       = 100
	skillsPerPage      = 256
	skillBytesPerChunk = 256 << 10
)

// library is the skill library as it was after some number of edits.
type library struct {
	edits  uint64
	sorted []*heddlev1.Skill
	// index is built when it is first searched, outside the loop.
	index func() *skills.Index
}

// libraryCache keeps the latest library.
type libraryCache struct {
	mu     sync.Mutex
	latest *library
}

type skillService struct {
	heddlev1.UnimplementedSkillServiceServer
	loop      *loop.Loop
	admin     admin
	live      *query.Live
	uploads   uploads
	blobs     content.Blobs
	libraries libraryCache
}

func (s *skillService) library() (*library, error) {
	s.libraries.mu.Lock()
	defer s.libraries.mu.Unlock()
	var fresh *library
	err := s.loop.Inspect(func(l *ledger.Ledger) {
		if latest := s.libraries.latest; latest == nil || latest.edits != l.Library.Edits() {
			fresh = &library{edits: l.Library.Edits(), sorted: l.Library.List()}
		}
	})
	if err == nil && fresh != nil {
		slices.SortFunc(fresh.sorted, func(x, y *heddlev1.Skill) int { return strings.Compare(x.GetName(), y.GetName()) })
		fresh.index = sync.OnceValue(func() *skills.Index { return skills.NewIndex(fresh.sorted) })
		s.libraries.latest = fresh
	}
	return s.libraries.latest, err
}

// indexFor returns the index to a person, or to a runner that holds the attempt.
func (s *skillService) indexFor(ctx context.Context, attempt string) (*skills.Index, error) {
	if _, err := leaseIfRunner(ctx, s.live, attempt); err != nil {
		return nil, err
	}
	library, err := s.library()
	if err != nil {
		return nil, err
	}
	return library.index(), nil
}

// ListSkills implements SkillService. A page's token is the name that it starts at.
func (s *skillService) ListSkills(
	_ context.Context, req *heddlev1.ListSkillsRequest,
) (*heddlev1.ListSkillsResponse, error) {
	library, err := s.library()
	if err != nil {
		return nil, err
	}
	from, _ := slices.BinarySearchFunc(library.sorted, req.GetPageToken(), func(s *heddlev1.Skill, name string) int {
		return strings.Compare(s.GetName(), name)
	})
	page := library.sorted[from:]
	if len(page) > skillsPerPage {
		return &heddlev1.ListSkillsResponse{
			Skills: page[:skillsPerPage], NextPageToken: page[skillsPerPage].GetName(),
		}, nil
	}
	return &heddlev1.ListSkillsResponse{Skills: page}, nil
}

// SearchSkills implements SkillService.
func (s *skillService) SearchSkills(
	ctx context.Context, req *heddlev1.SearchSkillsRequest,
) (*heddlev1.SearchSkillsResponse, error) {
	if len(req.GetNames()) > maxSkillsPerCall {
		return nil, refusal.Invalid("one call may name at most %d skills", maxSkillsPerCall)
	}
	index, err := s.indexFor(ctx, req.GetAttempt())
	if err != nil {
		return nil, err
	}
	limit := min(int(req.GetLimit()), maxSkillHits)
	if limit == 0 {
		limit = defaultSkillHits
	}
	reply := &heddlev1.SearchSkillsResponse{
		Skills: index.Search(req.GetQuery(), limit, req.GetFill()), Total: uint32(index.Len()),
	}
	for _, name := range req.GetNames() {
		if skill := index.Find(name); skill != nil {
			reply.Named = append(reply.Named, skill)
		}
	}
	return reply, nil
}

// ReadSkill implements SkillService.
func (s *skillService) ReadSkill(req *heddlev1.ReadSkillRequest, wire heddlev1.SkillService_ReadSkillServer) error {
	index, err := s.indexFor(wire.Context(), req.GetAttempt())
	if err != nil {
		return err
	}
	skill := index.Find(req.GetName())
	if skill == nil {
		return errcode.SkillNotFound.Wrap(
			refusal.New(refusal.ErrNotFound, "the library has no skill %.80q", req.GetName()))
	}
	data, err := content.LoadBytes(s.blobs, skill.GetSha256(), skills.MaxBundleBytes)
	if content.IsLost(err) {
		return refusal.New(refusal.ErrLost, "the controller has lost the skill %s, so add it again: %v",
			skill.GetName(), err)
	} else if err != nil {
		return err
	}
	for piece := range slices.Chunk(data, skillBytesPerChunk) {
		if err := wire.Send(&heddlev1.ReadSkillResponse{Skill: skill, Data: piece}); err != nil {
			return err
		}
		skill = nil
	}
	return nil
}

// PutSkills implements SkillService.
func (s *skillService) PutSkills(
	ctx context.Context, req *heddlev1.PutSkillsRequest,
) (*heddlev1.PutSkillsResponse, error) {
	return useUpload(ctx, s.uploads, req.GetUpload(), func(string) (*heddlev1.PutSkillsResponse, error) {
		return s.putSkills(ctx, req)
	})
}

func (s *skillService) putSkills(
	ctx context.Context, req *heddlev1.PutSkillsRequest,
) (*heddlev1.PutSkillsResponse, error) {
	if len(req.GetWrites()) > maxSkillsPerCall {
		return nil, refusal.Invalid("one call may put at most %d skills", maxSkillsPerCall)
	}
	var entries []*heddlev1.Skill
	var names []string
	for _, write := range req.GetWrites() {
		entry, err := s.describeBundle(write.GetSha256())
		if err != nil {
			return nil, content.UnlessAway(err,
				refusal.Invalid("the skill %.64s cannot be added: %v", write.GetSha256(), err))
		}
		entry.Version = write.GetVersion()
		entries = append(entries, entry)
		names = append(names, entry.GetName())
	}
	return administer(ctx, s.admin, heddlev1.ActKind_ACT_KIND_SKILLS_PUT,
		func(l *ledger.Ledger, _ time.Time) (*heddlev1.PutSkillsResponse, string, error) {
			put, err := l.Library.Put(entries)
			return &heddlev1.PutSkillsResponse{Skills: put}, strings.Join(names, ", "), err
		})
}

func (s *skillService) describeBundle(sum string) (*heddlev1.Skill, error) {
	data, err := content.LoadBytes(s.blobs, sum, skills.MaxBundleBytes)
	if err != nil {
		return nil, err
	}
	bundle := &heddlev1.SkillBundle{}
	if err := bounded.Unmarshal(data, bundle, link.MaxValues); err != nil {
		return nil, err
	}
	if err := skills.Check(bundle); err != nil {
		return nil, err
	}
	return skills.Describe(bundle, digest.Ref{Digest: digest.Of(data), Size: int64(len(data))}), nil
}

// RemoveSkill implements SkillService.
func (s *skillService) RemoveSkill(
	ctx context.Context, req *heddlev1.RemoveSkillRequest,
) (*heddlev1.RemoveSkillResponse, error) {
	return administer(ctx, s.admin, heddlev1.ActKind_ACT_KIND_SKILL_REMOVED,
		func(l *ledger.Ledger, _ time.Time) (*heddlev1.RemoveSkillResponse, string, error) {
			return &heddlev1.RemoveSkillResponse{}, req.GetName(), l.Library.Remove(req.GetName(), req.GetVersion())
		})
}
