package dag

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	waiting   = heddlev1.TaskState_TASK_STATE_WAITING
	started   = heddlev1.TaskState_TASK_STATE_RUNNING
	succeeded = heddlev1.TaskState_TASK_STATE_SUCCEEDED
	failed    = heddlev1.TaskState_TASK_STATE_FAILED
	blocked   = heddlev1.TaskState_TASK_STATE_BLOCKED
	cancelled = heddlev1.TaskState_TASK_STATE_CANCELLED
)

func always(int) bool { return true }

// graph names the nodes by their indexes.
func graph(t interface{ Fatal(...any) }, nodes ...Node) *Graph {
	for i := range nodes {
		nodes[i].ID = strconv.Itoa(i)
	}
	g, err := NewGraph(nodes)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func writes(entries ...string) Node { return Node{Scope: entries} }
func needs(tasks ...int) Node       { return Node{Needs: tasks} }
func after(tasks ...int) Node       { return Node{After: tasks} }

func expect[T any](t *testing.T, got T, want string) {
	t.Helper()
	if text := fmt.Sprint(got); text != want {
		t.Errorf("got %s, want %s", text, want)
	}
}

func TestCyclesAreNamed(t *testing.T) {
	_, err := NewGraph([]Node{
		{ID: "tail", Needs: []int{2}}, {ID: "a", Needs: []int{2}}, {ID: "b", After: []int{3}}, {ID: "c", Needs: []int{1}},
		{ID: "self", Needs: []int{0, 4}},
	})
	var cycle *CycleError
	if !errors.As(err, &cycle) {
		t.Fatalf("got %v, want a cycle", err)
	}
	expect(t, cycle, "a -> b -> c -> a")
	expect(t, cycle.More, "[self -> self]")
}

func TestBadNodesAreRefused(t *testing.T) {
	for want, nodes := range map[string][]Node{
		"two tasks": {{ID: "a"}, {ID: "a"}}, "task number 1": {needs(1)}, "negative class": {{Class: -1}},
	} {
		if _, err := NewGraph(nodes); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAFailureBlocksALongChain(t *testing.T) {
	nodes := make([]Node, 100_000)
	for i := 1; i < len(nodes); i++ {
		nodes[i] = needs(i - 1)
	}
	s := NewScheduler(graph(t, nodes...), 0)
	expect(t, len(s.Finish(0, failed).Blocked), "99999")
	expect(t, s.Done(), "true")
}

func TestSimulate(t *testing.T) {
	batches, turns := Simulate(graph(t, writes("x"), writes("x", "y"), writes("y")), 0)
	expect(t, batches, "[[0 2] [1]]")
	expect(t, turns, "[{1 0 x}]")

	batches, _ = Simulate(graph(t, Node{}, Node{}, Node{}, needs(2)), 2)
	expect(t, batches, "[[2 0] [1 3]]")
}

func TestAFailedGateHoldsThroughAfter(t *testing.T) {
	s := NewScheduler(graph(t, Node{Gate: true}, needs(0), after(1), needs(2), after(3), needs(4)), 0)
	expect(t, s.Finish(0, failed), "{[2] [{1 0 0}]}")
	expect(t, s.Finish(2, succeeded), "{[4] [{3 2 0}]}")
	expect(t, s.Finish(4, succeeded), "{[] [{5 4 0}]}")
}

func TestAGateStillRunningHoldsWhatItCouldTaint(t *testing.T) {
	for verdict, want := range map[heddlev1.TaskState]string{succeeded: "{[4] []}", failed: "{[] [{4 3 0}]}"} {
		s := NewScheduler(graph(t, Node{Gate: true}, Node{}, needs(0, 1), after(2), needs(3)), 0)
		expect(t, s.Finish(1, failed), "{[3] [{2 1 -1}]}")
		expect(t, s.Finish(3, succeeded), "{[] []}")
		expect(t, s.Wait(4), "{WAIT_KIND_DEPENDENCY 0 }")
		expect(t, s.Finish(0, verdict), want)
	}
}

func TestOnlyARealFailureIsAllowed(t *testing.T) {
	g := graph(t, Node{AllowFailure: true}, Node{Needs: []int{0}, AllowFailure: true}, needs(1))
	expect(t, NewScheduler(g, 0).Finish(0, failed), "{[1] []}")
	expect(t, NewScheduler(g, 0).Finish(0, cancelled), "{[] [{1 0 -1} {2 1 -1}]}")
}

func TestWait(t *testing.T) {
	s := NewScheduler(graph(t, writes("src"), writes("src/a"), needs(0), Node{Class: 1}, Node{}, Node{}), 2)
	s.SetRunnable(1, false)
	s.Pause(4)
	expect(t, s.Next(1, always), "[0]")
	expect(t, s.Wait(1), "{WAIT_KIND_SCOPE 0 src}")
	expect(t, s.Wait(2), "{WAIT_KIND_DEPENDENCY 0 }")
	expect(t, s.Wait(3), "{WAIT_KIND_RUNNER -1 }")
	expect(t, s.Wait(4), "{WAIT_KIND_BACKOFF -1 }")
	expect(t, s.Wait(5), "{WAIT_KIND_SLOT -1 }")
	expect(t, s.Next(9, always), "[5]")
	s.Resume(4)
	expect(t, s.Wait(4), "{WAIT_KIND_MAX_PARALLEL -1 }")
}

// overtaken returns a scheduler in which the wide task 1 waits for task 2,
// which started after it began to wait.
func overtaken(t *testing.T) *Scheduler {
	s := NewScheduler(graph(t, writes("src/a"), Node{Scope: scope.Scope{"src"}, Class: 1}, writes("src/b"), writes("src/c")), 0)
	expect(t, s.Next(2, always), "[0 2]")
	s.Finish(0, succeeded)
	expect(t, s.Next(2, always), "[]")
	return s
}

func TestNarrowClaimsDoNotStarveAWideOne(t *testing.T) {
	s := overtaken(t)
	expect(t, s.Wait(3), "{WAIT_KIND_SCOPE 1 src}")
	s.Finish(2, succeeded)
	expect(t, s.Next(2, always), "[1]")
}

func TestATaskThatNobodyCanRunReservesNothing(t *testing.T) {
	s := overtaken(t)
	s.SetRunnable(1, false)
	expect(t, s.Next(2, always), "[3]")
}

// contended are graphs in which a careless scheduler looks at every waiting
// task on every completion.
var contended = map[string]func(i, n int) Node{
	"one path":         func(int, int) Node { return writes("go.mod") },
	"shared and own":   func(i, _ int) Node { return writes("go.mod", fmt.Sprint("pkg/", i)) },
	"own and shared":   func(i, _ int) Node { return writes(fmt.Sprint("pkg/", i), "go.mod") },
	"pairs and halves": func(i, _ int) Node { return []Node{writes("a"), writes("b"), writes("a", "b")}[i%3] },
	"wide and narrow":  func(i, _ int) Node { return []Node{writes("."), writes(fmt.Sprint("pkg/", i))}[i%2] },
	"wide then shared": func(i, _ int) Node { return []Node{writes("."), writes(fmt.Sprint("pkg/", i), "go.mod")}[min(i/2, 1)] },
	"one needs all": func(i, n int) (node Node) {
		for dep := 0; i == n-1 && dep < i; dep++ {
			node.Needs = append(node.Needs, dep)
		}
		return node
	},
}

func contendedGraph(t testing.TB, name string, n int) *Graph {
	nodes := make([]Node, n)
	for i := range nodes {
		nodes[i] = contended[name](i, n)
	}
	return graph(t, nodes...)
}

// drain runs a graph on eight slots, and counts the queues that were woken.
func drain(t testing.TB, g *Graph) (woken int) {
	s := NewScheduler(g, 8)
	var active []int
	for !s.Done() {
		for batch := s.Next(1, always); len(batch) > 0; batch = s.Next(1, always) {
			active = append(active, batch...)
		}
		if len(active) == 0 {
			t.Fatal("nothing runs, but tasks are left")
		}
		woken += len(s.tasks[active[0]].parked)
		s.Finish(active[0], succeeded)
		active = slices.Delete(active, 0, 1)
	}
	return woken
}

func TestACompletionWakesFewQueues(t *testing.T) {
	const n = 2000
	for name := range contended {
		if woken := drain(t, contendedGraph(t, name, n)); woken > 10*n {
			t.Errorf("%s: %d completions woke %d queues", name, n, woken)
		}
	}
}

func BenchmarkDrain(b *testing.B) {
	for name := range contended {
		for _, n := range []int{10_000, 100_000} {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				g := contendedGraph(b, name, n)
				for b.Loop() {
					drain(b, g)
				}
			})
		}
	}
}
