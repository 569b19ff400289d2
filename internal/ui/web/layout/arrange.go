package layout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	// sweeps is how often the columns are sorted, each way in turn.
	sweeps = 5
	// maxLanes bounds the room that is kept for lines through columns. Further
	// lines pass behind the boxes.
	maxLanes = 20000
)

// link joins two boxes.
type link struct {
	from, to int
	needed   bool
}

// slot is room in a column: for a box, or without height as a lane for the
// lines that pass through from one box.
type slot struct {
	column, height int
	// middle is where it is, and wish where its neighbours would have it.
	middle, wish float64
	left, right  []*slot
}

// arrange gives the boxes their places, and draws the lines.
func (p *Picture) arrange(links []link) {
	before := make([][]int, len(p.Boxes))
	for _, l := range links {
		before[l.to] = append(before[l.to], l.from)
	}
	slots := make([]*slot, len(p.Boxes))
	var columns [][]*slot
	var starts, widths []int
	p.Width = margin
	for c, members := range columnsOf(before) {
		columns = append(columns, nil)
		starts = append(starts, p.Width)
		widths = append(widths, 0)
		for _, b := range members {
			slots[b] = &slot{column: c, height: p.Boxes[b].Height}
			columns[c] = append(columns[c], slots[b])
			widths[c] = max(widths[c], p.Boxes[b].Width)
		}
		p.Width += widths[c] + columnGap
	}
	p.Width += margin - columnGap
	p.Tangled = len(links) > MaxEdges
	if p.Tangled {
		links = nil
	}
	routes := route(links, slots, columns)
	p.Height = settle(columns)

	for b, s := range slots {
		box := &p.Boxes[b]
		box.Point = Point{starts[s.column], int(s.middle) - box.Height/2}
		for k := range box.Spots {
			box.Spots[k].X += box.X
			box.Spots[k].Y += box.Y
		}
	}
	for k, l := range links {
		var path strings.Builder
		from := routes[k][0]
		fmt.Fprintf(&path, "M%d %d", p.Boxes[l.from].X+p.Boxes[l.from].Width, int(from.middle))
		for _, to := range routes[k][1:] {
			x0 := starts[from.column] + widths[from.column]
			x1 := starts[to.column]
			fmt.Fprintf(&path, "H%dC%d %d %[2]d %[4]d %[5]d %[4]d", x0, (x0+x1)/2, int(from.middle), int(to.middle), x1)
			from = to
		}
		p.Edges = append(p.Edges, Edge{Path: path.String(), OrderOnly: !l.needed})
	}
}

// route returns the slots that each link passes, and adds their lanes to the columns.
func route(links []link, slots []*slot, columns [][]*slot) (routes [][]*slot) {
	join := func(a, b *slot) { a.right, b.left = append(a.right, b), append(b.left, a) }
	lanes := map[[2]int]*slot{}
	room := maxLanes
	for _, l := range links {
		way := []*slot{slots[l.from]}
		end := slots[l.to]
		if span := end.column - way[0].column - 1; span <= room {
			room -= span
			for c := way[0].column + 1; c < end.column; c++ {
				key := [2]int{l.from, c}
				if lanes[key] == nil {
					lanes[key] = &slot{column: c}
					columns[c] = append(columns[c], lanes[key])
					join(way[len(way)-1], lanes[key])
				}
				way = append(way, lanes[key])
			}
		}
		join(way[len(way)-1], end)
		routes = append(routes, append(way, end))
	}
	return routes
}

// settle moves each slot toward the middle of its neighbours, which undoes
// crossings and straightens lines. It returns the picture's height.
func settle(columns [][]*slot) int {
	for sweep := range sweeps {
		order := slices.All(columns)
		neighbours := func(s *slot) []*slot { return s.left }
		if sweep%2 == 1 {
			order = slices.Backward(columns)
			neighbours = func(s *slot) []*slot { return s.right }
		}
		for _, column := range order {
			for _, s := range column {
				s.wish = s.middle
				for n, other := range neighbours(s) {
					s.wish += (other.middle - s.wish) / float64(n+1)
				}
			}
			slices.SortStableFunc(column, func(a, b *slot) int { return cmp.Compare(a.wish, b.wish) })
			stack(column)
		}
	}
	all := slices.Concat(columns...)
	if len(all) == 0 {
		return 0
	}
	top := all[0].middle
	bottom := all[0].middle
	for _, s := range all {
		top = min(top, s.middle-float64(s.height)/2)
		bottom = max(bottom, s.middle+float64(s.height)/2)
	}
	for _, s := range all {
		s.middle += margin - top
	}
	return int(bottom-top) + 2*margin
}

// stack places a column's slots as near to their wishes as they can be without
// touching: slots that would collide move as one block.
func stack(column []*slot) {
	type block struct {
		size int
		// shift is the mean of what its slots want added to their packed places.
		shift float64
	}
	var blocks []block
	var packed float64
	for _, s := range column {
		s.middle = packed + float64(s.height)/2
		packed += float64(s.height + rowGap)
		next := block{1, s.wish - s.middle}
		for len(blocks) > 0 && blocks[len(blocks)-1].shift > next.shift {
			last := blocks[len(blocks)-1]
			size := last.size + next.size
			blocks = blocks[:len(blocks)-1]
			next = block{size, (last.shift*float64(last.size) + next.shift*float64(next.size)) / float64(size)}
		}
		blocks = append(blocks, next)
	}
	for _, b := range blocks {
		for _, s := range column[:b.size] {
			s.middle += b.shift
		}
		column = column[b.size:]
	}
}
