//go:build hosts

package hosts

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/e2e/rig"
)

func TestMain(m *testing.M) {
	if os.Geteuid() != 0 {
		fmt.Fprintln(os.Stderr, "these tests make network namespaces and mount disks; run `make test-hosts` as root, on Linux")
		os.Exit(1)
	}
	for _, program := range []string{"ip", "nft"} {
		if _, err := exec.LookPath(program); err != nil {
			fmt.Fprintf(os.Stderr, "these tests need %s; on Debian: apt-get update && apt-get install -y iproute2 nftables\n", program)
			os.Exit(1)
		}
	}
	os.Exit(rig.Main(m))
}

// system runs a program of the real machine, and returns its output.
func system(t *testing.T, program string, args ...string) string {
	t.Helper()
	output, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v: %s", program, strings.Join(args, " "), err, output)
	}
	return string(output)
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
