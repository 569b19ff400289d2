package yamlfile

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/text/textfile"
)

// Kind is the shape of a value.
type Kind uint8

const (
	// Null is a key with nothing after it, or null.
	Null Kind = iota
	// Scalar is text, a number or a boolean. Whoever reads it decides which.
	Scalar
	List
	Map
)

// Node is a value in a file. Aliases share nodes, so do not change one.
type Node struct {
	Kind Kind
	Line int
	// Text is a scalar as it was typed: 1.10 stays 1.10.
	Text string
	// Cut is a comment that may have been meant as the end of unquoted text: one
	// with no space after its "#", as in "Fix issue #12".
	Cut string
	// Joined says that unquoted text stood on several lines, and is now one.
	Joined bool
	Items  []*Node
	// Fields have distinct keys, and include the merged ones.
	Fields []Field
	// Anchored says that the file gives the value a name, for aliases to use.
	Anchored bool

	weight int // how many values it holds once aliases are written out
}

// Field is one key of a map.
type Field struct {
	Key   string
	Line  int
	Value *Node

	typed  string // if it differs from Key
	origin *Node  // the map that it was written in, before any merge
}

// Typed returns the key as it stands in the file.
func (f Field) Typed() string { return cmp.Or(f.typed, f.Key) }

// IsAside reports whether a key is there for YAML's or an editor's sake: a place
// for anchors, or the address of a schema.
func (f Field) IsAside() bool { return strings.HasPrefix(f.Key, "x-") || f.Key == "$schema" }

// AsText returns a scalar. Null is the empty text.
func (n *Node) AsText() (string, error) {
	if n.Kind == List || n.Kind == Map {
		return "", fmt.Errorf("must be text, but is %s; if it is meant as text, put it in quotes", n.describe())
	}
	return n.Text, nil
}

// AsList returns a list's items. A scalar is a list of one, and null of none.
func (n *Node) AsList() ([]*Node, error) {
	switch n.Kind {
	case Map:
		return nil, fmt.Errorf(`must be a list, but is %s; start each item with "- "`, n.describe())
	case Scalar:
		return []*Node{n}, nil
	default:
		return n.Items, nil
	}
}

// AsMap returns a map's fields. Null has none.
func (n *Node) AsMap() ([]Field, error) {
	if n.Kind == Scalar || n.Kind == List && len(n.Items) > 0 {
		return nil, fmt.Errorf(`must be a map of "key: value", but is %s`, n.describe())
	}
	return n.Fields, nil
}

// AsKeywords is AsMap for keys that mean the same in any letter case. They come
// back in lower case, and two that then meet are reported as duplicates.
func (n *Node) AsKeywords(report *textfile.Report) ([]Field, error) {
	fields, err := n.AsMap()
	if !slices.ContainsFunc(fields, func(f Field) bool { return f.Key != strings.ToLower(f.Key) }) {
		return fields, err
	}
	var folded []Field
	seen := make(map[string]Field, len(fields))
	for _, f := range fields {
		f.typed, f.Key = f.Key, strings.ToLower(f.Key)
		switch first, taken := seen[f.Key]; {
		case !taken:
			seen[f.Key] = f
			folded = append(folded, f)
		case first.origin == f.origin: // Otherwise the first overrides a merged key.
			reportDuplicate(report, f, first.Line)
		}
	}
	return folded, nil
}

func (n *Node) describe() string {
	switch n.Kind {
	case List:
		return "a list"
	case Map:
		return "a map"
	default:
		return fmt.Sprintf("the text %.40q", n.Text)
	}
}

// ParseBool reads a boolean in any of YAML's spellings.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("must be true or false, not %.40q", text)
}

// ParseCount reads a whole number that is not negative.
func ParseCount(text string) (uint32, error) {
	n, ok := parseDecimal(text)
	if !ok || n < 0 || n > math.MaxInt32 || n != math.Trunc(n) {
		return 0, fmt.Errorf("must be a whole number from 0 to %d, not %.40q", math.MaxInt32, text)
	}
	return uint32(n), nil
}

// ParseDuration reads a duration such as 1h30m, or a number of seconds.
func ParseDuration(text string) (time.Duration, error) {
	spelled := strings.ToLower(strings.Join(strings.Fields(text), ""))
	if seconds, ok := parseDecimal(text); ok {
		spelled = strconv.FormatFloat(seconds, 'f', -1, 64) + "s"
	}
	d, err := time.ParseDuration(spelled)
	if err != nil {
		return 0, fmt.Errorf("must be a duration such as 90s, 10m or 1h30m, or a number of seconds, not %.40q", text)
	}
	return d, nil
}

// ParseAmount reads a number of zero or more, which may have a fraction.
func ParseAmount(text string) (float64, error) {
	amount, ok := parseDecimal(text)
	if !ok || amount < 0 {
		return 0, fmt.Errorf("must be a plain number such as 20 or 2.5, not %.40q", text)
	}
	return amount, nil
}

func parseDecimal(text string) (float64, bool) {
	text = strings.TrimSpace(text)
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil && strings.Trim(text, "0123456789+-.eE_") == ""
}
