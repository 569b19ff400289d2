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

func TestPartial(t *testing.T) {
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
			[]Landed{{0, []string{"a"}}, {1, []string{"a"}}}, "[false false]", "[]",
		},
		{
			"rejected work behind an allowed failure", []Node{{}, gate(0), {AllowFailure: true, Needs: []int{0}}, needs(2)},
			states{succeeded, failed, failed, succeeded}, nil, "[false false false false]", "[]",
		},
		{
			"only later changes to the same path", []Node{{}, gate(0), {}, {}, {}}, states{succeeded, failed, succeeded, succeeded, succeeded},
			[]Landed{{2, []string{"a"}}, {0, []string{"a"}}, {3, []string{"a/b"}}, {4, []string{"ab"}}}, "[false false true false true]", "[]",
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			keep, neverRan := Partial(graph(t, tc.nodes...), tc.states, tc.landed)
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
			landed[i] = Landed{rapid.IntRange(none, g.Len()-1).Draw(t, "task"), paths.Draw(t, "paths")}
		}
		want := slices.Clone(reusable)
		out := func(task int) bool { return task == none || !want[task] }
		for range g.Len() {
			for task, n := range g.nodes {
				want[task] = want[task] && !slices.ContainsFunc(n.dependencies(), out)
			}
			for i, l := range landed {
				buildsOn := func(e Landed) bool { return out(e.Task) && scope.Scope(e.Paths).Overlaps(l.Paths) }
				if l.Task != none && slices.ContainsFunc(landed[:i], buildsOn) {
					want[l.Task] = false
				}
			}
		}
		if got := Retry(g, reusable, landed); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
