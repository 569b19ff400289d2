package mcp

import (
	"context"
	"slices"

	"github.com/heddle-run/heddle/internal/agent/catalog"
	"github.com/heddle-run/heddle/internal/agent/skillserver"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/harness"
	"github.com/heddle-run/heddle/internal/user/library"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func (s *server) addSkillTools(dir string) {
	skillserver.AddTools(s.sdk, &skillserver.Shelf{Library: skillSource{s}, Dir: dir, Note: s.noteSkill})
}

// skillSource is the project's skills and the controller's, as they are at each call.
type skillSource struct{ *server }

func withCatalog[Out any](
	ctx context.Context, l skillSource, use func(context.Context, *catalog.Catalog) (Out, error),
) (Out, error) {
	ctx, cancel := context.WithTimeout(ctx, patience/2) // An unknown name takes a search as well.
	defer cancel()
	return dial(l.server, func(conn *caller.Conn) (none Out, err error) {
		if err := conn.Connect(ctx); err != nil {
			return none, err
		}
		return use(ctx, library.Catalog(conn))
	})
}

func (l skillSource) Search(ctx context.Context, query string, limit int) ([]*heddlev1.Skill, error) {
	return withCatalog(ctx, l, func(ctx context.Context, c *catalog.Catalog) ([]*heddlev1.Skill, error) {
		return c.Search(ctx, query, limit)
	})
}

func (l skillSource) Read(ctx context.Context, name string) (*catalog.Skill, error) {
	return withCatalog(ctx, l, func(ctx context.Context, c *catalog.Catalog) (*catalog.Skill, error) {
		return c.Read(ctx, name)
	})
}

// noteSkill journals a load or a drop with the tasks that the agent holds. It
// waits for that, briefly, so that the notes stay in order and ahead of a finish.
func (s *server) noteSkill(skill *heddlev1.SkillUse, dropped bool) {
	s.mu.Lock()
	leases := slices.Clone(s.leases)
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(s.slow.ctx, patience/10)
	defer cancel()
	for _, lease := range leases {
		// A lease that has ended has no journal entry to make.
		_, _ = dial(s, func(conn *caller.Conn) (struct{}, error) {
			return struct{}{}, harness.NoteSkill(ctx, conn, lease, skill, dropped)
		})
	}
}
