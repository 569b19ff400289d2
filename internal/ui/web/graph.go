package web

import (
	"cmp"
	"html/template"
	"strings"

	"github.com/heddle-run/heddle/internal/ui/web/layout"
	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxDrawn is the most tasks that a graph shows.
const maxDrawn = 10000

// graphNode is all that a task's card or cell shows.
type graphNode struct {
	layout.Point
	Width, Height             int
	ID, Title, Status, Worker string
	Look                      look
	// Gate is set if Worker does not say so already.
	Card, Gate bool
}

// cellMarks draw the glyphs of cells, since thousands of letters are slow to lay out. One that waits has none.
var cellMarks = map[string]string{
	"succeeded": "M4.5 8.5l2.5 2.5l4.5-6",
	"failed":    "M5 5l6 6M11 5l-6 6",
	"running":   "M8 8h.01",
	"blocked":   "M5 11l6-6",
	"cancelled": "M5 8h6",
	"asks":      "M8 5l3 3l-3 3l-3-3z",
}

func (n graphNode) Mark() string { return cellMarks[n.Look.Class] }

// drawnNode is kept, so that a drawing renders only the nodes that have changed.
type drawnNode struct {
	graphNode
	html string
}

type graphBox struct {
	layout.Box
	Nodes template.HTML
	// Succeeded counts a grid's tasks that have.
	Succeeded int
}

type graphPage struct {
	*layout.Picture
	Filled []graphBox
}

func (v *runView) drawable() bool { return len(v.indexed.plan.GetTasks()) <= maxDrawn }

func (v *runView) drawGraph() (string, error) {
	if !v.drawable() {
		return "", caller.Invalid("This run has more than the %d tasks that a graph can show. "+
			"The Tasks view lists them all.", maxDrawn)
	}
	if len(v.nodes) != len(v.tasks) {
		v.nodes = make([]drawnNode, len(v.tasks))
	}
	page := graphPage{Picture: v.indexed.picture()}
	for _, box := range page.Boxes {
		filled := graphBox{Box: box}
		var nodes strings.Builder
		for _, spot := range box.Spots {
			if node := nodeOf(v.task(spot.Task), box, spot); node != v.nodes[spot.Task].graphNode {
				html, err := render("node", node)
				if err != nil {
					return "", err
				}
				v.nodes[spot.Task] = drawnNode{node, html}
			}
			nodes.WriteString(v.nodes[spot.Task].html)
			if v.tasks[spot.Task].GetState() == heddlev1.TaskState_TASK_STATE_SUCCEEDED {
				filled.Succeeded++
			}
		}
		filled.Nodes = template.HTML(nodes.String())
		page.Filled = append(page.Filled, filled)
	}
	return render("graph", page)
}

func nodeOf(t taskView, box layout.Box, spot layout.Spot) graphNode {
	node := graphNode{
		Point:  spot.Point,
		Width:  layout.CellSize,
		Height: layout.CellSize,
		Card:   box.Title == "",
		Gate:   t.GetGate() && t.Model() != "",
		ID:     t.GetId(),
		Status: t.Status(),
		Worker: t.Worker(),
		Look:   t.Look(),
	}
	node.Title = joined(node.ID, node.Status, cmp.Or(t.Model(), t.Kind()))
	if node.Card {
		node.Width = box.Width
		node.Height = box.Height
	}
	return node
}
