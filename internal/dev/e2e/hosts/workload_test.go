//go:build hosts

package hosts

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

const shelves = 12

// chore is a task of the workload, with the test's own account of its scope.
type chore struct {
	id, needs string
	writes    []string
	// shelves are the files of the snapshot that it appends to.
	shelves []string
	// locks are the real folders that it works in.
	locks []string
	// loud makes it print more than a result can enclose, so that faults meet uploads too.
	loud bool
	// seconds is how long it works while the faults last.
	seconds float64
}

func shelf(i int) string { return fmt.Sprintf("shelves/%d/log", i) }

// prepareRealPaths makes the folders that claimRealPath names.
func prepareRealPaths(t *testing.T, site *rig.Site) {
	for _, name := range []string{"real/a/lock", "real/b/lock", "real/c/lock", "overlaps"} {
		rig.WriteFile(t, site.Path(name), "")
	}
	rig.Check(t, os.Symlink("real/a", site.Path("alias")))
}

// claimRealPath adds one of several routes to the same few folders.
func (c *chore) claimRealPath(random *rand.Rand, site *rig.Site) {
	routes := []struct{ path, locks string }{
		{"real/a", "a"}, {"alias", "a"}, {"real/b", "b"}, {"alias/../b", "b"}, {"real/c", "c"}, {"real/{b,c}", "b c"},
	}
	route := routes[random.IntN(len(routes))]
	c.writes, c.locks = append(c.writes, site.Dir+"/"+route.path), strings.Fields(route.locks)
}

// snapshotChores are more than the runners can finish while the faults last.
func snapshotChores(random *rand.Rand, site *rig.Site) []chore {
	chores := make([]chore, 400)
	for i := range chores {
		c := chore{id: fmt.Sprint("s", i), loud: i%2 == 1, seconds: 0.3 + 0.8*random.Float64()}
		order := random.Perm(shelves)
		switch {
		case i%100 == 50:
			c.writes = []string{"shelves"}
			for _, n := range order {
				c.shelves = append(c.shelves, shelf(n))
			}
		case i%4 == 0:
			c.writes = []string{fmt.Sprintf("shelves/{%d,%d}/*", order[0], order[1])}
			c.shelves = []string{shelf(order[0]), shelf(order[1])}
		default:
			c.writes, c.shelves = []string{fmt.Sprint("shelves/", order[0])}, []string{shelf(order[0])}
		}
		if random.IntN(8) == 0 {
			c.claimRealPath(random, site)
		}
		if i > 0 && random.IntN(5) == 0 {
			c.needs = chores[random.IntN(i)].id
		}
		chores[i] = c
	}
	return chores
}

// rivalChores are a second run's, and compete for the real paths only.
func rivalChores(random *rand.Rand, site *rig.Site) []chore {
	chores := make([]chore, 40)
	for i := range chores {
		chores[i] = chore{id: fmt.Sprint("r", i), seconds: 0.3 + random.Float64()}
		chores[i].claimRealPath(random, site)
	}
	return chores
}

// script leaves a detached sleeper behind, which inherits the locks. So a lock
// is free only if every process of the attempt before is gone.
func (c *chore) script() string {
	const mark = `echo "$HEDDLE_TASK $HEDDLE_ATTEMPT"`
	lines := []string{"set -e", mark + ` >> "$SITE/starts"`, mark}
	for i, lock := range c.locks {
		lines = append(lines, fmt.Sprintf(`exec %[1]d< "$SITE/real/%[2]s/lock"; flock -n %[1]d || %[3]s >> "$SITE/overlaps"`, 8+i, lock, mark))
	}
	if c.loud {
		lines = append(lines, rig.PrintTooMuchToEnclose)
	}
	lines = append(lines, "setsid sleep 600 &")
	for _, file := range c.shelves {
		lines = append(lines, mark+" >> "+file)
	}
	return strings.Join(append(lines, fmt.Sprintf(`[ -e "$SITE/calm" ] || sleep %.2f`, c.seconds)), "\n")
}

func (c *chore) overlaps(other *chore) bool {
	share := func(a, b []string) bool {
		return slices.ContainsFunc(a, func(name string) bool { return slices.Contains(b, name) })
	}
	return share(c.shelves, other.shelves) || share(c.locks, other.locks)
}

func planOf(site *rig.Site, mode string, chores []chore) string {
	var plan strings.Builder
	fmt.Fprintf(&plan, "name: %s\nworkspace: {mode: %[1]s}\ndefaults: {max_retries: 50, %s}\ntasks:\n", mode, site.Writable())
	for _, c := range chores {
		fmt.Fprintf(&plan, "  - {id: %s, needs: [%s], run: %q, writes: ['%s']}\n", c.id, c.needs, c.script(), strings.Join(c.writes, "', '"))
	}
	return plan.String()
}
