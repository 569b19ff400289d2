// Package network gives a sandbox its own loopback, and a guarded way to what the host reaches.
//
// The sandbox's namespace has no link to the host. Every other address is routed to its own loopback device,
// where nothing answers, so a connect waits. The runner sees the opening packet on a raw socket, asks the rules,
// and dials the same address on the host. If that fails, it answers with a reset. If it works, it listens inside
// on that address for a moment, sends the opening packet again, and copies bytes between the two connections.
//
// So a connect succeeds only where it would on the host, and the kernel does all of TCP. It opens no device file
// and needs no kernel module, as a TUN device or a redirect by nftables would.
package network

import (
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Namespace is a network namespace in which Configure has run.
type Namespace interface {
	// Socket makes a socket there, which the caller owns and may use with every capability. It is safe for
	// concurrent use.
	Socket(domain, typ, protocol int) (fd int, err error)
}

// Rules says what a launch may reach.
type Rules struct {
	// Ports are open on the host's loopback, as localhost.
	Ports []uint32
	// Network is the only other hosts that it may reach. Nil means all.
	Network *heddlev1.HostList
	// Endpoints are URLs that work wherever they lead, whatever the other rules say. One that names no host is
	// left out.
	Endpoints []string
	// Proxies work as Endpoints do, but what is asked of them must pass the rules too. Each is in the form of
	// HTTPS_PROXY.
	Proxies []string
}

// Kind is why something was refused.
type Kind int

const (
	// Unlisted is a host outside Rules.Network.
	Unlisted Kind = iota + 1
	// LinkLocal is a link-local address, or that of a cloud's metadata service.
	LinkLocal
	// HostLoopback is a server on the host's loopback, outside Rules.Ports.
	HostLoopback
)

// Refusal is something that a task tried to reach and could not.
type Refusal struct {
	// Host is the name that was looked up if there was one, and else the address.
	Host string
	// Port is zero for a name that was not even looked up.
	Port uint16
	Kind Kind
}

// String gives HOST:PORT, or HOST if there is no port.
func (r Refusal) String() string {
	if r.Port == 0 {
		return r.Host
	}
	return target{r.Host, r.Port}.String()
}

// Use is where an attempt's processes connected.
type Use struct {
	// Reached holds HOST:PORT, sorted.
	Reached []string
	// Refused is sorted by String.
	Refused []Refusal
	// Omitted is how many more there are than the lists hold.
	Omitted int
}

// Proto gives u as a record keeps it, or nil if it is empty.
func (u Use) Proto() *heddlev1.NetworkUse {
	if len(u.Reached) == 0 && len(u.Refused) == 0 {
		return nil
	}
	use := &heddlev1.NetworkUse{Reached: u.Reached, Omitted: uint32(u.Omitted)}
	for _, r := range u.Refused {
		use.Refused = append(use.Refused, r.String())
	}
	return use
}
