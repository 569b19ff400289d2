package network

import (
	"net/netip"
	"slices"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	maxAddresses = 4096
	// maxNames is how many names are kept for one address.
	maxNames = 16
)

// names knows which names have given an address to a task, by DNS or by the hosts file.
type names struct {
	file   hostTable
	looked *simplelru.LRU[netip.Addr, []string]
}

func newNames() *names {
	looked, _ := simplelru.NewLRU[netip.Addr, []string](maxAddresses, nil) // Only a size below one fails.
	return &names{looked: looked}
}

func (n *names) learn(name string, addrs []netip.Addr) {
	for _, addr := range addrs {
		known, _ := n.looked.Get(addr)
		known = slices.DeleteFunc(known, func(other string) bool { return other == name })
		n.looked.Add(addr, append([]string{name}, known[:min(len(known), maxNames-1)]...))
	}
}

// of gives the names of an address, newest first.
func (n *names) of(addr netip.Addr) []string {
	known, _ := n.looked.Get(addr)
	all := slices.Concat(known, n.file.names[addr])
	// A connect to the unspecified address goes to the loopback.
	unspecified := map[netip.Addr]netip.Addr{loopback4: netip.IPv4Unspecified(), loopback6: netip.IPv6Unspecified()}
	if other, ok := unspecified[addr]; ok {
		all = append(all, n.of(other)...)
	}
	return all
}

// addresses gives those that a name has given.
func (n *names) addresses(name string) []netip.Addr {
	addrs := slices.Clone(n.file.addrs[name])
	for _, addr := range n.looked.Keys() {
		if known, _ := n.looked.Peek(addr); slices.Contains(known, name) {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}
