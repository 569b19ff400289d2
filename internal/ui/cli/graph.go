package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/user/submit"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// notation is how one language draws a plan. Nodes are named by their number, so
// that an id is only ever a label.
type notation struct {
	name, start, end string
	// task, gate and approval take a node's number and its label.
	task, gate, approval string
	// needs and after take two numbers, and turn a path as well.
	needs, after, turn string
	// text makes anybody's text the inside of a label.
	text func(string) string
}

var notations = []notation{{
	name: "mermaid", start: "flowchart LR\n",
	task: `t%d["%s"]`, gate: `t%d{{"%s<br>gate"}}`, approval: `t%d(["%s<br>approval"])`,
	needs: `t%d --> t%d`, after: `t%d -.->|after| t%d`, turn: `t%[1]d -.-o|"turn: %[3]s"| t%[2]d`,
	text: mermaidText,
}, {
	name:     "dot",
	start:    "digraph plan {\n  rankdir=LR\n  node [shape=box]\n",
	end:      "}\n",
	task:     `t%d [label="%s"]`,
	gate:     `t%d [label="%s\ngate", shape=hexagon]`,
	approval: `t%d [label="%s\napproval", shape=ellipse]`,
	needs:    `t%d -> t%d`,
	after:    `t%d -> t%d [label="after", style=dashed]`,
	turn:     `t%d -> t%d [label="turn: %s", style=dotted, arrowhead=odot]`,
	text:     func(text string) string { return strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;").Replace(text) },
}}

// mermaidText spells nearly every mark as a number, since even a quoted label is
// searched for HTML, Markdown, icons and directives.
func mermaidText(text string) string {
	var spelled strings.Builder
	for _, r := range text {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("./-", r) {
			spelled.WriteRune(r)
		} else {
			fmt.Fprintf(&spelled, "#%d;", r)
		}
	}
	return spelled.String()
}

func (n notation) draw(w io.Writer, p *heddlev1.Plan, turns []submit.Turn) {
	fmt.Fprint(w, n.start)
	numbers := map[string]int{}
	for i, task := range p.GetTasks() {
		numbers[task.GetId()] = i
		node := n.task
		if task.GetApproval() != "" {
			node = n.approval
		} else if task.GetGate() {
			node = n.gate
		}
		label := task.GetId()
		if plan.IsGroup(task) {
			label += ".*"
		}
		fmt.Fprintf(w, "  "+node+"\n", i, n.text(plain.Line(label)))
	}
	for i, task := range p.GetTasks() {
		needs := slices.Concat(task.GetNeeds(), task.GetForEach().GetPairsWith())
		if len(needs) == 0 && i > 0 && plan.FetchOf(p) != nil {
			needs = []string{plan.FetchID}
		}
		for _, id := range needs {
			fmt.Fprintf(w, "  "+n.needs+"\n", numbers[id], i)
		}
		for _, id := range task.GetAfter() {
			fmt.Fprintf(w, "  "+n.after+"\n", numbers[id], i)
		}
	}
	for _, t := range turns {
		fmt.Fprintf(w, "  "+n.turn+"\n", numbers[t.After], numbers[t.Task], n.text(plain.Line(t.Path)))
	}
	fmt.Fprint(w, n.end)
}

// graphFlag is the value of --graph. The zero value is none.
type graphFlag struct{ notation }

func (g *graphFlag) String() string { return g.name }
func (g *graphFlag) Type() string   { return "mermaid|dot" }

func (g *graphFlag) Set(name string) error {
	for _, n := range notations {
		if strings.EqualFold(name, n.name) {
			g.notation = n
			return nil
		}
	}
	return errors.New("must be mermaid or dot")
}

func (g *graphFlag) add(cmd *cobra.Command) {
	cmd.Flags().Var(g, "graph", "print the plan as a graph in this language, in place of its batches")
	cmd.MarkFlagsMutuallyExclusive("graph", "json")
	cmd.Example += "\n  heddle check --graph dot | dot -Tsvg > plan.svg"
}
