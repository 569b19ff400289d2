package fleet

import (
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

func TestCertificatesRenewAndAnEndedOneIsMendedByAToken(t *testing.T) {
	t.Parallel()
	const lifetime = 16 * time.Second
	site := rig.New(t)
	controller := site.Host("controller").StartController("127.0.0.1:0", "--cert-lifetime", lifetime.String())
	on, off := site.Host("on"), site.Host("off")
	controller.Join(on, controller.Token("runner"))
	identity := filepath.Join(on.State, "runner", "identity.json")
	first := rig.ReadFile(t, identity)
	stopped := controller.Join(off, controller.Token("runner"))
	stopped.Signal(syscall.SIGTERM)
	stopped.Expect(0)
	site.Sleep(lifetime)

	if rig.ReadFile(t, identity) == first {
		t.Error("the runner that stayed on has saved no new certificate")
	}
	controller.Signal(syscall.SIGKILL)
	controller.Restart()
	site.Await("the renewed runner is back", func() bool { return controller.Host.Runner("on").GetOnline() })

	refused := off.Start("runner")
	refused.Expect(4)
	rig.Mentions(t, "the refusal", refused.Log(), "certificate of off ended", "runner --join")
	off.Write("token", controller.Token("runner"))
	rejoined := off.Start("runner", "--join-file", "token")
	site.Await("it is back under its name", func() bool { return controller.Host.Runner("off").GetOnline() })

	rejoined.Signal(syscall.SIGTERM)
	rejoined.Expect(0)
	rig.Check(t, os.Remove(filepath.Join(off.Project, "token")))
	off.Start("runner", "--join-file", "token").AwaitLog(regexp.MustCompile("connected to the controller"))
}
