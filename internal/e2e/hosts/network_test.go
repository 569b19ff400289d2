//go:build hosts

package hosts

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/e2e/rig"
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

// direction names a set of cutRules.
type direction string

const (
	outbound direction = "mute"
	inbound  direction = "deaf"
)

// network is a namespace for each host, joined by a bridge in one more. Nothing
// of it is in the real machine's namespace.
type network struct {
	t *testing.T
	// prefix makes the names of its namespaces unique.
	prefix, hub string
	hosts       int
}

func newNetwork(t *testing.T) *network {
	n := &network{t: t, prefix: "heddle-" + strings.ToLower(rand.Text()[:8]) + "-"}
	n.hub = n.addNamespace("hub")
	system(t, "ip", "-n", n.hub, "link", "add", "name", "switch", "up", "type", "bridge")
	n.nft(cutRules)
	return n
}

func (n *network) addNamespace(name string) string {
	name = n.prefix + name
	system(n.t, "ip", "netns", "add", name)
	n.t.Cleanup(func() { system(n.t, "ip", "netns", "delete", name) })
	return name
}

// plugIn moves a host's later commands into a new namespace, and returns its
// address. Its port on the bridge has its name.
func (n *network) plugIn(h *rig.Host) string {
	n.hosts++
	own, address := n.addNamespace(h.Name), fmt.Sprintf("192.0.2.%d", n.hosts)
	system(n.t, "ip", "-n", n.hub, "link", "add", "name", h.Name, "type", "veth", "peer", "name", "eth0", "netns", own)
	system(n.t, "ip", "-n", n.hub, "link", "set", "dev", h.Name, "master", "switch", "up")
	system(n.t, "ip", "-n", own, "address", "add", address+"/24", "dev", "eth0")
	system(n.t, "ip", "-n", own, "link", "set", "dev", "eth0", "up")
	system(n.t, "ip", "-n", own, "link", "set", "dev", "lo", "up")
	h.Wrapper = []string{"ip", "netns", "exec", own}
	return address
}

func (n *network) nft(commands string) string {
	return system(n.t, "ip", "netns", "exec", n.hub, "nft", commands)
}

func (n *network) cut(h *rig.Host, directions ...direction)  { n.edit("add", h, directions) }
func (n *network) heal(h *rig.Host, directions ...direction) { n.edit("delete", h, directions) }

func (n *network) edit(verb string, h *rig.Host, directions []direction) {
	for _, set := range directions {
		n.nft(fmt.Sprintf("%s element bridge faults %s { %q }", verb, set, h.Name))
	}
}

var countedDrop = regexp.MustCompile(`counter packets [1-9]`)

// droppedBothWays reports whether each rule has dropped a frame.
func (n *network) droppedBothWays() bool {
	return len(countedDrop.FindAllString(n.nft("list chain bridge faults forward"), -1)) == 2
}
