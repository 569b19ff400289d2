package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const nobody = 65534

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// laptop is a host with a git project, and a folder of the host that is neither in /tmp nor in its home.
type laptop struct {
	*rig.Host
	t    *testing.T
	site *rig.Site
	// outside is that folder.
	outside string
	// uid is who is to run its commands, once its files are written.
	uid   int
	given bool
}

// asEachUser runs a test as this user, and as nobody too if that is root.
func asEachUser(t *testing.T, test func(*testing.T, *laptop)) {
	t.Parallel()
	uids := []int{os.Geteuid()}
	if uids[0] == 0 {
		uids = append(uids, nobody)
	}
	for _, uid := range uids {
		t.Run(fmt.Sprint("uid ", uid), func(t *testing.T) {
			t.Parallel()
			test(t, newLaptop(t, uid))
		})
	}
}

func newLaptop(t *testing.T, uid int) *laptop {
	// It is made first so that it goes last, since a runner may work there until the site has stopped.
	outside, err := os.MkdirTemp(outsideParent(t), "heddle-test-")
	rig.Check(t, err)
	t.Cleanup(func() { rig.Check(t, os.RemoveAll(outside)) })
	l := &laptop{t: t, site: rig.New(t), uid: uid, outside: outside}
	l.Host = l.site.Host("laptop")
	l.Install(l.site.Path("heddle"))
	l.Install("dirname", "ln", "mv", "sed", "tr", "wc")
	l.Write("a.txt", "first\n")
	l.Git("init", "-q")
	l.Git("add", ".")
	l.Git("commit", "-qm", "First")
	return l
}

// outsideParent is a folder that this user can write, and that a task sees as the host has it.
func outsideParent(t *testing.T) string {
	if os.Geteuid() == 0 {
		return "/var/lib"
	}
	dir, err := os.UserCacheDir()
	rig.Check(t, err)
	return dir
}

// fill replaces @home, @project, @state, @outside and @site in text.
func (l *laptop) fill(text string) string {
	return strings.NewReplacer(
		"@home", l.Home, "@project", l.Project, "@state", l.State, "@outside", l.outside, "@site", l.site.Dir,
	).Replace(text)
}

func (l *laptop) put(path, text string) { rig.WriteFile(l.t, l.fill(path), l.fill(text)) }

func (l *laptop) putProgram(path, script string) {
	l.put(path, "#!/bin/sh\n"+script+"\n")
	rig.Check(l.t, os.Chmod(l.fill(path), 0o755))
}

// read returns "(none)" if there is no such file.
func (l *laptop) read(path string) string {
	if !rig.Exists(l.fill(path)) {
		return "(none)"
	}
	return rig.ReadFile(l.t, l.fill(path))
}

// handOver gives the files so far to the laptop's user.
func (l *laptop) handOver() {
	if l.uid == os.Geteuid() {
		return
	}
	if !l.given {
		l.GiveTo(l.uid)
		l.given = true
	}
	rig.System(l.t, "chown", "-hR", fmt.Sprint(l.uid, ":", l.uid), l.outside, l.Home, l.Project)
}

// start submits a plan whose workspace is the project.
func (l *laptop) start(plan string, flags ...string) *rig.Process {
	l.t.Helper()
	l.put("@project/.git/info/exclude", "heddle.yaml\n")
	l.Write("heddle.yaml", l.fill(plan))
	l.handOver()
	return l.Start(append([]string{"run", "--json", "heddle.yaml"}, flags...)...)
}

// run returns a run that must end with the exit status.
func (l *laptop) run(status int, plan string, flags ...string) *heddlev1.Run {
	l.t.Helper()
	return l.start(plan, flags...).Outcome(status)
}

func (l *laptop) stdout(run *heddlev1.Run, task string) string {
	return l.Heddle("logs", "--raw", run.GetId(), task)
}

func (l *laptop) failure(run *heddlev1.Run, task string) string {
	l.t.Helper()
	return rig.OnlyAttempt(l.t, run, task).GetFailure().GetMessage()
}

func (l *laptop) reservations(run *heddlev1.Run, task string) string {
	l.t.Helper()
	return fmt.Sprint(rig.OnlyAttempt(l.t, run, task).GetReservations())
}

// addAgent installs a tool that is a script, whose stdout is its answer.
func (l *laptop) addAgent(name, script string) {
	l.putProgram(filepath.Join(filepath.Dir(l.Home), "bin", name), "cat > /dev/null\n"+script)
}

func same(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}
