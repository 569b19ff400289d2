// Package network joins the hosts of a test through network namespaces, and cuts
// them off. It needs root, iproute2 and nftables.
package network

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// cutRules drop the frames from and to the ports in two sets. The hosts are
// told nothing, as when a switch fails.
const cutRules = `
add table bridge faults
add set bridge faults mute { type ifname; }
add set bridge faults deaf { type ifname; }
add chain bridge faults forward { type filter hook forward priority 0; }
add rule bridge faults forward iifname @mute counter drop
add rule bridge faults forward oifname @deaf counter drop
`

// Direction is which of a host's frames are dropped.
type Direction string

// Each names a set of cutRules.
const (
	Outbound Direction = "mute"
	Inbound  Direction = "deaf"
)

// Network is a namespace for each host, joined by a bridge in one more. Nothing
// of it is in the real machine's namespace.
type Network struct {
	t testing.TB
	// prefix makes the names of its namespaces unique.
	prefix, hub string
	hosts       int
}

// New returns a network that is removed when the test ends.
func New(t testing.TB) *Network {
	if os.Geteuid() != 0 {
		t.Fatal("this test makes network namespaces; run it as root, on Linux")
	}
	for _, program := range []string{"ip", "nft"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Fatalf("this test needs %s; on Debian: apt-get update && apt-get install -y iproute2 nftables", program)
		}
	}
	n := &Network{t: t, prefix: "heddle-" + strings.ToLower(rand.Text()[:8]) + "-"}
	n.hub = n.addNamespace("hub")
	rig.System(t, "ip", "-n", n.hub, "link", "add", "name", "switch", "up", "type", "bridge")
	n.nft(cutRules)
	return n
}

func (n *Network) addNamespace(name string) string {
	name = n.prefix + name
	rig.System(n.t, "ip", "netns", "add", name)
	n.t.Cleanup(func() { rig.System(n.t, "ip", "netns", "delete", name) })
	return name
}

// PlugIn moves a host's later commands into a new namespace, and returns its
// address. Its port on the bridge has its name.
func (n *Network) PlugIn(h *rig.Host) string {
	n.hosts++
	own, address := n.addNamespace(h.Name), fmt.Sprintf("192.0.2.%d", n.hosts)
	rig.System(n.t, "ip", "-n", n.hub, "link", "add", "name", h.Name, "type", "veth", "peer", "name", "eth0", "netns", own)
	rig.System(n.t, "ip", "-n", n.hub, "link", "set", "dev", h.Name, "master", "switch", "up")
	rig.System(n.t, "ip", "-n", own, "address", "add", address+"/24", "dev", "eth0")
	rig.System(n.t, "ip", "-n", own, "link", "set", "dev", "eth0", "up")
	rig.System(n.t, "ip", "-n", own, "link", "set", "dev", "lo", "up")
	h.Wrapper = []string{"ip", "netns", "exec", own}
	return address
}

func (n *Network) nft(commands string) string {
	return rig.System(n.t, "ip", "netns", "exec", n.hub, "nft", commands)
}

// Cut drops a host's frames to or from the other hosts.
func (n *Network) Cut(h *rig.Host, directions ...Direction) { n.edit("add", h, directions) }

// Heal undoes Cut.
func (n *Network) Heal(h *rig.Host, directions ...Direction) { n.edit("delete", h, directions) }

func (n *Network) edit(verb string, h *rig.Host, directions []Direction) {
	for _, set := range directions {
		n.nft(fmt.Sprintf("%s element bridge faults %s { %q }", verb, set, h.Name))
	}
}

var countedDrop = regexp.MustCompile(`counter packets [1-9]`)

// DroppedBothWays reports whether each rule has dropped a frame.
func (n *Network) DroppedBothWays() bool {
	return len(countedDrop.FindAllString(n.nft("list chain bridge faults forward"), -1)) == 2
}
