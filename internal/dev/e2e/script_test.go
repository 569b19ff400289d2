package e2e

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	"github.com/heddle-run/heddle/internal/ui/cli"
	"github.com/heddle-run/heddle/runner"
)

func TestMain(m *testing.M) {
	runner.Init() // The built-in producer is this program under another name.
	testscript.Main(m, map[string]func(){"heddle": heddle})
}

// heddle is the command. After `env REFUSE=namespaces` it finds the sandbox level FILES, and after
// `env REFUSE=sandboxes` none.
func heddle() {
	if what := os.Getenv("REFUSE"); what != "" {
		if err := rig.Refusal(what).Apply(); err != nil {
			log.Fatal(err)
		}
	}
	os.Exit(cli.Main())
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Cmds:                commands,
		Condition:           condition,
		Setup: func(env *testscript.Env) error {
			// The first folder has heddle. Nothing of the user's own may be found.
			own, _, _ := strings.Cut(env.Getenv("PATH"), string(os.PathListSeparator))
			home := filepath.Join(env.WorkDir, "home")
			for name, value := range map[string]string{
				"PATH":                own + ":" + filepath.Join(env.WorkDir, "bin") + ":/usr/bin:/bin",
				"HOME":                home,
				"HEDDLE_HOME":         filepath.Join(home, "heddle"),
				"THREE_LINES":         "first-line-of-it\n\"second\\line\" <é>\nthird/line/of/it",
				"REFUSE":              os.Getenv("REFUSE"),
				"GIT_CONFIG_NOSYSTEM": "1",
				"GIT_AUTHOR_NAME":     "Test", "GIT_AUTHOR_EMAIL": "test@example.com",
				"GIT_COMMITTER_NAME": "Test", "GIT_COMMITTER_EMAIL": "test@example.com",
				// A race in a background process would otherwise go unread.
				"GORACE": "atexit_sleep_ms=0 log_path=" + filepath.Join(env.WorkDir, "race"),
			} {
				env.Setenv(name, value)
			}
			c := &cluster{t: env.T(), work: env.WorkDir, processes: map[string]*process{}}
			env.Values[clusterKey{}] = c
			env.Defer(c.stop)
			return errors.Join(fillIn(env), install(filepath.Join(env.WorkDir, "bin"), "identify", identify), os.Mkdir(home, 0o700))
		},
	})
}

// condition answers [namespaces], which holds where a task gets the full sandbox.
func condition(name string) (bool, error) {
	if name != "namespaces" {
		return false, fmt.Errorf("unknown condition %q", name)
	}
	return exec.Command("unshare", "--map-root-user", "--mount", "--net", "true").Run() == nil, nil
}

// install writes a program.
func install(dir, name, text string) error {
	// A child that is forked meanwhile would keep the file open for writing, and so from being executed.
	syscall.ForkLock.Lock()
	defer syscall.ForkLock.Unlock()
	return errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, name), []byte(text), 0o755))
}
