package yamlfile

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/heddle-run/heddle/internal/text/textfile"
)

type yamlReader struct {
	builder
	// anchors holds the values that have been read to their end.
	anchors map[*yaml.Node]*Node
	lines   [][]byte
}

func readYAML(text []byte, report *textfile.Report) *Node {
	r := yamlReader{
		builder: builder{report: report}, anchors: map[*yaml.Node]*Node{}, lines: bytes.Split(text, []byte("\n")),
	}
	loader, err := yaml.NewLoader(bytes.NewReader(text))
	root := &Node{Line: 1}
	for err == nil {
		var document yaml.Node
		err = loader.Load(&document)
		if err != nil || len(document.Content) == 0 {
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
		if comment := y.LineComment; y.Style == 0 && len(comment) > 1 && !strings.ContainsAny(comment[1:2], " \t#") {
			n.Cut = comment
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
		n.Anchored = true
	}
	return n
}

// isPlaceholder recognises {{word}}: a map whose only key is a map.
func isPlaceholder(y *yaml.Node) bool {
	return len(y.Content) == 2 && y.Content[0].Kind == yaml.MappingNode && len(y.Content[0].Content) == 2
}

// runsOn reports whether y is unquoted text that goes on past its first line.
func (r *yamlReader) runsOn(y *yaml.Node) bool {
	if y.Kind != yaml.ScalarNode || y.Style != 0 || !strings.Contains(y.Value, " ") || y.Line > len(r.lines) {
		return false
	}
	line := r.lines[y.Line-1]
	for range y.Column - 1 {
		_, size := utf8.DecodeRune(line)
		line = line[size:]
	}
	return strings.HasPrefix(y.Value, string(bytes.TrimSpace(line))+" ")
}

func (r *yamlReader) fill(n *Node, y *yaml.Node, depth int) {
	n.Kind = Map
	lines := map[string]int{}
	var merged []*Node
	mergeLine := 0
	for i := 0; i+1 < len(y.Content) && !r.failed; i += 2 {
		key, value := r.value(y.Content[i], depth), r.value(y.Content[i+1], depth)
		r.weigh(n, value)
		if y.Style&yaml.FlowStyle == 0 && r.runsOn(y.Content[i+1]) {
			value.Joined = true
		}
		switch line := y.Content[i].Line; {
		case key.Kind != Scalar:
			r.report.Addf(line, "a key must be text: put it in quotes")
		case strings.HasPrefix(key.Text, "\u00a0"):
			r.report.Addf(line, "this line is indented with a no-break space: use ordinary ones")
		case y.Content[i].ShortTag() != "!!merge":
			r.addField(n, lines, Field{Key: key.Text, Line: line, Value: value})
		case mergeLine != 0: // Programs differ on which one wins.
			r.report.Addf(line, "duplicate key \"<<\", first on line %d: merge both in one, as in <<: [*a, *b]", mergeLine)
		case value.Kind == List:
			merged, mergeLine = value.Items, line
		default:
			merged, mergeLine = []*Node{value}, line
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
