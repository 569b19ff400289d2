package sandbox

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// meet has a task wait until three are at work, each in a checkout of its own.
const meet = `touch @outside/$HEDDLE_RUN-$HEDDLE_TASK; until test $(ls @outside/$HEDDLE_RUN-* | wc -l) -ge 3; do sleep 0.05; done`

// withSetup returns a plan whose setup counts its runs.
func withSetup(setup, tasks string) string {
	return fmt.Sprintf(`
workspace:
  setup: |
    echo >> @outside/setups; mkdir modules
    %s
  cache: modules
  setup_inputs: a.txt
  sandbox: {write: "@outside"}
defaults: {sandbox: {write: "@outside"}, max_retries: 0}
tasks:
%s`, strings.ReplaceAll(setup, "\n", "\n    "), tasks)
}

func threeAtOnce(script string) string {
	return fmt.Sprintf("- {id: t, for_each: [a, b, c], run: %q}\n", meet+"\n"+script)
}

func (l *laptop) wantSetups(count int) {
	l.t.Helper()
	same(l.t, "the runs of setup", fmt.Sprint(len(l.read("@outside/setups"))), fmt.Sprint(count))
}

func TestSetupRunsOnceAndEveryCopyIsWhole(t *testing.T) {
	asEachUser(t, func(t *testing.T, l *laptop) {
		l.Install("stat")
		l.run(0, withSetup(`cd modules; mkdir -p empty closed lib/__pycache__ ~/.tool
echo $PWD > where; echo 'echo ran' > tool; chmod 750 tool; ln -s tool link; touch closed/file; chmod 500 closed
touch -d @499162500 archived; touch lib/m.py; stat -c %y lib/m.py > lib/__pycache__/m.cpython-313.pyc
sleep 0.02; touch last; echo mine > ~/.tool/state; git config core.hooksPath .husky`,
			threeAtOnce(`cd modules; test $(cat where) = $PWD; test -d empty; test -L link; test $(./link) = ran
test "$(stat -c %a tool closed | tr '\n' ' ')" = '750 500 '; test -e closed/file
test $(stat -c %Y archived) = 499162500; test "$(stat -c %y lib/m.py)" = "$(cat lib/__pycache__/*)"
test last -nt tool; test tool -nt ../a.txt; test $(stat -c %h tool) = 1
grep mine ~/.tool/state; git config core.hooksPath`)), "--slots", "3")
		l.wantSetups(1)
	})
}

func TestACopyOfSetupHasNothingOfATask(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, os.Geteuid())
	l.run(0, withSetup("echo good > modules/one", `
- {id: first, run: echo bad > modules/one; touch modules/extra}
- {id: t, needs: first, for_each: [a, b, c], run: '`+meet+`; grep good modules/one; test ! -e modules/extra'}`),
		"--slots", "3")
	l.wantSetups(1)
}

func TestSetupIsCopiedOnlyForTheSameInputsAndEnv(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, os.Geteuid())
	l.Write("b.txt", "first\n")
	l.run(0, withSetup("echo $KIND > modules/kind; cp a.txt modules; cp b.txt built", `
- {id: first, writes: b.txt, run: echo second > b.txt}
- {id: loose, needs: first, writes: a.txt, run: cmp b.txt built; echo second > a.txt}
- {id: input, needs: loose, run: cmp a.txt modules/a.txt}
- {id: env, needs: input, env: {KIND: other}, run: grep other modules/kind}`), "--slots", "3")
	l.wantSetups(4)
}

func TestASetupThatFailsFailsOnlyItsOwnTask(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, os.Geteuid())
	run := l.run(1, withSetup("touch modules/half; if mkdir @outside/failed; then exit 3; fi; touch modules/whole",
		"- {id: t, for_each: [a, b, c], run: test -e modules/whole}"), "--slots", "3")
	same(t, "the tasks that failed", fmt.Sprint(countFailed(run)), "1")
}

func TestNobodyWaitsForEverForASetupThatHangs(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, os.Geteuid())
	hangs := withSetup("if mkdir @outside/hung; then until test -e @outside/done; do sleep 0.05; done; fi",
		"- {id: t, run: touch @outside/done, timeout: LIMIT}")
	first := l.start(strings.Replace(hangs, "LIMIT", "1h", 1), "--slots", "2")
	l.site.Await("the first setup", func() bool { return rig.Exists(l.outside + "/hung") })
	l.run(0, strings.Replace(hangs, "LIMIT", "10s", 1), "--slots", "2")
	first.Outcome(0)
}

func TestTheNextTaskTakesOverASetupThatIsCancelled(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, os.Geteuid())
	plan := withSetup("touch modules/half; if mkdir @outside/hung; then sleep 3600; fi; touch modules/whole",
		"- {id: t, for_each: [a, b], run: test -e modules/whole, timeout: 1h}")
	first := l.start(plan, "--slots", "2")
	l.site.Await("the first setup", func() bool { return rig.Exists(l.outside + "/hung") })
	hung := l.Runs()[0].GetId()
	second := l.start(plan, "--slots", "2")
	l.site.Await("the second run's tasks", func() bool {
		latest := l.Runs()[0]
		return latest.GetId() != hung && latest.GetCounts().GetRunning() == 2
	})
	l.Heddle("cancel", hung)
	first.Wait()
	second.Outcome(0)
	l.wantSetups(2)
}

func TestSetupRunsInEachCheckoutThatHasItsOwnPath(t *testing.T) {
	t.Parallel()
	l := newLaptop(t, os.Geteuid())
	l.run(0, withSetup("echo $PWD > modules/where", threeAtOnce("test $(cat modules/where) = $PWD")),
		"--slots", "3", "--sandbox", "off")
	l.wantSetups(3)
}

func countFailed(run *heddlev1.Run) (count int) {
	for _, task := range run.GetTasks() {
		if attempts := task.GetAttempts(); len(attempts) > 0 && attempts[0].GetFailure() != nil {
			count++
		}
	}
	return count
}
