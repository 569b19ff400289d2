package network

import (
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

var (
	loopback4 = netip.MustParseAddr("127.0.0.1")
	loopback6 = netip.IPv6Loopback()
	// A sandbox's own addresses, which no network routes (RFC 7335, RFC 4193). Without them, getaddrinfo takes
	// the machine to be offline.
	own4 = netip.MustParseAddr("192.0.0.6")
	own6 = netip.MustParseAddr("fd68:6564:646c::6")

	nat64 = netip.MustParsePrefix("64:ff9b::/96")
	// The clouds' metadata services that are not link-local.
	metadata = []netip.Prefix{
		netip.MustParsePrefix("100.100.100.200/32"),     // Alibaba
		netip.MustParsePrefix("168.63.129.16/32"),       // Azure
		netip.MustParsePrefix("192.0.0.192/32"),         // Oracle
		netip.MustParsePrefix("fd00:c1::a9fe:a9fe/128"), // Oracle
		netip.MustParsePrefix("fd00:ec2::/64"),          // Amazon
		netip.MustParsePrefix("fd20:ce::254/128"),       // Google
		netip.MustParsePrefix("fd00:42::42/128"),        // Scaleway
		netip.MustParsePrefix("fd00:a9fe:a9fe::1/128"),  // Akamai
	}
	defaultPorts = map[string]uint16{
		"http": 80, "https": 443, "ws": 80, "wss": 443,
		"socks": 1080, "socks4": 1080, "socks4a": 1080, "socks5": 1080, "socks5h": 1080,
	}
)

// target is a port of a host, which is a name or an address in the form that canonical gives.
type target struct {
	host string
	port uint16
}

func (t target) String() string {
	return net.JoinHostPort(t.host, strconv.Itoa(int(t.port)))
}

// canonical gives the one spelling of a name or an address.
func canonical(host string) string {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.Unmap().WithZone("").String()
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}

// targetOf gives the server that a URL names.
func targetOf(u *url.URL) (target, bool) {
	port := defaultPorts[u.Scheme]
	if u.Port() != "" {
		n, err := strconv.ParseUint(u.Port(), 10, 16)
		if err != nil {
			return target{}, false
		}
		port = uint16(n)
	}
	return target{canonical(u.Hostname()), port}, u.Hostname() != "" && port != 0
}

func targetsOf(urls []string) []target {
	var targets []target
	for _, raw := range urls {
		if !strings.Contains(raw, "://") {
			raw = "http://" + raw
		}
		u, err := url.Parse(raw)
		if err != nil {
			continue
		}
		if t, ok := targetOf(u); ok {
			targets = append(targets, t)
		}
	}
	return targets
}

// guarded says why an address is closed by default, or gives zero.
func guarded(addr netip.Addr) Kind {
	addr = addr.Unmap().WithZone("")
	if nat64.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	if addr.IsLoopback() || addr.IsUnspecified() {
		return HostLoopback
	}
	isMetadata := slices.ContainsFunc(metadata, func(p netip.Prefix) bool { return p.Contains(addr) })
	if addr.IsLinkLocalUnicast() || isMetadata {
		return LinkLocal
	}
	return 0
}

func isLocalhost(name string) bool {
	return name == "localhost" || strings.HasSuffix(name, ".localhost")
}

// policy decides by one set of Rules. It does not change.
type policy struct {
	ports     []uint32
	narrowed  bool
	hosts     []string
	endpoints []target
	proxies   []target
	// search holds the domains that a resolver appends to a name.
	search []string
}

func newPolicy(rules Rules, search []string) *policy {
	p := &policy{
		ports:     slices.Clone(rules.Ports),
		narrowed:  rules.Network != nil,
		endpoints: targetsOf(rules.Endpoints),
		proxies:   targetsOf(rules.Proxies),
		search:    search,
	}
	for _, host := range rules.Network.GetHosts() {
		p.hosts = append(p.hosts, canonical(host))
	}
	return p
}

// lists reports whether the host list lets a name or an address through.
func (p *policy) lists(host string) bool {
	if !p.narrowed || slices.Contains(p.hosts, host) {
		return true
	}
	if _, err := netip.ParseAddr(host); err == nil {
		return false
	}
	return slices.ContainsFunc(p.hosts, func(pattern string) bool {
		return strings.HasPrefix(pattern, "*.") && strings.HasSuffix(host, pattern[1:])
	})
}

// servers gives the endpoints and the proxies.
func (p *policy) servers() []target {
	return slices.Concat(p.endpoints, p.proxies)
}

// question decides whether a name may be looked up. It gives the name as the rules spell it, which may lack a
// search domain that the task's resolver has added.
func (p *policy) question(name string) (known string, ok bool) {
	spellings := []string{name}
	for _, domain := range p.search {
		if short, found := strings.CutSuffix(name, "."+domain); found {
			spellings = append(spellings, short)
		}
	}
	for _, spelling := range spellings {
		if slices.ContainsFunc(p.servers(), func(t target) bool { return t.host == spelling }) {
			return spelling, true
		}
	}
	if i := slices.IndexFunc(spellings, p.lists); i >= 0 {
		return spellings[i], true
	}
	return name, false
}

// verdict is the decision on one connection.
type verdict struct {
	// to is where it goes, as the record words it.
	to target
	// refused is zero if it may go there.
	refused Kind
	// proxy is set if what it asks for must be checked too.
	proxy bool
}

// connection decides on a connection to an address that the names, newest first, have given.
func (p *policy) connection(to netip.AddrPort, names []string) verdict {
	hosts := append(slices.Clone(names), canonical(to.Addr().String()))
	kind := guarded(to.Addr())
	if kind == HostLoopback {
		// A server that listens on every address is the same one under any of them.
		for _, proxy := range p.proxies {
			if proxy.port == to.Port() && onLoopback(proxy.host) {
				return verdict{to: proxy, proxy: true}
			}
		}
	}
	for _, host := range hosts {
		if t := (target{host, to.Port()}); slices.Contains(p.proxies, t) {
			return verdict{to: t, proxy: true}
		}
	}
	for _, host := range hosts {
		if t := (target{host, to.Port()}); slices.Contains(p.endpoints, t) {
			return verdict{to: t}
		}
	}
	if kind == HostLoopback && p.opens(to.Port()) {
		return verdict{to: target{"localhost", to.Port()}}
	}
	if kind != 0 {
		return verdict{to: target{hosts[0], to.Port()}, refused: kind}
	}
	if i := slices.IndexFunc(hosts, p.lists); i >= 0 {
		return verdict{to: target{hosts[i], to.Port()}}
	}
	return verdict{to: target{hosts[0], to.Port()}, refused: Unlisted}
}

// opens reports whether a port of the host's loopback is open under the name localhost.
func (p *policy) opens(port uint16) bool {
	return slices.Contains(p.ports, uint32(port)) || slices.ContainsFunc(p.endpoints, func(t target) bool {
		return t.port == port && onLoopback(t.host)
	})
}

// request decides on what a proxy is asked for. If that is an address, names are those that have given it.
func (p *policy) request(to target, names []string) verdict {
	var v verdict
	if addr, err := netip.ParseAddr(to.host); err == nil {
		v = p.connection(netip.AddrPortFrom(addr, to.port), names)
	} else if isLocalhost(to.host) {
		v = p.connection(netip.AddrPortFrom(loopback4, to.port), []string{to.host})
	} else if p.lists(to.host) || slices.Contains(p.endpoints, to) {
		v = verdict{to: to, proxy: slices.Contains(p.proxies, to)}
	} else {
		v = verdict{to: to, refused: Unlisted}
	}
	if v.proxy {
		// A tunnel to a proxy would carry requests that nobody checks.
		return verdict{to: v.to, refused: Unlisted}
	}
	return v
}

// isPlain reports whether a host is spelled so that every program reads the same one in it.
func isPlain(host string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyz0123456789-_."
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	// C libraries read "127.1" and "0x7f000001" as addresses.
	_, err := strconv.ParseUint(host[strings.LastIndex(host, ".")+1:], 0, 64)
	return err != nil && host != "" && len(host) <= 253 && strings.Trim(host, allowed) == ""
}

// onLoopback reports whether a name or an address means the loopback, without being looked up.
func onLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return isLocalhost(host) || err == nil && guarded(addr) == HostLoopback
}

// forwards gives the addresses of the sandbox's loopback that lead to the same ones on the host. resolved gives
// the addresses that a name is known to have.
func (p *policy) forwards(resolved func(name string) []netip.Addr) map[netip.AddrPort]bool {
	forwards := map[netip.AddrPort]bool{}
	add := func(port uint16, addrs ...netip.Addr) {
		for _, addr := range addrs {
			switch addr {
			case netip.IPv4Unspecified():
				addr = loopback4
			case netip.IPv6Unspecified():
				addr = loopback6
			}
			if addr.IsLoopback() {
				forwards[netip.AddrPortFrom(addr, port)] = true
			}
		}
	}
	for _, port := range p.ports {
		add(uint16(port), loopback4, loopback6)
	}
	for _, server := range p.servers() {
		if addr, err := netip.ParseAddr(server.host); err == nil {
			add(server.port, addr)
		} else if isLocalhost(server.host) {
			add(server.port, loopback4, loopback6)
		} else {
			add(server.port, resolved(server.host)...)
		}
	}
	return forwards
}
