package skills

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/text/frontmatter"
	"github.com/heddle-run/heddle/internal/text/textfile"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// maxDepth is how many folders below its start a walk looks for skills.
	maxDepth = 4
	// maxWalkEntries bounds a walk of something that is no collection of skills.
	maxWalkEntries = 500_000
)

// Found is a skill, or what was taken for one.
type Found struct {
	// File is its main file, as it is shown.
	File string
	// Bundle is nil if there are Faults, or if the file is not meant as a skill.
	Bundle *heddlev1.SkillBundle
	// Data is the encoded Bundle, and Skill its entry in an index.
	Data  []byte
	Skill *heddlev1.Skill

	Faults, Warnings textfile.Faults
}

// Source is a skill's folder, its SKILL.md, a single-file skill, or a folder with
// any number of those.
type Source struct {
	FS fs.FS
	// Shown is the path of FS itself, for messages and for the name of a skill at its top.
	Shown string
	// Start is the source's path within FS.
	Start string
	// MayBeEmpty says that it is no fault to find nothing.
	MayBeEmpty bool
}

// Walk reads skills one at a time. Of two with one name, the second is left out if
// it is a copy, and is otherwise broken.
func Walk(sources ...Source) iter.Seq[Found] {
	return func(yield func(Found) bool) {
		w := &walker{yield: yield, seen: map[string]sighting{}}
		for _, source := range sources {
			w.Source = source
			w.empty = true
			switch info, err := fs.Stat(w.FS, w.Start); {
			case err != nil:
				w.fail(w.Start, err)
			case info.IsDir():
				w.collect(w.Start)
			case strings.EqualFold(path.Base(w.Start), MainFile):
				w.read(w.Start, folderSkill)
			default:
				w.read(w.Start, namedFile)
			}
			if w.empty && !w.MayBeEmpty {
				w.fail(w.Start, fmt.Errorf("found no %s, and no NAME.md with a header, here or up to %d folders down",
					MainFile, maxDepth))
			}
		}
	}
}

type walker struct {
	Source
	yield          func(Found) bool
	stopped, empty bool
	entries        int
	seen           map[string]sighting
	// loose are the files that may be skills, and shelves the folders that hold a skill's folder.
	loose   []string
	shelves map[string]bool
}

type sighting struct{ file, sha256 string }

// form says why a file is read.
type form uint8

const (
	folderSkill form = iota
	// nestedSkill lies inside another, and may be no more than an example there.
	nestedSkill
	// namedFile was asked for, and strayFile only lies in a folder of skills.
	namedFile
	strayFile
)

func (w *walker) show(name string) string { return path.Join(w.Shown, name) }

func (w *walker) emit(found Found) { w.stopped = w.stopped || !w.yield(found) }

func (w *walker) fault(name string, err error) textfile.Fault {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
		if fs.ValidPath(inner.Path) {
			name = inner.Path
		}
	}
	return textfile.Fault{File: w.show(name), Message: err.Error()}
}

func (w *walker) fail(name string, err error) {
	w.empty = false
	w.emit(Found{File: w.show(name), Faults: textfile.Faults{w.fault(name, err)}})
}

func mainFileIn(entries []fs.DirEntry) string {
	for _, entry := range entries { // Sorted, so that SKILL.md comes before skill.md.
		if strings.EqualFold(entry.Name(), MainFile) && !entry.IsDir() {
			return entry.Name()
		}
	}
	return ""
}

// collect reads the skills below dir. Where there are folders of skills, other Markdown files
// are a repository's own: its agents, templates and docs.
func (w *walker) collect(dir string) {
	w.loose = nil
	w.shelves = map[string]bool{}
	w.search(dir, 0, folderSkill)
	for _, name := range w.loose {
		switch {
		case w.stopped:
		case len(w.shelves) == 0:
			w.read(name, strayFile)
		case w.shelves[path.Dir(name)]:
			w.mention(name)
		}
	}
}

// mention warns of a file that would be a skill, if there were no folders of skills beside it.
func (w *walker) mention(name string) {
	var found Found
	if w.load(&found, name, strayFile) == nil && found.Bundle != nil {
		w.emit(Found{File: w.show(name), Warnings: textfile.Faults{{File: w.show(name), Line: 1,
			Message: "not taken for a skill, because there are skill folders beside it; add it by its own path, or give it a folder"}}})
	}
}

// search reads each skill's folder that it finds as the form given.
func (w *walker) search(dir string, depth int, as form) {
	entries, err := fs.ReadDir(w.FS, dir)
	if err != nil {
		if as == folderSkill { // Or else the skill around it has said so.
			w.fail(dir, err)
		}
		return
	}
	if main := mainFileIn(entries); main != "" {
		w.read(path.Join(dir, main), as)
		as = nestedSkill
	}
	w.entries += len(entries)
	if w.entries > maxWalkEntries {
		w.fail(dir, fmt.Errorf("gave up looking for skills at the limit of %d files and folders", maxWalkEntries))
		w.stopped = true
	}
	for _, entry := range entries {
		switch name := path.Join(dir, entry.Name()); {
		case w.stopped:
			return
		case isLitter(entry.Name()):
		case entry.IsDir():
			if depth < maxDepth {
				w.search(name, depth+1, as)
			}
		case as == nestedSkill:
		case strings.EqualFold(path.Ext(name), ".md"):
			w.loose = append(w.loose, name)
		case entry.Type()&fs.ModeSymlink != 0:
			w.followLink(name)
		}
	}
}

// followLink takes a link to a skill's folder for that skill, which is how
// installers share one among tools. It looks no deeper, so it cannot loop.
func (w *walker) followLink(name string) {
	info, err := fs.Stat(w.FS, name)
	if err != nil {
		w.fail(name, err)
	} else if info.IsDir() {
		entries, _ := fs.ReadDir(w.FS, name) // What cannot be listed is not known to be a skill.
		if main := mainFileIn(entries); main != "" {
			w.read(path.Join(name, main), folderSkill)
		}
	}
}

func (w *walker) read(name string, form form) {
	found := Found{File: w.show(name)}
	if err := w.load(&found, name, form); err != nil {
		found.Faults = append(found.Faults, w.fault(name, err))
	}
	if form == folderSkill && w.shelves != nil {
		w.shelves[path.Dir(path.Dir(name))] = true
	}
	if form == nestedSkill && len(found.Faults) > 0 {
		return
	}
	w.empty = w.empty && found.Bundle == nil && len(found.Faults) == 0
	if len(found.Faults) > 0 {
		found.Bundle = nil
		found.Data = nil
		found.Skill = nil
	} else if found.Bundle != nil {
		key := Key(found.Bundle.GetName())
		switch first, taken := w.seen[key]; {
		case !taken:
			w.seen[key] = sighting{found.File, found.Skill.GetSha256()}
		case first.sha256 == found.Skill.GetSha256(), form == nestedSkill:
			return
		default:
			w.fail(name, fmt.Errorf("the name %s is taken by %s; rename one of them", found.Bundle.GetName(), first.file))
			return
		}
	}
	if found.Bundle != nil || len(found.Faults)+len(found.Warnings) > 0 {
		w.emit(found)
	}
}

func (w *walker) load(found *Found, name string, form form) error {
	dir, main := path.Dir(name), path.Base(name)
	f := &folder{fsys: w.FS, dir: dir, leftOut: func(name string, why error) {
		found.Warnings = append(found.Warnings, textfile.Fault{
			File: w.show(name), Message: "left out: " + w.fault(name, why).Message,
		})
	}}
	place := strings.TrimSuffix(main, path.Ext(main))
	isFolder := form == folderSkill || form == nestedSkill
	if isFolder {
		place = path.Base(w.show(dir))
	}
	// README.md, LICENSE.md and their like are not expected to be skills.
	aside := form == strayFile &&
		(place == strings.ToUpper(place) && place != strings.ToLower(place) || Key(place) == "readme")
	target, err := f.resolve(main)
	if err == nil {
		err = f.add(MainFile, target)
	}
	if aside && (err != nil || !hasHeader(f.files[0].GetContent())) {
		return nil
	} else if err != nil {
		return err
	}
	text := f.files[0].GetContent()
	if form == strayFile && !hasHeader(text) {
		found.Warnings = textfile.Faults{{File: found.File, Line: 1,
			Message: "not taken for a skill, because " + noHeader}}
		return nil
	}
	n := newNotes(found.File)
	found.Bundle = parse(text, place, !isFolder, n)
	found.Faults = n.faults.Faults()
	found.Warnings = n.warnings.Faults()
	if found.Bundle == nil {
		return nil
	}
	if isFolder {
		if err := f.gather(main); err != nil {
			return err
		}
	}
	return found.seal(f.files)
}

// hasHeader counts a broken header as one.
func hasHeader(text []byte) bool {
	file, ok := frontmatter.Split(text, &textfile.Report{})
	return !ok || file.HasHeader
}

func (found *Found) seal(files []*heddlev1.SkillFile) (err error) {
	slices.SortFunc(files, func(a, b *heddlev1.SkillFile) int { return strings.Compare(a.GetPath(), b.GetPath()) })
	found.Bundle.Files = files
	if err := Check(found.Bundle); err != nil {
		return err
	}
	var ref digest.Ref
	found.Data, ref, err = encode(found.Bundle)
	found.Skill = Describe(found.Bundle, ref)
	return err
}
