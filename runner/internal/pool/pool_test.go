package pool

import (
	"os"
	"testing"
)

func TestBerthsAreExclusiveWarmAndBounded(t *testing.T) {
	p := Pool{Dir: t.TempDir(), Capacity: 2}
	take := func(workspace string) *Place {
		b, err := p.Take(workspace)
		if err != nil {
			t.Fatal(err)
		}
		return b
	}
	first, second := take("a"), take("a")
	if first.Dir() == second.Dir() {
		t.Fatal("one place was given out twice")
	}
	for _, b := range []*Place{first, second} {
		if os.Mkdir(b.Dir(), 0o700) != nil || b.ReturnCaches() != nil {
			t.Fatal("cannot fill the place")
		}
		b.Release()
	}
	warm, evicted := take("a"), take("b")
	defer warm.Release()
	defer evicted.Release()
	if good, err := warm.BorrowCaches(); !good || err != nil {
		t.Error("the workspace did not get its place back")
	}
	if good, _ := warm.BorrowCaches(); good {
		t.Error("caches that were never returned count as good")
	}
	good, _ := evicted.BorrowCaches()
	if _, err := os.Stat(evicted.Dir()); evicted.Dir() != second.Dir() || good || err == nil {
		t.Errorf("another workspace got %s with good caches: %v (%v)", evicted.Dir(), good, err)
	}
}

func TestARegularGetsItsLastPlaceUnlessThatIsTaken(t *testing.T) {
	p := Pool{Dir: t.TempDir(), Capacity: 2}
	var one, other Regular
	take := func(r *Regular, workspace string) *Place {
		b, err := r.Take(p, workspace)
		if err != nil {
			t.Fatal(err)
		}
		return b
	}
	first, second := take(&one, "a"), take(&other, "a")
	first.Release()
	second.Release()
	again := take(&other, "a")
	defer again.Release()
	if again.Dir() != second.Dir() {
		t.Errorf("it had %s, and got %s", second.Dir(), again.Dir())
	}
	another := take(&other, "a")
	defer another.Release()
	if another.Dir() != first.Dir() {
		t.Errorf("with its own taken, it got %s", another.Dir())
	}
}
