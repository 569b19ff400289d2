package network

import (
	"net/netip"
	"os"
	"slices"
	"strings"
)

const (
	resolvConf = "/etc/resolv.conf"
	hostsFile  = "/etc/hosts"
)

// nameServer is where the gateway answers questions, inside.
var nameServer = netip.MustParseAddrPort("127.0.0.53:53")

// Files gives the host's files that must be replaced inside, by path.
func Files() map[string][]byte {
	host, _ := os.ReadFile(resolvConf) // A host may have none.
	inside := "nameserver " + nameServer.Addr().String() + "\n"
	for _, fields := range fieldsOf(host) {
		switch fields[0] {
		case "search", "domain", "options":
			inside += strings.Join(fields, " ") + "\n"
		}
	}
	return map[string][]byte{resolvConf: []byte(inside)}
}

// fieldsOf gives the words of each line that has at least two, without comments.
func fieldsOf(file []byte) [][]string {
	var lines [][]string
	for line := range strings.Lines(string(file)) {
		if i := strings.IndexAny(line, "#;"); i >= 0 {
			line = line[:i]
		}
		if fields := strings.Fields(line); len(fields) >= 2 {
			lines = append(lines, fields)
		}
	}
	return lines
}

// resolver is what resolv.conf says.
type resolver struct {
	servers []netip.AddrPort
	search  []string
	// onlyTCP is for a network that lets no UDP through.
	onlyTCP bool
}

func parseResolver(file []byte) resolver {
	var r resolver
	for _, fields := range fieldsOf(file) {
		switch fields[0] {
		case "nameserver":
			if addr, err := netip.ParseAddr(fields[1]); err == nil {
				r.servers = append(r.servers, netip.AddrPortFrom(addr, 53))
			}
		case "options":
			r.onlyTCP = r.onlyTCP || slices.Contains(fields, "use-vc")
		case "search", "domain":
			r.search = nil // The last such line counts.
			for _, domain := range fields[1:] {
				r.search = append(r.search, canonical(domain))
			}
		}
	}
	if len(r.servers) == 0 {
		r.servers = []netip.AddrPort{netip.AddrPortFrom(loopback4, 53)}
	}
	return r
}

// hostTable is what /etc/hosts says. Tasks read that file themselves, so the gateway sees no question.
type hostTable struct {
	names map[netip.Addr][]string
	addrs map[string][]netip.Addr
}

func parseHosts(file []byte) hostTable {
	table := hostTable{names: map[netip.Addr][]string{}, addrs: map[string][]netip.Addr{}}
	for _, fields := range fieldsOf(file) {
		addr, err := netip.ParseAddr(fields[0])
		if err != nil {
			continue
		}
		addr = addr.Unmap().WithZone("")
		for _, name := range fields[1:] {
			name = canonical(name)
			table.names[addr] = append(table.names[addr], name)
			table.addrs[name] = append(table.addrs[name], addr)
		}
	}
	return table
}

// parsedFile keeps what a file says until the file changes, as when a laptop joins another network.
type parsedFile[T any] struct {
	path  string
	parse func([]byte) T
	seen  os.FileInfo
	value T
}

func (f *parsedFile[T]) get() T {
	info, err := os.Stat(f.path)
	if err != nil {
		return f.parse(nil)
	}
	if f.seen == nil || !os.SameFile(info, f.seen) || !info.ModTime().Equal(f.seen.ModTime()) ||
		info.Size() != f.seen.Size() {
		content, _ := os.ReadFile(f.path) // One that cannot be read says nothing, to any program.
		f.seen = info
		f.value = f.parse(content)
	}
	return f.value
}
