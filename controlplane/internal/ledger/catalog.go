package ledger

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/roster"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file holds what people edit: the roster and the skill library. An entry
// is never changed in place, so it may be read outside the loop.

// MaxSkills is the size of the largest library.
const MaxSkills = 100_000

// entryKey keeps two names that differ only in letter case from both existing.
func entryKey(name string) string { return strings.ToLower(name) }

// checkVersion refuses a write that was not based on the entry as it is now.
func checkVersion(kind, name string, current, based uint64) error {
	switch {
	case current == based:
		return nil
	case based == 0:
		return refusal.New(refusal.ErrConflict, "someone else has just added the %s %s; look at it, and try again", kind, name)
	}
	return refusal.New(refusal.ErrConflict, "someone else has just changed or removed the %s %s; look at it, and try again", kind, name)
}

// nextVersion follows the store's revision, so that an entry which was removed
// and added again does not get a version that it had before.
func (l *Ledger) nextVersion(current uint64) uint64 { return max(l.revision, current) + 1 }

// PutProducer adds or replaces a producer that roster.Complete has accepted. The
// ledger then owns p.
func (l *Ledger) PutProducer(p *heddlev1.Producer) (*heddlev1.Producer, error) {
	key, based := entryKey(p.GetName()), p.GetVersion()
	old := l.producers[key]
	var current *heddlev1.Producer
	if old != nil {
		current = old.spec
	}
	if p.Version = current.GetVersion(); proto.Equal(p, current) {
		return current, nil
	}
	if err := checkVersion("producer", p.GetName(), current.GetVersion(), based); err != nil {
		return nil, err
	}
	if old == nil && len(l.producers) >= roster.MaxProducers {
		return nil, refusal.New(refusal.ErrState, "the roster is at its limit of %d producers; remove one first", roster.MaxProducers)
	}
	p.Version = l.nextVersion(current.GetVersion())
	l.producers[key] = &producer{spec: p}
	l.out.put(record.Table_TABLE_PRODUCERS, []byte(key), p)
	l.rosterChanged()
	return p, nil
}

// RemoveProducer takes a producer off the roster. Its running attempts go on.
func (l *Ledger) RemoveProducer(name string, version uint64) error {
	old := l.producers[entryKey(name)]
	if old == nil {
		return nil
	}
	if err := checkVersion("producer", name, old.spec.GetVersion(), version); err != nil {
		return err
	}
	delete(l.producers, entryKey(name))
	l.out.delete(record.Table_TABLE_PRODUCERS, []byte(entryKey(name)))
	l.rosterChanged()
	return nil
}

func (l *Ledger) rosterChanged() {
	l.roster = nil
	for _, key := range slices.Sorted(maps.Keys(l.producers)) {
		l.roster = append(l.roster, l.producers[key].spec)
	}
	l.fleetVersion++
	for _, host := range l.online {
		l.sendRoster(host)
	}
}

// PutSkills adds or replaces skills, all or none. The Version of each is that of
// the skill which it replaces. The ledger then owns them.
func (l *Ledger) PutSkills(skills []*heddlev1.Skill) ([]*heddlev1.Skill, error) {
	added, named := 0, map[string]bool{}
	for _, skill := range skills {
		key := entryKey(skill.GetName())
		if named[key] {
			return nil, refusal.New(refusal.ErrState, "two skills are named %s; rename one", skill.GetName())
		}
		named[key] = true
		current := l.skills[key]
		if current.GetSha256() == skill.GetSha256() {
			continue
		}
		if err := checkVersion("skill", skill.GetName(), current.GetVersion(), skill.GetVersion()); err != nil {
			return nil, err
		}
		if current == nil {
			added++
		}
	}
	if len(l.skills)+added > MaxSkills {
		return nil, refusal.New(refusal.ErrState, "the library would pass its limit of %d skills; remove some first", MaxSkills)
	}
	for i, skill := range skills {
		key := entryKey(skill.GetName())
		if current := l.skills[key]; current.GetSha256() != skill.GetSha256() {
			skill.Version = l.nextVersion(current.GetVersion())
			l.skills[key] = skill
			l.libraryEdits++
			l.out.put(record.Table_TABLE_SKILLS, []byte(key), skill)
		}
		skills[i] = l.skills[key]
	}
	return skills, nil
}

// RemoveSkill takes a skill out of the library.
func (l *Ledger) RemoveSkill(name string, version uint64) error {
	current := l.skills[entryKey(name)]
	if current == nil {
		return nil
	}
	if err := checkVersion("skill", name, current.GetVersion(), version); err != nil {
		return err
	}
	delete(l.skills, entryKey(name))
	l.libraryEdits++
	l.out.delete(record.Table_TABLE_SKILLS, []byte(entryKey(name)))
	return nil
}

// LibraryEdits rises with every change to the library.
func (l *Ledger) LibraryEdits() uint64 { return l.libraryEdits }

// Skills lists the library, in no order.
func (l *Ledger) Skills() []*heddlev1.Skill { return slices.Collect(maps.Values(l.skills)) }
