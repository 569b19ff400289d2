package scope

import "container/list"

// Index holds scopes by key and finds one that overlaps another. It is a trie,
// so the cost of a plain path follows its depth and not the number of holders;
// a pattern is compared with the names beside it that begin or end like it. It is not safe for
// concurrent use.
type Index[K comparable] struct {
	relative, absolute node
	held               map[K][]*holding[K]
	added              uint64
}

// Conflict names a holder, and the two entries that overlap.
type Conflict[K comparable] struct {
	Key          K
	Wanted, Held string
}

// holding is one alternative of one held entry.
type holding[K comparable] struct {
	key   K
	entry string
	order uint64
	end   *node
	here  *list.Element   // in end.here
	trail []*list.Element // in the all lists, from the root down to end
}

type node struct {
	parent  *node
	segment segment
	names   siblings // by folded name
	globs   siblings
	// here lists the holdings that end at this node, oldest first; all adds
	// those below it.
	here, all list.List
}

// NewIndex returns an index that holds nothing.
func NewIndex[K comparable]() *Index[K] { return &Index[K]{held: map[K][]*holding[K]{}} }

// Add makes s the scope that key holds, in place of any earlier one. It may
// overlap the scopes of other keys.
func (x *Index[K]) Add(key K, s Scope) {
	x.Remove(key)
	for _, entry := range s {
		for _, p := range compile(entry) {
			x.added++
			h := &holding[K]{key: key, entry: entry, order: x.added, end: x.root(p)}
			h.trail = append(h.trail, h.end.all.PushBack(h))
			for _, seg := range p.head() {
				h.end = h.end.child(seg)
				h.trail = append(h.trail, h.end.all.PushBack(h))
			}
			h.here = h.end.here.PushBack(h)
			x.held[key] = append(x.held[key], h)
		}
	}
}

// Remove releases whatever key holds.
func (x *Index[K]) Remove(key K) {
	for _, h := range x.held[key] {
		h.end.here.Remove(h.here)
		for n, depth := h.end, len(h.trail)-1; n != nil; n, depth = n.parent, depth-1 {
			n.all.Remove(h.trail[depth])
			if n.all.Len() == 0 && n.parent != nil {
				children, key := n.parent.place(n.segment)
				children.remove(key)
			}
		}
	}
	delete(x.held, key)
}

// Conflict returns the first entry of s that overlaps a held scope, with the
// earliest holder that it overlaps.
func (x *Index[K]) Conflict(s Scope) (c Conflict[K], found bool) {
	if len(x.held) == 0 {
		return c, false
	}
	for _, entry := range s {
		var earliest *holding[K]
		for _, p := range compile(entry) {
			x.root(p).search(p.head(), func(first *list.Element) {
				if h := first.Value.(*holding[K]); earliest == nil || h.order < earliest.order {
					earliest = h
				}
			})
		}
		if earliest != nil {
			return Conflict[K]{Key: earliest.key, Wanted: entry, Held: earliest.entry}, true
		}
	}
	return c, false
}

func (x *Index[K]) root(p pattern) *node {
	if p.absolute {
		return &x.absolute
	}
	return &x.relative
}

// place returns where, and under which key, n keeps the child for seg.
func (n *node) place(seg segment) (*siblings, string) {
	if seg.glob != "" {
		return &n.globs, seg.glob
	}
	return &n.names, fold(seg.name)
}

func (n *node) child(seg segment) *node {
	children, key := n.place(seg)
	if children.byKey[key] == nil {
		children.add(key, &node{parent: n, segment: seg})
	}
	return children.byKey[key]
}

// search reports the head of every list whose holdings overlap these segments.
func (n *node) search(segments []segment, report func(first *list.Element)) {
	if len(segments) == 0 {
		if first := n.all.Front(); first != nil {
			report(first)
		}
		return
	}
	if first := n.here.Front(); first != nil {
		report(first)
	}
	seg, rest := segments[0], segments[1:]
	compare := func(children *siblings) {
		for child := range children.near(seg) {
			if seg.overlaps(child.segment) {
				child.search(rest, report)
			}
		}
	}
	compare(&n.globs)
	if seg.glob != "" {
		compare(&n.names)
	} else if child := n.names.byKey[fold(seg.name)]; child != nil {
		child.search(rest, report)
	}
}
