package client_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/heddle-run/heddle/controlplane"
	"github.com/heddle-run/heddle/internal/dev/e2e/embedded"
	"github.com/heddle-run/heddle/internal/dev/e2e/port"
	"github.com/heddle-run/heddle/internal/user/home"
	"github.com/heddle-run/heddle/runner"
)

func TestMain(m *testing.M) {
	// A program that uses the client need not call runner.Init, as embedded.Main does.
	if slices.Contains(os.Args, "(supervisor)") {
		panic("a supervisor got as far as main")
	}
	embedded.Main(m, "rm", "sh", "git", "grep", "cat", "sleep")
}

func must[T any](value T, err error) T { return embedded.Must(value, err) }

// cluster is a controller and a runner in this process, and an empty project.
type cluster struct {
	dir, home, project string
	controller         *embedded.Controller
	stopRunner         func()
}

func startCluster() *cluster {
	c := &cluster{dir: must(os.MkdirTemp("", "heddle"))}
	c.home = filepath.Join(c.dir, "home")
	c.project = filepath.Join(c.dir, "project")
	embedded.Check(os.Mkdir(c.project, 0o700))
	c.startController(port.Loopback())
	c.stopRunner = c.controller.StartRunner(runner.Config{
		Dir: filepath.Join(c.dir, "runner"), Slots: 2, Tools: map[string]string{"sh": ""},
	})
	return c
}

func (c *cluster) startController(address string) {
	port.AwaitClosed(address)
	c.controller = embedded.StartController(home.Dir(c.home), controlplane.Config{Listen: address})
}

func (c *cluster) stop() {
	c.stopRunner()
	c.controller.Stop()
	embedded.Check(os.RemoveAll(c.dir))
}
