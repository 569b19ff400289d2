package scope

import (
	"iter"
	"maps"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// fewSiblings is how many are quicker to compare one by one than to sort by their ends.
const fewSiblings = 16

// siblings are the plain children of a node of an Index, or those that are patterns.
type siblings struct {
	byKey map[string]*node
	// byStart and byEnd are built once there are many to compare with.
	byStart, byEnd *affixes
}

func (s *siblings) add(key string, n *node) {
	if s.byKey == nil {
		s.byKey = map[string]*node{}
	}
	s.byKey[key] = n
	if s.byStart != nil {
		s.sortIn(n)
	}
}

func (s *siblings) sortIn(n *node) {
	e := n.segment.ends()
	s.byStart.add(e.start, n)
	s.byEnd.add(e.backwards, n)
}

func (s *siblings) remove(key string) {
	if n := s.byKey[key]; s.byStart != nil {
		e := n.segment.ends()
		s.byStart.remove(e.start, n)
		s.byEnd.remove(e.backwards, n)
	}
	delete(s.byKey, key)
}

// near yields all that could overlap a segment, and few others.
func (s *siblings) near(seg segment) iter.Seq[*node] {
	if s.byStart == nil && len(s.byKey) <= fewSiblings {
		return maps.Values(s.byKey)
	}
	if s.byStart == nil {
		s.byStart = &affixes{}
		s.byEnd = &affixes{}
		for _, n := range s.byKey {
			s.sortIn(n)
		}
	}
	e := seg.ends()
	if s.byStart.count(e.start) <= s.byEnd.count(e.backwards) {
		return s.byStart.agreeing(e.start)
	}
	return s.byEnd.agreeing(e.backwards)
}

// ends are how every name that a segment matches begins and ends, in the letters that all its spellings share.
type ends struct{ start, backwards string }

func (s segment) ends() ends {
	start, end := s.name, s.name
	if s.glob != "" {
		// A backslash or a bracket that stands for itself only makes an end shorter than it could be.
		start = s.glob[:strings.IndexAny(s.glob, patternChars)]
		end = s.glob[strings.LastIndexAny(s.glob, patternChars)+1:]
	}
	backwards := []byte(skeleton(end))
	slices.Reverse(backwards)
	return ends{start: skeleton(start), backwards: string(backwards)}
}

// agree reports whether one name could have both.
func (e ends) agree(o ends) bool {
	nest := func(a, b string) bool { return strings.HasPrefix(a, b) || strings.HasPrefix(b, a) }
	return nest(e.start, o.start) && nest(e.backwards, o.backwards)
}

// skeleton is the ASCII of a text once its accents are split off, which neither case nor normal form changes.
func skeleton(text string) string {
	return strings.Map(func(r rune) rune {
		r = foldRune(r)
		if r > unicode.MaxASCII {
			return -1
		}
		return r
	}, norm.NFD.String(text))
}

// affixes is a trie of nodes, by one of their ends.
type affixes struct {
	next map[byte]*affixes
	here map[*node]bool
	// size counts those here and below.
	size int
}

func (a *affixes) add(text string, n *node) {
	a.size++
	if text == "" {
		if a.here == nil {
			a.here = map[*node]bool{}
		}
		a.here[n] = true
		return
	}
	if a.next == nil {
		a.next = map[byte]*affixes{}
	}
	if a.next[text[0]] == nil {
		a.next[text[0]] = &affixes{}
	}
	a.next[text[0]].add(text[1:], n)
}

func (a *affixes) remove(text string, n *node) {
	a.size--
	switch {
	case text == "":
		delete(a.here, n)
	case a.next[text[0]].size == 1:
		delete(a.next, text[0])
	default:
		a.next[text[0]].remove(text[1:], n)
	}
}

// count is how many agreeing would yield.
func (a *affixes) count(text string) int {
	switch {
	case a == nil:
		return 0
	case text == "":
		return a.size
	}
	return len(a.here) + a.next[text[0]].count(text[1:])
}

// agreeing yields the nodes whose end begins with text, or is a beginning of it.
func (a *affixes) agreeing(text string) iter.Seq[*node] {
	return slices.Values(a.appendAgreeing(nil, text))
}

func (a *affixes) appendAgreeing(found []*node, text string) []*node {
	if a == nil {
		return found
	}
	found = slices.AppendSeq(found, maps.Keys(a.here))
	if text != "" {
		return a.next[text[0]].appendAgreeing(found, text[1:])
	}
	for _, below := range a.next {
		found = below.appendAgreeing(found, "")
	}
	return found
}
