package network

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"os"
	"strconv"
	"strings"
)

// hostPorts gives the ports on which the host's loopback takes connections. It asks the kernel, since a server
// would notice a connection.
func hostPorts() map[uint16]bool {
	ports := map[uint16]bool{}
	addListeners(ports, "/proc/self/net/tcp")
	addListeners(ports, "/proc/self/net/tcp6")
	return ports
}

func addListeners(ports map[uint16]bool, path string) {
	table, err := os.Open(path)
	if err != nil {
		return // The kernel has no IPv6.
	}
	defer table.Close()
	const listening = "0A"
	lines := bufio.NewScanner(table)
	lines.Scan() // The heading.
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if len(fields) < 4 || fields[3] != listening {
			return // Listeners come first.
		}
		hexAddr, hexPort, _ := strings.Cut(fields[1], ":")
		words, _ := hex.DecodeString(hexAddr)
		for i := 0; i+4 <= len(words); i += 4 {
			binary.NativeEndian.PutUint32(words[i:], binary.BigEndian.Uint32(words[i:]))
		}
		addr, _ := netip.AddrFromSlice(words)
		port, err := strconv.ParseUint(hexPort, 16, 16)
		if err == nil && guarded(addr) == HostLoopback {
			ports[uint16(port)] = true
		}
	}
}
