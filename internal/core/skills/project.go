package skills

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/heddle-run/heddle/internal/text/textfile"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Every attempt reads its project's skills, so they have limits of their own.
const (
	maxProjectSkills = 1000
	maxProjectBytes  = 64 << 20
)

// projectFolders hold a project's skills. The first shadows the second.
var projectFolders = []string{".agents/skills", ".claude/skills"}

// Project is the skills that a project keeps among its files. They shadow the
// library's.
type Project struct {
	*Index
	// Broken has the first fault of each skill that did not load.
	Broken textfile.Faults

	found map[string]Found
}

// ReadProject reads the skills of the project at the top of fsys. A nil fsys has none.
func ReadProject(fsys fs.FS) *Project {
	p := &Project{found: map[string]Found{}}
	var all []*heddlev1.Skill
	var bytes int64
	for _, dir := range projectFolders {
		if !mayHold(fsys, dir) {
			continue
		}
		for found := range Walk(Source{FS: fsys, Start: dir, MayBeEmpty: true}) {
			bytes += found.Skill.GetSize()
			if len(all)+len(p.Broken) >= maxProjectSkills || bytes > maxProjectBytes {
				p.Broken = append(p.Broken, textfile.Fault{File: found.File, Message: fmt.Sprintf(
					"this skill and those after it are past a project's limit of %d skills or %d MiB; "+
						"move some to the library", maxProjectSkills, maxProjectBytes>>20)})
				break
			}
			if len(found.Faults) > 0 {
				p.Broken = append(p.Broken, found.Faults[0])
			} else if key := Key(found.Skill.GetName()); found.Bundle != nil && p.found[key].Bundle == nil {
				found.Data = nil
				p.found[key] = found
				all = append(all, found.Skill)
			}
		}
	}
	p.Index = NewIndex(all)
	return p
}

// mayHold is true of a folder that cannot be reached too, so that it is reported.
func mayHold(fsys fs.FS, dir string) bool {
	if fsys == nil {
		return false
	}
	if parent, err := fs.Stat(fsys, path.Dir(dir)); err != nil || !parent.IsDir() {
		return false
	}
	info, err := fs.Stat(fsys, dir)
	return err == nil && info.IsDir() || err != nil && !errors.Is(err, fs.ErrNotExist)
}

// Lookup returns the project's skill with this name, without its Data.
func (p *Project) Lookup(name string) (Found, bool) {
	found, ok := p.found[Key(name)]
	return found, ok
}

// Shadow merges the project's matches for a query with the library's. Scores from
// two indexes do not compare, so the two take turns.
func (p *Project) Shadow(library []*heddlev1.Skill, query string, limit int, fill bool) (merged []*heddlev1.Skill) {
	add := func(skill *heddlev1.Skill) {
		if own := p.Find(skill.GetName()); own != nil {
			skill = own
		}
		if len(merged) < limit && !slices.Contains(merged, skill) {
			merged = append(merged, skill)
		}
	}
	own := p.Search(query, limit, fill)
	for i := range max(len(own), len(library)) {
		if i < len(own) {
			add(own[i])
		}
		if i < len(library) {
			add(library[i])
		}
	}
	return merged
}
