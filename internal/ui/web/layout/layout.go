// Package layout owns where a plan's tasks stand in the picture of its graph:
// in columns from left to right, with crowds and long chains packed into grids.
// It is pure, and takes time in proportion to the tasks and their edges.
package layout

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// Sizes, in pixels.
const (
	cardWidth  = 184
	cardHeight = 62
	CellSize   = 16

	cellPitch  = CellSize + 2
	gridInset  = 11
	gridHeader = 30
	columnGap  = 44
	rowGap     = 14
	margin     = 20
)

const (
	// A column shows this many tasks of one for_each, and this many others, as cards.
	maxFamilyCards = 8
	maxLooseCards  = 16
	// maxChainCards is the longest chain that is shown as cards.
	maxChainCards = 24
	// MaxEdges is how many lines a picture has at most. Past it, it has none.
	MaxEdges = 10000
)

// Task is one task of an acyclic graph. Needs and After hold indexes.
type Task struct {
	ID           string
	Needs, After []int
}

// Point is a top left corner.
type Point struct{ X, Y int }

// Spot is the place of a task.
type Spot struct {
	Point
	Task int
}

// Box is one task's card, or a grid with a cell for each of many tasks.
type Box struct {
	Point
	Width, Height int
	// Title is empty for a card.
	Title string
	Spots []Spot
}

// Edge is a line between two boxes.
type Edge struct {
	// Path is SVG path data.
	Path string
	// OrderOnly says that nothing at its end needs its start to succeed.
	OrderOnly bool
}

// Picture is a graph, laid out.
type Picture struct {
	Width, Height int
	Boxes         []Box
	Edges         []Edge
	// Tangled says that there were more than MaxEdges.
	Tangled bool
}

// Draw lays tasks out.
func Draw(tasks []Task) *Picture {
	before := make([][]int, len(tasks))
	for i, task := range tasks {
		before[i] = slices.Concat(task.Needs, task.After)
	}
	picture := &Picture{Boxes: pack(tasks, columnsOf(before))}
	boxOf := make([]int, len(tasks))
	for b, box := range picture.Boxes {
		for _, spot := range box.Spots {
			boxOf[spot.Task] = b
		}
	}
	var links []link
	known := map[[2]int]int{}
	for i, task := range tasks {
		for k, dependency := range before[i] {
			ends := [2]int{boxOf[dependency], boxOf[i]}
			if ends[0] == ends[1] {
				continue
			}
			if _, seen := known[ends]; !seen {
				known[ends] = len(links)
				links = append(links, link{from: ends[0], to: ends[1]})
			}
			if k < len(task.Needs) {
				links[known[ends]].needed = true
			}
		}
	}
	picture.arrange(links)
	return picture
}

// columnsOf puts each node one column after the last of those before it.
func columnsOf(before [][]int) (columns [][]int) {
	after := make([][]int, len(before))
	waits := make([]int, len(before))
	var column []int
	for i, dependencies := range before {
		for _, dependency := range dependencies {
			after[dependency] = append(after[dependency], i)
		}
		waits[i] = len(dependencies)
		if waits[i] == 0 {
			column = append(column, i)
		}
	}
	for len(column) > 0 {
		var next []int
		for _, i := range column {
			for _, dependent := range after[i] {
				waits[dependent]--
				if waits[dependent] == 0 {
					next = append(next, dependent)
				}
			}
		}
		slices.Sort(next)
		columns = append(columns, column)
		column = next
	}
	return columns
}

// pack makes the boxes. Each holds tasks of one column, or whole columns that
// follow each other, so the boxes have no cycle either.
func pack(tasks []Task, columns [][]int) (boxes []Box) {
	for len(columns) > 0 {
		var chain []int
		for len(chain) < len(columns) && len(columns[len(chain)]) == 1 {
			chain = append(chain, columns[len(chain)][0])
		}
		switch {
		case len(chain) > maxChainCards:
			boxes = append(boxes, grid(fmt.Sprintf("chain of %d", len(chain)), chain))
		case len(chain) > 0:
			boxes = append(boxes, cards(chain)...)
		default:
			boxes = append(boxes, packColumn(tasks, columns[0])...)
		}
		columns = columns[max(1, len(chain)):]
	}
	return boxes
}

func packColumn(tasks []Task, column []int) (boxes []Box) {
	family := func(i int) string {
		name, _, _ := strings.Cut(tasks[i].ID, ".")
		return name
	}
	families := map[string][]int{}
	for _, i := range column {
		families[family(i)] = append(families[family(i)], i)
	}
	var loose []int
	for _, i := range column {
		if members := families[family(i)]; len(members) <= maxFamilyCards {
			loose = append(loose, i)
		} else if members[0] == i {
			boxes = append(boxes, grid(fmt.Sprintf("%d × %s", len(members), family(i)), members))
		}
	}
	if len(loose) > maxLooseCards {
		return append(boxes, grid(fmt.Sprintf("%d tasks", len(loose)), loose))
	}
	return append(boxes, cards(loose)...)
}

func cards(tasks []int) (boxes []Box) {
	for _, i := range tasks {
		boxes = append(boxes, Box{Width: cardWidth, Height: cardHeight, Spots: []Spot{{Task: i}}})
	}
	return boxes
}

func grid(title string, tasks []int) Box {
	across := max((cardWidth-2*gridInset)/cellPitch, int(math.Sqrt(1.6*float64(len(tasks)))))
	down := (len(tasks) + across - 1) / across
	box := Box{Title: title, Width: across*cellPitch + 2*gridInset, Height: gridHeader + down*cellPitch + gridInset}
	for k, i := range tasks {
		box.Spots = append(box.Spots, Spot{Point{gridInset + k%across*cellPitch, gridHeader + k/across*cellPitch}, i})
	}
	return box
}
