package ledger

import (
	"maps"
	"slices"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// MaxSkills is the size of the largest library.
const MaxSkills = 100_000

// Library is the skills that every run may use.
type Library struct {
	byKey map[string]*heddlev1.Skill // by entryKey
	edits uint64
	out   *outbox
}

func newLibrary(stored []*heddlev1.Skill, out *outbox) *Library {
	lib := &Library{byKey: map[string]*heddlev1.Skill{}, out: out}
	for _, skill := range stored {
		lib.byKey[entryKey(skill.GetName())] = skill
	}
	return lib
}

// Put adds or replaces skills, all or none. The Version of each is that of
// the skill which it replaces. The ledger then owns them.
func (lib *Library) Put(skills []*heddlev1.Skill) ([]*heddlev1.Skill, error) {
	added, named := 0, map[string]bool{}
	for _, skill := range skills {
		key := entryKey(skill.GetName())
		if named[key] {
			return nil, refusal.New(refusal.ErrState, "two skills are named %s; rename one", skill.GetName())
		}
		named[key] = true
		current := lib.byKey[key]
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
	if len(lib.byKey)+added > MaxSkills {
		return nil, refusal.New(refusal.ErrState, "the library would pass its limit of %d skills; remove some first",
			MaxSkills)
	}
	for i, skill := range skills {
		key := entryKey(skill.GetName())
		if current := lib.byKey[key]; current.GetSha256() != skill.GetSha256() {
			skill.Version = lib.out.nextVersion(current.GetVersion())
			lib.byKey[key] = skill
			lib.edits++
			lib.out.put(record.Table_TABLE_SKILLS, []byte(key), skill)
		}
		skills[i] = lib.byKey[key]
	}
	return skills, nil
}

// Remove takes a skill out of the library.
func (lib *Library) Remove(name string, version uint64) error {
	current := lib.byKey[entryKey(name)]
	if current == nil {
		return nil
	}
	if err := checkVersion("skill", name, current.GetVersion(), version); err != nil {
		return err
	}
	delete(lib.byKey, entryKey(name))
	lib.edits++
	lib.out.delete(record.Table_TABLE_SKILLS, []byte(entryKey(name)))
	return nil
}

// Edits rises with every change to the library.
func (lib *Library) Edits() uint64 { return lib.edits }

// List lists the library, in no order.
func (lib *Library) List() []*heddlev1.Skill { return slices.Collect(maps.Values(lib.byKey)) }
