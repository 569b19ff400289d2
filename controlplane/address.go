package controlplane

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
)

const (
	defaultPort = 7480
	// maxGuessed keeps a token short on a host with many interfaces.
	maxGuessed = 4
)

// withPort completes an address that is only a host, or only a port.
func withPort(address string, port int) string {
	if _, _, err := net.SplitHostPort(address); err == nil {
		return address
	}
	if _, err := strconv.ParseUint(address, 10, 16); err == nil {
		return ":" + address
	}
	return net.JoinHostPort(strings.Trim(address, "[]"), strconv.Itoa(port))
}

// advertised returns the addresses for join tokens: those given, or else the
// ones at which the listener can be reached.
func advertised(given []string, listening *net.TCPAddr) (addresses []string, err error) {
	for _, address := range given {
		address = withPort(address, listening.Port)
		if host, _, err := net.SplitHostPort(address); err != nil || host == "" || strings.ContainsAny(address, ",/ ") {
			return nil, fmt.Errorf("%w: cannot advertise %q; "+
				"give a host name or an IP address, with a port if it differs", ErrConfig, address)
		}
		addresses = append(addresses, address)
	}
	if addresses != nil {
		return addresses, nil
	}
	if !listening.IP.IsUnspecified() {
		return []string{listening.String()}, nil
	}

	interfaces, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("list this host's addresses: %w; name one with --advertise", err)
	}
	// Loopback comes first: a runner on this host needs nothing else, and on any
	// other host it is refused at once.
	addresses = []string{withPort("127.0.0.1", listening.Port)}
	for _, address := range interfaces {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() && len(addresses) <= maxGuessed {
			addresses = append(addresses, withPort(network.IP.String(), listening.Port))
		}
	}
	if name, err := os.Hostname(); err == nil {
		addresses = append(addresses, net.JoinHostPort(name, strconv.Itoa(listening.Port)))
	}
	return addresses, nil
}
