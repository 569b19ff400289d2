package yamlfile

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

const quoteBraces = `YAML reads text that starts with "{{" as a map: put it in quotes`

type yamlReader struct {
	builder
	// anchors holds the values that have been read to their end.
	anchors map[*yaml.Node]*Node
}

func readYAML(text []byte, report *Report) *Node {
	r := yamlReader{builder: builder{report: report}, anchors: map[*yaml.Node]*Node{}}
	loader, err := yaml.NewLoader(bytes.NewReader(text))
	root := &Node{Line: 1}
	for err == nil {
		var document yaml.Node
		if err = loader.Load(&document); err != nil || len(document.Content) == 0 {
			continue
		}
		switch n := r.value(document.Content[0], 0); {
		case n.Kind == Null: // A stray "---" starts an empty document.
		case root.Kind == Null:
			root = n
		default:
			r.fail(document.Line, `a second document starts here: remove the "---", or put it in a file of its own`)
		}
	}
	if !errors.Is(err, io.EOF) {
		line, message := explain(text, err)
		r.fail(line, "%s", message)
	}
	return r.result(root)
}

// explain adds the likely cause to the parser's complaint.
func explain(text []byte, err error) (line int, message string) {
	var problem *yaml.LoadError
	if !errors.As(err, &problem) {
		return 0, "not valid YAML: " + err.Error()
	}
	lines := bytes.Split(bytes.TrimRight(text, "\r\n"), []byte{'\n'})
	line = min(max(problem.Mark.Line, 1), len(lines))
	source := string(lines[line-1])
	nearby := string(lines[max(line-2, 0)]) + source
	indent := source[:len(source)-len(strings.TrimLeft(source, " \t"))]
	message = "not valid YAML: " + problem.Message
	switch start := problem.ContextMark.Line; {
	case strings.Contains(problem.Message, "max depth"):
		return line, message
	case strings.Contains(indent, "\t"):
		return line, "this line is indented with a tab, which YAML does not allow: use spaces"
	case strings.HasPrefix(source, "```"):
		return line, "this line is a Markdown code fence: remove it, and the one that closes it"
	case strings.Contains(nearby, "\u00a0"):
		return line, message + "; this line or the one above holds a no-break space: use an ordinary one"
	case slices.ContainsFunc(lines[max(line-3, 0):line], isSlashComment):
		return line, message + `; a comment starts with "#", not "//"`
	case unquotedBraces(source):
		return line, quoteBraces
	case strings.Contains(problem.Message, "mapping values are not allowed"):
		return line, message + `; check the indentation, and put text that holds ": " in quotes`
	case strings.Contains(problem.Message, "unknown anchor"), strings.Contains(problem.ContextMsg, "alias"):
		return line, message + `; put text that starts with "*" in quotes`
	case start > 0 && start < line && !strings.Contains(problem.ContextMsg, "block"):
		// An unclosed quote or bracket is noticed far below its cause.
		return start, message + " " + problem.ContextMsg + " that starts here"
	}
	return line, message
}

func isSlashComment(line []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(line), []byte("//")) }

// unquotedBraces reports whether "{{" stands where YAML gives it a meaning: at
// the start of a value, or between brackets.
func unquotedBraces(line string) bool {
	before, _, found := strings.Cut(line, "{{")
	if !found || strings.Count(before, `"`)%2 == 1 || strings.Count(before, "'")%2 == 1 {
		return false
	}
	return strings.HasSuffix(before, ": ") || strings.HasSuffix(before, "- ") || strings.ContainsAny(before, "[{")
}

func (r *yamlReader) value(y *yaml.Node, depth int) *Node {
	if y.Kind == yaml.AliasNode {
		if n := r.anchors[y.Alias]; n != nil {
			return n
		}
		r.fail(y.Line, "the alias *%.40s stands inside its own anchor", y.Value)
		return &Node{}
	}
	n := &Node{Line: y.Line}
	if y.Tag != "" && !strings.HasPrefix(y.Tag, "!!") || y.Tag == "!!binary" {
		r.report.Addf(y.Line, "YAML reads %.40q as a tag and drops it: put the text in quotes", y.Tag)
	}
	switch {
	case y.Kind == yaml.ScalarNode:
		if y.ShortTag() != "!!null" {
			n.Kind, n.Text = Scalar, y.Value
		}
	case !r.enter(y.Line, depth+1):
	case y.Kind == yaml.SequenceNode:
		n.Kind = List
		for _, child := range y.Content {
			item := r.value(child, depth+1)
			r.weigh(n, item)
			n.Items = append(n.Items, item)
		}
	case isPlaceholder(y):
		// Going on with what was meant lets the other faults be found.
		r.report.Addf(y.Line, "%s", quoteBraces)
		n.Kind, n.Text = Scalar, "{{"+y.Content[0].Content[0].Value+"}}"
	default:
		r.fill(n, y, depth+1)
	}
	if y.Anchor != "" {
		r.anchors[y] = n
	}
	return n
}

// isPlaceholder recognises {{word}}: a map whose only key is a map.
func isPlaceholder(y *yaml.Node) bool {
	return len(y.Content) == 2 && y.Content[0].Kind == yaml.MappingNode && len(y.Content[0].Content) == 2
}

func (r *yamlReader) fill(n *Node, y *yaml.Node, depth int) {
	n.Kind = Map
	lines := map[string]int{}
	var merged []*Node
	for i := 0; i+1 < len(y.Content) && !r.failed; i += 2 {
		key, value := r.value(y.Content[i], depth), r.value(y.Content[i+1], depth)
		r.weigh(n, value)
		switch line := y.Content[i].Line; {
		case key.Kind != Scalar:
			r.report.Addf(line, "a key must be text: put it in quotes")
		case y.Content[i].ShortTag() != "!!merge":
			r.addField(n, lines, Field{Key: key.Text, Line: line, Value: value})
		case value.Kind == List:
			merged = append(merged, value.Items...)
		default:
			merged = append(merged, value)
		}
	}
	// The map's own keys win, then those of the first map merged.
	for _, from := range merged {
		fields, err := from.AsMap()
		if err != nil {
			r.report.Addf(from.Line, "what << merges %v", err)
		}
		for _, f := range fields {
			if _, taken := lines[f.Key]; !taken && !r.failed {
				r.addField(n, lines, f)
			}
		}
	}
}
