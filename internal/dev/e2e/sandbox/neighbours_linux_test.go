package sandbox

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// forkForEver is held by the limit that the test gives its laptop.
const forkForEver = `perl -e 'while (1) { $pid = fork; defined $pid ? $pid || exec "sleep", 600 : select undef, undef, undef, 0.01 }'`

func TestATaskThatForksForEverFailsAlone(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can be a user who has no other processes")
	}
	t.Parallel()
	// The limit counts all of a user's processes, so each has a user of its own.
	for uid, refused := range map[int]rig.Refusal{61001: "", 61002: rig.Namespaces} {
		t.Run("without "+string(refused), func(t *testing.T) {
			t.Parallel()
			l := newLaptop(t, uid)
			l.Install("perl")
			l.Wrapper = []string{rig.Program(t, "prlimit"), "--nproc=1800"}
			if refused != "" {
				l.Refuse(refused)
			}
			l.put("@outside/meet/none", "")
			run := l.run(1, fmt.Sprintf(`
defaults: {sandbox: {write: "@outside/meet"}, timeout: 1m}
tasks:
- {id: hog, run: %q}
- {id: over, after: hog, run: touch @outside/meet/over}
- {id: neighbour, run: "touch @outside/meet/begun; until test -e @outside/meet/over; do sleep 0.01; done"}
- {id: short, for_each: [1, 2, 3, 4, 5, 6, 7, 8], run: sleep 0.1}
`, "until test -e @outside/meet/begun; do sleep 0.01; done; "+forkForEver), "--slots", "3")
			for _, task := range run.GetTasks() {
				if task.GetId() != "hog" {
					same(t, task.GetId(), l.failure(run, task.GetId()), "")
				}
			}
			rig.Mentions(t, "the hog", l.failure(run, "hog"), "processes and threads", "ulimit -u")
		})
	}
}

func TestATaskIsTheFirstToGoWhenMemoryRunsOut(t *testing.T) {
	asEachUser(t, func(t *testing.T, l *laptop) {
		same(t, "its score", l.stdout(l.run(0, "tasks: [{id: a, run: cat /proc/self/oom_score_adj}]"), "a"), "500\n")
	})
}

func TestANeighbourWaitsOutAFullDisk(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can mount a small disk for another user")
	}
	asEachUser(t, func(t *testing.T, l *laptop) {
		l.Install("seq")
		l.put("@outside/meet/none", "")
		l.Write("heddle.yaml", l.fill(`
defaults: {sandbox: {write: "@outside/meet"}, timeout: 1m}
tasks:
- id: filler
  allow_failure: true
  run: |
    until test -e @outside/meet/quiet -a -e @outside/meet/loud; do sleep 0.01; done
    cat /dev/zero > /tmp/filler 2> /dev/null || touch @outside/meet/full
    sleep 3
- {id: reader, run: "until test -e @outside/meet/full; do sleep 0.01; done"}
- {id: next, needs: reader, run: "true"}
- id: neighbour
  for_each: [quiet, loud]
  writes: "{{item}}.txt"
  run: |
    seq 50000 > {{item}}.txt
    touch @outside/meet/{{item}}
    until test -e @outside/meet/full; do sleep 0.01; done
    test {{item}} = quiet || seq 50000
  verify: seq 50000 > /tmp/expected; cmp /tmp/expected {{item}}.txt
`))
		// The controller is on that disk too, as on any laptop.
		l.Wrapper = []string{rig.Program(t, "unshare"), "-m", "/bin/sh", "-c",
			rig.Program(t, "mount") + l.fill(` -t tmpfs -o size=100m,mode=777 small @state && exec "$@"`), "sh"}
		l.handOver()
		run := l.Start("run", "--json", "--slots", "4", "--apply", "heddle.yaml").Outcome(0)
		for _, name := range []string{"quiet", "loud"} {
			same(t, name, l.failure(run, "neighbour."+name), "")
			same(t, "its lines", fmt.Sprint(strings.Count(l.Read(name+".txt"), "\n")), "50000")
		}
		for _, receipt := range rig.OnlyAttempt(t, run, "neighbour.loud").GetReceipts() {
			if receipt.GetName() == "stdout" && receipt.GetSize() != int64(len(l.Read("loud.txt"))) {
				t.Errorf("its log is not whole: %v", receipt)
			}
		}
	})
}
