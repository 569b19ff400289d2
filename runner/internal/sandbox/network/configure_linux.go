package network

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	// loopbackIndex is the same in every namespace.
	loopbackIndex = 1
	// The indexes of the two ends of the device that addCard makes. A kernel may put tunnels at the low ones.
	cardIndex = 100
	peerIndex = 101
)

// Configure sets up the caller's network namespace, which must be new, for a Gateway.
func Configure() error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return fmt.Errorf("open a netlink socket, which needs the address family AF_NETLINK: %w", err)
	}
	defer unix.Close(fd)
	routes := netlink(fd)
	if err := routes.bringUp(loopbackIndex); err != nil {
		return fmt.Errorf("bring up the sandbox's loopback: %w", err)
	}
	device := uint32(cardIndex)
	if routes.addCard() != nil {
		device = loopbackIndex
	}
	if err := routes.addAddress(device, own4); err != nil {
		return fmt.Errorf("give the sandbox an address: %w", err)
	}
	if err := routes.catchAll(own4); err != nil {
		return fmt.Errorf("route the sandbox's IPv4, which needs Linux 4.17 and CONFIG_IP_MULTIPLE_TABLES: %w", err)
	}
	// A kernel without IPv6 takes no such address, and then the host reaches none either.
	if routes.addAddress(loopbackIndex, own6) == nil {
		if err := errors.Join(routes.silenceIPv6(), routes.catchAll(own6)); err != nil {
			return fmt.Errorf("route the sandbox's IPv6, which needs CONFIG_IPV6_MULTIPLE_TABLES: %w", err)
		}
	}
	// Both settings are this namespace's own. The sandbox works without them, where /proc/sys is read-only.
	// No TIME_WAIT, so that an attempt finds free the ports that the one before it used.
	_ = os.WriteFile("/proc/sys/net/ipv4/tcp_max_tw_buckets", []byte("0"), 0)
	// Root has no capabilities here, and must still be able to serve port 80.
	_ = os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0)
	return nil
}

// netlink is a socket that changes addresses and routes.
type netlink int

func (n netlink) bringUp(device int32) error {
	return n.request(unix.RTM_NEWLINK, 0, unix.IfInfomsg{Index: device, Flags: unix.IFF_UP, Change: unix.IFF_UP})
}

// addCard makes an eth0 that carries nothing. Browsers take a machine with only a loopback to be offline, and
// other programs look for a card to learn their address. It takes the module veth, and all else works without it.
func (n netlink) addCard() error {
	const peerInfo, noAddresses = 1, 1 // VETH_INFO_PEER and IN6_ADDR_GEN_MODE_NONE
	peer := slices.Concat(encode(unix.IfInfomsg{Index: peerIndex}), attribute(unix.IFLA_IFNAME, []byte("peer0\x00")))
	kind := slices.Concat(
		attribute(unix.IFLA_INFO_KIND, []byte("veth\x00")),
		attribute(unix.IFLA_INFO_DATA, attribute(peerInfo, peer)),
	)
	err := n.request(unix.RTM_NEWLINK, unix.NLM_F_CREATE, unix.IfInfomsg{Index: cardIndex},
		attribute(unix.IFLA_IFNAME, []byte("eth0\x00")), attribute(unix.IFLA_LINKINFO, kind))
	if err != nil {
		return err
	}
	// An IPv6 address that appears a second later would make a browser drop its connections.
	quiet := attribute(unix.IFLA_AF_SPEC,
		attribute(unix.AF_INET6, attribute(unix.IFLA_INET6_ADDR_GEN_MODE, uint8(noAddresses))))
	for _, device := range []int32{peerIndex, cardIndex} {
		_ = n.request(unix.RTM_NEWLINK, 0, unix.IfInfomsg{Index: device}, quiet) // It fails without IPv6.
		if err := n.bringUp(device); err != nil {
			return err
		}
	}
	return nil
}

func (n netlink) addAddress(device uint32, addr netip.Addr) error {
	header := unix.IfAddrmsg{
		Family:    uint8(familyOf(addr)),
		Prefixlen: uint8(addr.BitLen()),
		Flags:     unix.IFA_F_NODAD,
		Index:     device,
	}
	return n.request(unix.RTM_NEWADDR, unix.NLM_F_CREATE, header, attribute(unix.IFA_LOCAL, addr.AsSlice()))
}

// catchAll delivers TCP for every address of a family to the loopback device, and makes UDP fail.
//
// The route is not in the table "local", so those addresses are not the namespace's own. No task can bind one,
// and IPv4 sends nothing from one: neither a reset, nor the answer of a task's server on the same port.
func (n netlink) catchAll(own netip.Addr) error {
	family := uint8(familyOf(own))
	udp := attribute(unix.FRA_IP_PROTO, uint8(unix.IPPROTO_UDP))
	// Programs connect a UDP socket, and send nothing, to learn their own address (ports 1 and 80) and to sort a
	// name's addresses (0 and 65535). That sorting puts IPv4 first, which a host is surest to have.
	for _, ports := range [][2]uint16{{2, 79}, {81, 65534}} {
		unreachable := unix.RtMsg{Family: family, Type: unix.FR_ACT_UNREACHABLE}
		if err := n.addRule(200, unreachable, udp, attribute(unix.FRA_DPORT_RANGE, ports)); err != nil {
			return err
		}
	}
	route := unix.RtMsg{
		Family:   family,
		Table:    unix.RT_TABLE_MAIN,
		Protocol: unix.RTPROT_STATIC,
		Scope:    unix.RT_SCOPE_HOST,
		Type:     unix.RTN_LOCAL,
	}
	return n.request(unix.RTM_NEWROUTE, unix.NLM_F_CREATE, route,
		attribute(unix.RTA_OIF, uint32(loopbackIndex)), attribute(unix.RTA_PREFSRC, own.AsSlice()))
}

// silenceIPv6 does by rules what IPv4 does by itself: only the gateway answers from a foreign address.
func (n netlink) silenceIPv6() error {
	local := unix.RtMsg{Family: unix.AF_INET6, Table: unix.RT_TABLE_LOCAL, Type: unix.FR_ACT_TO_TBL}
	fromOwn := local
	fromOwn.Src_len = 128
	// A rule for each half of all sources, unlike one for any source, spares a connect that has none yet.
	drop := unix.RtMsg{Family: unix.AF_INET6, Src_len: 1, Dst_len: 128, Type: unix.FR_ACT_BLACKHOLE}
	toOwn := attribute(unix.FRA_DST, own6.AsSlice())
	return errors.Join(
		n.request(unix.RTM_DELRULE, 0, local),
		n.addRule(100, local, attribute(unix.FRA_FWMARK, uint32(gatewayMark))),
		n.addRule(101, fromOwn, attribute(unix.FRA_SRC, own6.AsSlice())),
		n.addRule(102, fromOwn, attribute(unix.FRA_SRC, loopback6.AsSlice())),
		n.addRule(103, drop, toOwn, attribute(unix.FRA_SRC, [16]byte{0x00})),
		n.addRule(104, drop, toOwn, attribute(unix.FRA_SRC, [16]byte{0x80})),
		n.addRule(105, local),
	)
}

// addRule takes a header in the layout of a route's, with the action as its Type.
func (n netlink) addRule(priority uint32, header unix.RtMsg, matches ...[]byte) error {
	return n.request(unix.RTM_NEWRULE, unix.NLM_F_CREATE, header,
		attribute(unix.FRA_PRIORITY, priority), slices.Concat(matches...))
}

// request sends one message, and waits for the kernel's answer.
func (n netlink) request(kind, flags uint16, header any, attributes ...[]byte) error {
	body := slices.Concat(encode(header), slices.Concat(attributes...))
	envelope := unix.NlMsghdr{
		Len:   uint32(unix.SizeofNlMsghdr + len(body)),
		Type:  kind,
		Flags: flags | unix.NLM_F_REQUEST | unix.NLM_F_ACK,
	}
	if _, err := unix.Write(int(n), append(encode(envelope), body...)); err != nil {
		return err
	}
	answer := make([]byte, 1024)
	if _, err := unix.Read(int(n), answer); err != nil {
		return err
	}
	if code := int32(binary.NativeEndian.Uint32(answer[unix.SizeofNlMsghdr:])); code != 0 {
		return unix.Errno(-code)
	}
	return nil
}

func attribute(kind uint16, value any) []byte {
	data := encode(value)
	header := encode(unix.RtAttr{Len: uint16(unix.SizeofRtAttr + len(data)), Type: kind})
	return slices.Concat(header, data, make([]byte, -len(data)&3))
}

func encode(value any) []byte {
	data, err := binary.Append(nil, binary.NativeEndian, value)
	if err != nil {
		panic(err) // Only a type of no fixed size fails.
	}
	return data
}
