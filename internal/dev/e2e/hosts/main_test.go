//go:build hosts

package hosts

import (
	"fmt"
	"os"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

func TestMain(m *testing.M) {
	if os.Geteuid() != 0 {
		fmt.Fprintln(os.Stderr, "these tests make network namespaces and mount disks; run `make test-hosts` as root, on Linux")
		os.Exit(1)
	}
	os.Exit(rig.Main(m))
}

// cluster is a controller on loopback, and a user who has logged in to it.
type cluster struct {
	*rig.Site
	controller *rig.Controller
	user       *rig.Host
}

func newCluster(site *rig.Site, controller *rig.Host) *cluster {
	c := &cluster{Site: site, controller: controller.StartController("127.0.0.1:0"), user: site.Host("user")}
	c.user.Heddle("login", c.controller.Token("user"))
	return c
}

func (c *cluster) join(h *rig.Host, slots int) *rig.Runner {
	return c.controller.Join(h, c.controller.Token("runner"), "--slots", fmt.Sprint(slots))
}

// run submits a plan and follows it. Its change is applied if it succeeds.
func (c *cluster) run(plan string) *rig.Process {
	c.user.Write("plan.yaml", plan)
	return c.user.Start("run", "plan.yaml", "--apply", "--json")
}
