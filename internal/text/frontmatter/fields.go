package frontmatter

import (
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/text/yamlfile"
)

// Fields are those of a header, with their keys in lower case.
type Fields []yamlfile.Field

// read reads lines, which stand in the place of the file's header, as YAML.
func (f File) read(lines []string, faults *textfile.Report) Fields {
	root := yamlfile.Read([]byte(strings.Repeat("\n", max(f.HeaderLine-1, 0))+strings.Join(lines, "\n")), faults)
	if root == nil {
		return nil
	}
	fields, err := root.AsKeywords(faults)
	if err != nil {
		faults.Addf(root.Line, "the header must be lines of `key: value`")
	}
	return fields
}

// Get returns a key's field. One that is absent is null, and on line zero.
func (f Fields) Get(key string) yamlfile.Field {
	if i := slices.IndexFunc(f, func(field yamlfile.Field) bool { return field.Key == key }); i >= 0 {
		return f[i]
	}
	return yamlfile.Field{Key: key, Value: &yamlfile.Node{}}
}

// List returns a key's items. Commas separate them too, with or without brackets.
func (f Fields) List(key string) (items []string, _ error) {
	nodes, err := f.Get(key).Value.AsList()
	for _, n := range nodes {
		text, notText := n.AsText()
		if notText != nil {
			err = notText
		}
		for item := range strings.SplitSeq(strings.TrimSuffix(strings.TrimPrefix(text, "["), "]"), ",") {
			item = unquote(strings.TrimSpace(item))
			if item != "" {
				items = append(items, item)
			}
		}
	}
	return items, err
}

func unquote(text string) string {
	if last := len(text) - 1; last > 0 && (text[0] == '"' || text[0] == '\'') &&
		strings.IndexByte(text[1:], text[0]) == last-1 {
		return text[1:last]
	}
	return text
}
