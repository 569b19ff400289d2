package workspace

import (
	"context"
	"fmt"

	"github.com/heddle-run/heddle/internal/agent/conversation"
	"github.com/heddle-run/heddle/internal/agent/prompt"
)

// This file tells an agent that comes back what its folder is made of.

func (s *snapshot) Head() conversation.Head {
	return conversation.Head{
		Snapshot: s.source.lease.GetSnapshot().GetTreeSha256(),
		Landings: s.lineage.digests,
		Tree:     s.head,
		Restored: s.checkpoint.changes,
	}
}

func (s *snapshot) Landed(ctx context.Context, indexes []int) (landed []prompt.Landed, _ error) {
	if len(indexes) == 0 {
		return nil, nil
	}
	first := indexes[0]
	listed, err := s.source.landings(ctx, uint32(first), false)
	if err != nil {
		return nil, fmt.Errorf("list what has landed since the agent's last turn: %w", err)
	}
	for _, i := range indexes {
		l := prompt.Landed{Paths: s.lineage.landings[i].Paths()}
		if i-first < len(listed) {
			l.Task = listed[i-first].GetTask()
			l.TakesBack = listed[i-first].GetTakesBack()
		}
		landed = append(landed, l)
	}
	return landed, nil
}

func (*plain) Head() conversation.Head { return conversation.Head{} }

func (*plain) Landed(context.Context, []int) ([]prompt.Landed, error) { return nil, nil }
