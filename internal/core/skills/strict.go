package skills

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/heddle-run/heddle/internal/text/frontmatter"
	"github.com/heddle-run/heddle/internal/text/yamlfile"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// The limits of the Agent Skills format, in characters, and its advice on length.
const (
	strictName, strictDescription, strictCompatibility = 64, 1024, 500
	strictBodyLines                                    = 500
)

var strictKeys = []string{"name", "description", "license", "compatibility", "metadata", "allowed-tools"}

// CheckNewName returns why the Agent Skills format does not allow a name.
func CheckNewName(name string) error {
	odd := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) || unicode.IsUpper(r) }
	if utf8.RuneCountInString(name) > strictName ||
		slices.ContainsFunc(strings.Split(name, "-"), func(part string) bool {
			return part == "" || strings.ContainsFunc(part, odd)
		}) {
		return fmt.Errorf("%.80q is not a name for a new skill: use up to %d lowercase letters and digits, "+
			"with single hyphens between words", name, strictName)
	}
	return CheckName(name)
}

// Author reads the text of a new SKILL.md, and holds it to the letter of the
// format so that any program can load it. A name, if given, is the one that it must
// have. The error is textfile.Faults.
func Author(text, name string) (*heddlev1.SkillBundle, error) {
	n := newNotes(MainFile)
	bundle := parse([]byte(text), "", false, n)
	if bundle == nil {
		return nil, n.faults.Err()
	}
	faults := &n.warnings // What a reader would forgive.
	file, _ := frontmatter.Split([]byte(text), faults)
	for _, f := range file.YAML(faults, faults) {
		if err := checkStrictField(f, name); err != nil {
			faults.Addf(f.Line, "%v", err)
		}
	}
	if lines := strings.Count(bundle.GetBody(), "\n"); strings.TrimSpace(bundle.GetBody()) == "" {
		faults.Addf(0, "there are no instructions below the header")
	} else if lines > strictBodyLines {
		faults.Addf(0, "the instructions have %d lines; keep them within %d", lines, strictBodyLines)
	}
	bundle.Files = []*heddlev1.SkillFile{{Path: MainFile, Content: []byte(text)}}
	if err := Check(bundle); err != nil {
		faults.Addf(0, "%v", err)
	}
	if err := faults.Err(); err != nil {
		return nil, err
	}
	return bundle, nil
}

func checkStrictField(f yamlfile.Field, name string) error {
	limit := map[string]int{"description": strictDescription, "compatibility": strictCompatibility}[f.Key]
	notText := func(f yamlfile.Field) bool { return f.Value.Kind != yamlfile.Scalar }
	switch {
	case !slices.Contains(strictKeys, f.Typed()):
		return fmt.Errorf("the format has no field %.80q: its fields are %s", f.Typed(), strings.Join(strictKeys, ", "))
	case f.Key == "metadata":
		if f.Value.Kind != yamlfile.Map || slices.ContainsFunc(f.Value.Fields, notText) {
			return fmt.Errorf("`%s` must map keys to text", f.Key)
		}
	case notText(f):
		return fmt.Errorf("`%s` must be text", f.Key)
	case f.Key == "name" && name != "" && f.Value.Text != name:
		return fmt.Errorf("the name must be %s", name)
	case f.Key == "name":
		return CheckNewName(f.Value.Text)
	case limit > 0 && utf8.RuneCountInString(f.Value.Text) > limit:
		return fmt.Errorf("`%s` is longer than the limit of %d characters", f.Key, limit)
	}
	return nil
}

// DraftIn returns the SKILL.md in a model's answer, without the remarks before it
// or the code fence around it. An answer that has none is returned whole.
func DraftIn(answer string) (text string, found bool) {
	lines := strings.Split(strings.ReplaceAll(answer, "\r\n", "\n"), "\n")
	for i := range len(lines) - 1 {
		key, _, isField := strings.Cut(lines[i+1], ":")
		if strings.TrimSpace(lines[i]) != "---" || !isField || CheckName(key) != nil {
			continue
		}
		end := len(lines)
		if i > 0 && strings.HasPrefix(lines[i-1], "```") {
			for j := i; j < len(lines); j++ {
				if line := strings.TrimSpace(lines[j]); len(line) >= len("```") && strings.Trim(line, "`") == "" {
					end = j
				}
			}
		}
		return strings.TrimSpace(strings.Join(lines[i:end], "\n")) + "\n", true
	}
	return answer, false
}
