package manifest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/scope"
)

// fault is a reason why some paths of a change cannot land.
type fault string

const (
	faultOutside   fault = "the change is outside the task's writes"
	faultGitDir    fault = "the change is under .git"
	faultPath      fault = "the change has paths that a tree cannot hold"
	faultStale     fault = "the change was made to another version of"
	faultBelowFile fault = "the change is below a symlink or a file"
	faultOnFolder  fault = "the change puts a file where a folder still is"
	faultCase      fault = "the change has paths that differ from another only by letter case"
)

// Check says why c may not land on m from a task with the given writes, naming
// the paths. After the first call, its cost depends on c alone.
func (m *Manifest) Check(c Changeset, writes scope.Scope) error {
	faults := map[fault][]string{}
	for _, e := range c {
		var f fault
		switch err := CheckPath(e.Path); {
		case errors.Is(err, errInGitDir):
			f = faultGitDir
		case err != nil:
			f = faultPath
		case !writes.Contains(e.Path):
			f = faultOutside
		case m.files[e.Path] != e.Before:
			f = faultStale
		default:
			continue
		}
		faults[f] = append(faults[f], e.Path)
	}
	if len(faults) == 0 {
		faults = m.checkShape(c)
	}
	var reasons []string
	for _, f := range slices.Sorted(maps.Keys(faults)) {
		reasons = append(reasons, fmt.Sprintf("%s: %s", f, List(faults[f])))
	}
	if len(reasons) > 0 {
		return errors.New(strings.Join(reasons, "; "))
	}
	return nil
}

// checkShape finds the new files of c that some file system could not hold.
func (m *Manifest) checkShape(c Changeset) map[fault][]string {
	if !slices.ContainsFunc(c, isNew) {
		return nil
	}
	m.buildShape.Do(func() { m.shape = shapeOf(m.files) })
	change := m.shapeChange(c)
	clashes := func(path string) bool {
		folded := FoldCase(path)
		return m.shape.uses[path] == 0 && m.shape.spellings[folded]+change.spellings[folded] > 1
	}
	isFile := make(map[string]bool, len(c))
	for _, e := range c {
		isFile[e.Path] = e.After.Exists()
	}
	faultOf := func(path string) fault {
		for parent := range Parents(path) {
			if file, changed := isFile[parent]; file || !changed && m.files[parent].Exists() {
				return faultBelowFile
			}
			if clashes(parent) {
				return faultCase
			}
		}
		if m.shape.uses[path]+change.uses[path] > 1 {
			return faultOnFolder
		}
		if clashes(path) {
			return faultCase
		}
		return ""
	}
	faults := map[fault][]string{}
	for _, e := range c {
		if !isNew(e) {
			continue
		}
		if f := faultOf(e.Path); f != "" {
			faults[f] = append(faults[f], e.Path)
		}
	}
	return faults
}

func isNew(e Entry) bool { return !e.Before.Exists() && e.After.Exists() }

// shape counts the names in a tree, or how a change moves those counts.
type shape struct {
	// uses counts the files at or below each path.
	uses map[string]int
	// spellings counts the paths in use that fold to each string.
	spellings map[string]int
}

func shapeOf(files map[string]File) *shape {
	s := &shape{uses: make(map[string]int, len(files)), spellings: make(map[string]int, len(files))}
	for path := range files {
		s.use(path, 1)
	}
	for path := range s.uses {
		s.spellings[FoldCase(path)]++
	}
	return s
}

func (s *shape) use(path string, by int) {
	s.uses[path] += by
	for parent := range Parents(path) {
		s.uses[parent] += by
	}
}

func (m *Manifest) shapeChange(c Changeset) *shape {
	change := &shape{uses: map[string]int{}, spellings: map[string]int{}}
	for _, e := range c {
		if isNew(e) {
			change.use(e.Path, 1)
		} else if e.Before.Exists() && !e.After.Exists() {
			change.use(e.Path, -1)
		}
	}
	for path, by := range change.uses {
		before := m.shape.uses[path]
		change.spellings[FoldCase(path)] += min(before+by, 1) - min(before, 1)
	}
	return change
}

func (s *shape) add(change *shape) {
	addCounts(s.uses, change.uses)
	addCounts(s.spellings, change.spellings)
}

func addCounts(counts, change map[string]int) {
	for key, by := range change {
		counts[key] += by
		if counts[key] == 0 {
			delete(counts, key)
		}
	}
}
