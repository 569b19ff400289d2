package proof

import (
	"cmp"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

var (
	seed  = flag.Uint64("proof.seed", 1, "the seed of the first random plan")
	plans = flag.Int("proof.plans", 24, "how many random plans to run")
)

// Several plans share a laptop, so that each finds the checkouts that the others left.
const plansOnALaptop = 6

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

func TestWhatPassedIsWhatLands(t *testing.T) {
	for first := 0; first < *plans; first += plansOnALaptop {
		t.Run(fmt.Sprint("seed=", *seed+uint64(first)), func(t *testing.T) {
			t.Parallel()
			site := rig.New(t)
			laptop := site.Host("laptop")
			laptop.Env = append(laptop.Env, "SITE="+site.Dir)
			rig.WriteFile(t, site.Path("agent"), agent)
			rig.Check(t, os.Chmod(site.Path("agent"), 0o755))
			laptop.Install(site.Path("agent"), "sort", "uniq")
			for n := first; n < min(first+plansOnALaptop, *plans) && !t.Failed(); n++ {
				random := rand.New(rand.NewPCG(*seed+uint64(n), 0))
				c := trial{T: t, site: site, laptop: laptop, plan: randomPlan(random, site.Dir)}
				c.run(1+random.IntN(4), random.IntN(2) == 0)
				if t.Failed() {
					t.Logf("the plan of seed %d:\n%s", *seed+uint64(n), c.plan)
				}
			}
		})
	}
}

// trial is one plan, run on a fresh project.
type trial struct {
	*testing.T
	site   *rig.Site
	laptop *rig.Host
	plan   *plan
}

func (c trial) run(slots int, retries bool) {
	rig.Check(c, os.RemoveAll(c.laptop.Project))
	rig.Check(c, os.RemoveAll(c.site.Path("mended")))
	writeFiles(c, c.laptop.Project, project)
	c.laptop.Git("init", "--quiet")
	rig.WriteFile(c, c.site.Path("plan.json"), c.plan.String())

	run := c.follow("run", c.site.Path("plan.json"), "--workspace", ".", "--slots", fmt.Sprint(slots))
	if c.plan.broken && succeeded(run) {
		c.Error("a task's pipeline failed, and the run succeeded")
	}
	if c.plan.broken && retries {
		rig.WriteFile(c, c.site.Path("mended"), "")
		run = c.follow("retry", run.GetId())
	}
	switch {
	case succeeded(run):
		c.laptop.Heddle("apply", run.GetId())
		c.equalsSequential(run, false)
		c.lastChecksPass()
	case !c.plan.unsound && (!c.plan.broken || retries):
		c.Errorf("a sound plan failed: %s\n%s", run.GetReason(), c.laptop.Heddle("status", run.GetId()))
	default:
		// It is refused if nothing can be kept, and then the project has to be as it was.
		c.laptop.Start("apply", run.GetId(), "--partial").Wait()
		c.equalsSequential(run, true)
	}
}

func (c trial) follow(args ...string) *heddlev1.Run {
	process := c.laptop.Start(append(args, "--json")...)
	return process.Outcome(min(process.Wait(), 1))
}

func succeeded(run *heddlev1.Run) bool {
	return run.GetState() == heddlev1.RunState_RUN_STATE_SUCCEEDED
}

// equalsSequential does each task's work once, in the order in which the tasks last
// landed. After a partial apply, it does only that of the tasks which were applied.
func (c trial) equalsSequential(run *heddlev1.Run, partial bool) {
	applied := readFiles(c, c.laptop.Project)
	var done []*heddlev1.Attempt
	byAttempt := map[*heddlev1.Attempt]*task{}
	for _, planned := range c.plan.Tasks {
		if planned.Gate || partial && applied[planned.ID+"/made"] == "" {
			continue
		}
		attempts := slices.DeleteFunc(rig.Task(c, run, planned.ID).GetAttempts(), func(a *heddlev1.Attempt) bool {
			return a.GetFailure() != nil || a.GetChanged().GetTotal() == 0
		})
		if len(attempts) == 0 {
			c.Errorf("%s was applied, and never succeeded", planned.ID)
			return
		}
		last := attempts[len(attempts)-1]
		done, byAttempt[last] = append(done, last), planned
	}
	slices.SortFunc(done, func(a, b *heddlev1.Attempt) int {
		return cmp.Or(a.GetFinishedAt().AsTime().Compare(b.GetFinishedAt().AsTime()), cmp.Compare(a.GetLanding(), b.GetLanding()))
	})
	// An agent that is sent back and changes nothing keeps its place before what needs it.
	done = inOrderOfNeeds(done, func(a, b *heddlev1.Attempt) bool { return c.plan.follows(byAttempt[a], byAttempt[b].ID) })

	dir := c.TempDir()
	writeFiles(c, dir, project)
	for _, attempt := range done {
		script := fmt.Sprintf("rm -rf deps; %s\nHEDDLE_ATTEMPT=%d\n%s", install, attempt.GetNumber(), byAttempt[attempt].work)
		if output, err := shell(dir, script); err != nil {
			c.Errorf("%s cannot be done without what was left out: %s", byAttempt[attempt].ID, output)
			return
		}
	}
	if want := readFiles(c, dir); !maps.Equal(applied, want) {
		c.Errorf("run %s applied\n%q\nand doing its tasks in turn gives\n%q", run.GetId(), applied, want)
	}
}

// inOrderOfNeeds keeps the order of items, but for moving each behind all that it follows.
func inOrderOfNeeds[T comparable](items []T, follows func(a, b T) bool) (sorted []T) {
	for len(items) > 0 {
		i := slices.IndexFunc(items, func(a T) bool {
			return !slices.ContainsFunc(items, func(b T) bool { return follows(a, b) })
		})
		sorted = append(sorted, items[i])
		items = slices.Delete(items, i, i+1)
	}
	return sorted
}

func (c trial) lastChecksPass() {
	dir := c.TempDir()
	writeFiles(c, dir, readFiles(c, c.laptop.Project))
	for _, check := range c.plan.lastChecks() {
		// Line by line and without the pipe, so that this needs none of Heddle's own rules.
		for line := range strings.Lines(strings.ReplaceAll(check, " | cat", "")) {
			if output, err := shell(dir, install+"\n"+line); err != nil {
				c.Errorf("the run succeeded, and in a fresh copy %q fails: %s", line, output)
			}
		}
	}
}

func shell(dir, script string) ([]byte, error) {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, []string{"PATH=/usr/bin:/bin"}
	return cmd.CombinedOutput()
}

func writeFiles(t testing.TB, dir string, files map[string]string) {
	for name, text := range files {
		rig.WriteFile(t, filepath.Join(dir, name), text)
	}
}

// readFiles returns the files of the project that are not ignored.
func readFiles(t testing.TB, dir string) map[string]string {
	ignored := append(strings.Fields(rig.ReadFile(t, filepath.Join(dir, ".gitignore"))), ".git", ".heddle")
	files := map[string]string{}
	rig.Check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains(ignored, entry.Name()):
			return fs.SkipDir
		case !entry.IsDir():
			files[name] = rig.ReadFile(t, filepath.Join(dir, name))
		}
		return nil
	}))
	return files
}
