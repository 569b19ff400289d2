package ledger

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// maxSkillNotes keeps an agent that loads and drops in a circle from filling the journal.
	maxSkillNotes   = 2000
	maxListedSkills = 64
)

// NoteSkill journals a load or a drop, once.
func (ls *Leases) NoteSkill(now time.Time, note *heddlev1.NoteSkillRequest) error {
	held := ls.byID[note.GetAttempt()]
	if held != nil && note.GetNumber() == 0 {
		note.Number = held.record.GetSkillNotes() + 1
	}
	switch {
	case held == nil:
		return refusal.New(refusal.ErrState, "attempt %.40q holds no lease", note.GetAttempt())
	case note.GetNumber() <= held.record.GetSkillNotes():
		return nil
	case note.GetNumber() > maxSkillNotes:
		return refusal.New(refusal.ErrState, "an attempt may load and drop skills at most %d times", maxSkillNotes)
	}
	held.record.SkillNotes = note.GetNumber()
	kind := heddlev1.EventKind_EVENT_KIND_SKILL_LOADED
	attempt := held.record.GetAttempt()
	listed := slices.ContainsFunc(attempt.GetSkills(), func(s *heddlev1.SkillUse) bool {
		return proto.Equal(s, note.GetSkill())
	})
	if note.GetDropped() {
		kind = heddlev1.EventKind_EVENT_KIND_SKILL_DROPPED
	} else if !listed && len(attempt.GetSkills()) < maxListedSkills {
		attempt.Skills = append(attempt.Skills, note.GetSkill())
	}
	held.run.writeTask(held.task, heddlev1.TaskState_TASK_STATE_RUNNING)
	event := held.event(kind, heddlev1.TaskState_TASK_STATE_RUNNING, "")
	event.Skill = note.GetSkill()
	held.run.journal(now, event)
	return nil
}
