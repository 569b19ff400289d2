package draft

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/heddle-run/heddle/internal/text/textfile"
	"github.com/heddle-run/heddle/internal/text/yamlfile"
)

// planIn returns the last fenced block of an answer that holds tasks, or else
// the whole answer. A fence inside a prompt is indented, and so closes nothing.
func planIn(answer string) string {
	found, fence := answer, ""
	var block strings.Builder
	keep := func() {
		if strings.Contains(block.String(), "tasks") {
			found = block.String()
		}
		block.Reset()
	}
	for line := range strings.Lines(answer) {
		trimmed := strings.TrimRight(line, " \t\r\n")
		switch {
		case fence == "" && strings.HasPrefix(line, "tasks:"):
			return answer
		case fence == "" && strings.HasPrefix(strings.TrimLeft(line, " "), "```"):
			fence = line[:strings.LastIndexByte(line, '`')+1]
		case fence != "" && trimmed == fence:
			fence = ""
			keep()
		case fence != "":
			block.WriteString(line)
		}
	}
	keep()
	return found
}

// refusedKey is a key that is the user's to set, and not a model's.
type refusedKey string

func (k refusedKey) Error() string {
	return fmt.Sprintf("the plan may not set %s: remove it", string(k))
}

// checkKeys reads a plan's top as preflight will, merged keys included.
func checkKeys(text string) error {
	var faults textfile.Report
	if root := yamlfile.Read([]byte(text), &faults); root != nil {
		fields, _ := root.AsKeywords(&faults) // Preflight explains a plan that is no map.
		for _, f := range fields {
			switch {
			case f.Key == "profile" || f.Key == "deliver":
				return refusedKey(f.Key)
			case f.Key == "workspace" && !onlyShares(f.Value):
				return refusedKey("workspace to more than its shared files")
			}
		}
	}
	return faults.Err()
}

func onlyShares(workspace *yamlfile.Node) bool {
	return len(workspace.Fields) == 1 && workspace.Fields[0].Key == "shared"
}

// complete puts the user's own objective, and the workspace if one is given, into a plan's text.
func complete(text, objective, workspace string) ([]byte, error) {
	if err := checkKeys(text); err != nil {
		return nil, err
	}
	var document yaml.Node
	if err := yaml.Load([]byte(text), &document); err != nil {
		return nil, err
	}
	if len(document.Content) != 1 || document.Content[0].Kind != yaml.MappingNode {
		return nil, errors.New("the answer holds no plan")
	}
	top := document.Content[0]
	if top.Style == yaml.FlowStyle {
		unfold(top)
	}
	pair := func(key, value string) []*yaml.Node {
		return []*yaml.Node{{Kind: yaml.ScalarNode, Value: key}, {Kind: yaml.ScalarNode, Tag: "!!str", Value: value}}
	}
	var name, shares, rest []*yaml.Node
	for field := range slices.Chunk(top.Content, 2) {
		switch strings.ToLower(field[0].Value) {
		case "name":
			name = append(name, field...)
		case "workspace":
			shares = field
		case "objective":
		default:
			rest = append(rest, field...)
		}
	}
	top.Content = append(name, pair("objective", objective)...)
	if workspace != "" && shares != nil {
		shares[1].Content = append(pair("path", workspace), shares[1].Content...)
	} else if workspace != "" {
		shares = pair("workspace", workspace)
	}
	top.Content = slices.Concat(top.Content, shares, rest)
	return yaml.Dump(&document, yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
}

// unfold turns the maps of a plan that came as JSON into blocks.
func unfold(n *yaml.Node) {
	if n.Kind != yaml.SequenceNode ||
		slices.ContainsFunc(n.Content, func(item *yaml.Node) bool { return item.Kind != yaml.ScalarNode }) {
		n.Style = 0
	}
	for _, child := range n.Content {
		unfold(child)
	}
}
