package network

import (
	"maps"
	"slices"
	"strings"
)

const (
	// maxListed is how many entries each list of a Use holds.
	maxListed = 100
	// maxKept is how many are told apart. Beyond it, each try counts as one more.
	maxKept = 4096
)

// record gathers an attempt's Use.
type record struct {
	reached map[string]bool
	refused map[Refusal]bool
	dropped int
	// answered has the ports of the sandbox's loopback that were tried or served, and whether a server of the
	// task ever answered there.
	answered map[uint16]bool
}

func newRecord() *record {
	return &record{reached: map[string]bool{}, refused: map[Refusal]bool{}, answered: map[uint16]bool{}}
}

func (r *record) reach(t target) {
	if len(r.reached) >= maxKept && !r.reached[t.String()] {
		r.dropped++
		return
	}
	r.reached[t.String()] = true
}

func (r *record) refuse(t target, kind Kind) {
	refusal := Refusal{t.host, t.port, kind}
	if len(r.refused) >= maxKept && !r.refused[refusal] {
		r.dropped++
		return
	}
	r.refused[refusal] = true
}

// try notes a connect to the sandbox's own loopback.
func (r *record) try(port uint16) {
	if _, known := r.answered[port]; !known {
		r.answered[port] = false
	}
}

// answer notes that a server of the task took a connection.
func (r *record) answer(port uint16) {
	r.answered[port] = true
}

// use sums up. hostPorts gives the ports that are served on the host's loopback, and is called only if needed.
func (r *record) use(search []string, hostPorts func() map[uint16]bool) Use {
	var refused []Refusal
	var served map[uint16]bool
	for port, answered := range r.answered {
		if answered {
			continue
		}
		if served == nil {
			served = hostPorts()
		}
		if refusal := (Refusal{"localhost", port, HostLoopback}); served[port] && !r.refused[refusal] {
			refused = append(refused, refusal)
		}
	}
	for refusal := range r.refused {
		if !r.repeats(refusal, search) {
			refused = append(refused, refusal)
		}
	}
	// The host's servers come first when the list is cut, since a reservation depends on them.
	slices.SortFunc(refused, func(a, b Refusal) int {
		if a.Kind != b.Kind {
			return int(b.Kind - a.Kind)
		}
		return byString(a, b)
	})
	reached := slices.Sorted(maps.Keys(r.reached))
	use := Use{Reached: reached[:min(len(reached), maxListed)], Refused: refused[:min(len(refused), maxListed)]}
	use.Omitted = r.dropped + len(reached) - len(use.Reached) + len(refused) - len(use.Refused)
	slices.SortFunc(use.Refused, byString)
	return use
}

func byString(a, b Refusal) int {
	return strings.Compare(a.String(), b.String())
}

// repeats reports whether a refusal is only a resolver's other try of a refused name, with a search domain.
func (r *record) repeats(refusal Refusal, search []string) bool {
	return refusal.Port == 0 && slices.ContainsFunc(search, func(domain string) bool {
		short, found := strings.CutSuffix(refusal.Host, "."+domain)
		return found && r.refused[Refusal{short, 0, refusal.Kind}]
	})
}
