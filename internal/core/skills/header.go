package skills

import (
	"slices"
	"strings"
	"unicode"

	"github.com/heddle-run/heddle/internal/text/frontmatter"
	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/text/yamlfile"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// tagKeys are the fields whose words a search should find.
var tagKeys = []string{"tags", "keywords", "capability_tags", "required_capabilities"}

// header is what Heddle reads of a skill's front matter.
type header struct {
	name, description         string
	nameLine, descriptionLine int
	tags                      []string
}

// notes collects what is wrong with one file: faults stop it from loading.
type notes struct{ faults, warnings textfile.Report }

func newNotes(file string) *notes {
	return &notes{faults: textfile.Report{File: file}, warnings: textfile.Report{File: file}}
}

const noHeader = "there is no header: begin the file with a line ---, then `name:` and `description:`, then another ---"

// parse reads a skill's main file leniently. place is the name that its folder or
// file gives it. It returns nil if there are faults.
func parse(data []byte, place string, single bool, n *notes) *heddlev1.SkillBundle {
	file, ok := frontmatter.Split(data, &n.faults)
	if !ok {
		return nil
	}
	if !file.HasHeader {
		n.faults.Addf(1, noHeader)
		return nil
	}
	read := file.YAML
	if single {
		read = file.Loose
	}
	h := readHeader(read(&n.faults, &n.warnings), &n.faults)
	if n.faults.Err() != nil {
		return nil
	}
	bundle := &heddlev1.SkillBundle{
		Name: h.chooseName(place, single, n), Description: oneLine(h.description),
		Tags: tidyTags(h.tags), Body: file.Body,
	}
	if bundle.GetDescription() == "" {
		n.faults.Addf(max(h.descriptionLine, 1),
			"the skill has no description: add `description:` to the header, saying what it does and when to use it")
	} else if err := checkLine("the description", bundle.GetDescription(), maxDescriptionBytes); err != nil {
		n.faults.Addf(h.descriptionLine, "%v", err)
	}
	if n.faults.Err() != nil {
		return nil
	}
	return bundle
}

func (h header) chooseName(place string, single bool, n *notes) string {
	written := strings.TrimSpace(h.name)
	if written == "" {
		written = place
	}
	name := strings.Join(strings.FieldsFunc(written, func(r rune) bool { return !inName(r) }), "-")
	name = strings.TrimLeft(name, "-_.")
	if name == "" {
		name = written
	} else if name != written {
		name = strings.ToLower(name)
	}
	switch err := CheckName(name); {
	case err != nil:
		n.faults.Addf(max(h.nameLine, 1), "%v", err)
	case name != written:
		n.warnings.Addf(max(h.nameLine, 1), "%.200q cannot be a skill's name, so it is called %s", written, name)
	case !single && place != "" && Key(name) != Key(place):
		n.warnings.Addf(h.nameLine, "the skill is called %s, although its folder is %.200q", name, place)
	}
	return name
}

func oneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r)
	}), " ")
}

// tidyTags keeps what fits: tags only help a search.
func tidyTags(written []string) (tags []string) {
	for _, tag := range written {
		tag = oneLine(tag)
		if tag != "" && len(tag) <= maxTagBytes && len(tags) < maxTags && !slices.Contains(tags, tag) {
			tags = append(tags, tag)
		}
	}
	return tags
}

func readHeader(fields frontmatter.Fields, faults *textfile.Report) (h header) {
	text := func(f yamlfile.Field) (string, int) {
		value, err := f.Value.AsText()
		if err != nil {
			faults.Addf(f.Line, "`%s` must be text: put it in quotes", f.Key)
		}
		return value, f.Line
	}
	h.name, h.nameLine = text(fields.Get("name"))
	h.description, h.descriptionLine = text(fields.Get("description"))
	// Metadata or tags of another shape are some other program's business.
	metadata, _ := fields.Get("metadata").Value.AsKeywords(&textfile.Report{})
	for _, from := range []frontmatter.Fields{metadata, fields} {
		for _, key := range tagKeys {
			tags, _ := from.List(key)
			h.tags = append(h.tags, tags...)
		}
	}
	return h
}
