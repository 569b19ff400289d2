package dag

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/dev/seeded"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func gate(covered ...int) Node { return Node{Gate: true, Needs: covered} }

// pastOf has each task start from the head just before its last landing.
func pastOf(nodes []Node, landed []Landed) Past {
	past := Past{Landed: landed, Heads: make([]int, len(nodes))}
	for n, l := range landed {
		past.Landed[n].Scope = nodes[l.Task].Scope
		past.Heads[l.Task] = n
	}
	return past
}

func TestPartial(t *testing.T) {
	everything := Node{Scope: scope.Scope{"."}}
	type states = []heddlev1.TaskState
	for _, tc := range []struct {
		name           string
		nodes          []Node
		states         states
		landed         []Landed
		keep, neverRan string
	}{
		{"no gate", []Node{{}, {}}, states{succeeded, failed}, nil, "[true false]", "[]"},
		{"a gate covers what it needs indirectly", []Node{{}, needs(0), gate(1)}, states{succeeded, succeeded, failed}, nil, "[false false false]", "[]"},
		{"after is no cover", []Node{{}, {Gate: true, After: []int{0}}}, states{succeeded, failed}, nil, "[true false]", "[]"},
		{"the only gate never ran", []Node{{}, gate(0)}, states{succeeded, cancelled}, nil, "[false false]", "[1]"},
		{"one passed, one never ran", []Node{{}, gate(0), gate(0)}, states{succeeded, succeeded, blocked}, nil, "[true true false]", "[2]"},
		{"one passed, one failed", []Node{{}, gate(0), gate(0)}, states{succeeded, succeeded, failed}, nil, "[false false false]", "[]"},
		{"an allowed failure", []Node{{AllowFailure: true}, needs(0)}, states{failed, succeeded}, nil, "[false true]", "[]"},
		{
			"an allowed failure that landed in an earlier round", []Node{{AllowFailure: true}, {}}, states{failed, succeeded},
			[]Landed{{Task: 0, Paths: []string{"a"}}, {Task: 1, Paths: []string{"a"}}}, "[false false]", "[]",
		},
		{
			"rejected work behind an allowed failure", []Node{{}, gate(0), {AllowFailure: true, Needs: []int{0}}, needs(2)},
			states{succeeded, failed, failed, succeeded}, nil, "[false false false false]", "[]",
		},
		{
			"a pass counts only with all that it covers", []Node{{}, {}, gate(0, 1), gate(1)},
			states{succeeded, succeeded, succeeded, failed}, nil, "[false false false false]", "[]",
		},
		{
			"what took turns after rejected work", []Node{everything, everything, gate(1), everything, gate(3)},
			states{succeeded, succeeded, failed, succeeded, succeeded},
			[]Landed{{Task: 0, Paths: []string{"a"}}, {Task: 1, Paths: []string{"b"}}, {Task: 3, Paths: []string{"c"}}},
			"[true false false false false]", "[]",
		},
		{
			"nobody builds on a change that was taken back", []Node{everything, everything}, states{failed, succeeded},
			[]Landed{
				{Task: 0, Paths: []string{"a"}}, {Task: 0, Paths: []string{"a"}, TakesBack: true}, {Task: 1, Paths: []string{"b"}},
			},
			"[false true]", "[]",
		},
		{
			"only later changes to the same path", []Node{{}, gate(0), {}, {}, {}}, states{succeeded, failed, succeeded, succeeded, succeeded},
			[]Landed{{Task: 2, Paths: []string{"a"}}, {Task: 0, Paths: []string{"a"}}, {Task: 3, Paths: []string{"a/b"}}, {Task: 4, Paths: []string{"ab"}}}, "[false false true false true]", "[]",
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			keep, neverRan := Partial(graph(t, tc.nodes...), tc.states, pastOf(tc.nodes, tc.landed))
			expect(t, keep, tc.keep)
			expect(t, neverRan, tc.neverRan)
		})
	}
}

func TestRetryAgreesWithRepeatingTheRule(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		g := drawGraph(t)
		reusable, landed := make([]bool, g.Len()), make([]Landed, rapid.IntRange(0, 10).Draw(t, "landings"))
		for i := range reusable {
			reusable[i] = rapid.IntRange(0, 7).Draw(t, "fate") != 3
		}
		paths := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a/b", "a/b/c", "a/d", "ab", "AB", "e"}), 1, 2)
		for i := range landed {
			landed[i] = Landed{Task: rapid.IntRange(none, g.Len()-1).Draw(t, "task"), Paths: paths.Draw(t, "paths")}
			if task := landed[i].Task; task != none {
				landed[i].Scope, _ = g.nodes[task].Scope.Split()
			}
		}
		heads := rapid.SliceOfN(rapid.IntRange(0, len(landed)), g.Len(), g.Len()).Draw(t, "heads")
		want := slices.Clone(reusable)
		out := func(task int) bool { return task == none || !want[task] }
		for range g.Len() {
			for task, n := range g.nodes {
				want[task] = want[task] && !slices.ContainsFunc(n.dependencies(), out)
				for _, seen := range landed[:heads[task]] {
					if out(seen.Task) && (n.Gate || n.Scope.Overlaps(seen.Scope)) {
						want[task] = false
					}
				}
			}
			for i, l := range landed {
				buildsOn := func(e Landed) bool { return out(e.Task) && scope.Scope(e.Paths).Overlaps(l.Paths) }
				if l.Task != none && slices.ContainsFunc(landed[:i], buildsOn) {
					want[l.Task] = false
				}
			}
		}
		if got := Retry(g, reusable, Past{Landed: landed, Heads: heads}); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestUnseenAgreesWithLookingAtEveryLanding(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		const limit = 3
		g := drawGraph(t)
		count := rapid.SampledFrom([]int{0, 5, 64, 65, 200}).Draw(t, "landings")
		// Long stretches by one task put the others in earlier words.
		landedBy := slices.Repeat([]int{rapid.IntRange(0, g.Len()-1).Draw(t, "most")}, count)
		for range min(count, 6) {
			landedBy[rapid.IntRange(0, count-1).Draw(t, "at")] = rapid.IntRange(0, g.Len()-1).Draw(t, "by")
		}
		var passes []Pass
		for task := range g.Len() {
			passes = append(passes, Pass{Task: task, Head: rapid.IntRange(0, count).Draw(t, "head")})
		}
		for n, got := range g.Unseen(passes, landedBy, limit) {
			var want []int
			downstream := g.Downstream([]int{passes[n].Task})
			for _, by := range slices.Backward(landedBy[passes[n].Head:]) {
				if !downstream[by] && !slices.Contains(want, by) && len(want) < limit {
					want = append(want, by)
				}
			}
			if !slices.Equal(got, want) {
				t.Fatalf("for %v: got %v, want %v", passes[n], got, want)
			}
		}
	})
}
