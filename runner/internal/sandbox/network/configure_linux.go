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

// loopbackIndex is the same in every namespace.
const loopbackIndex = 1

// Configure sets up the caller's network namespace, which must be new, for a Gateway.
func Configure() error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return fmt.Errorf("open a netlink socket, which needs the address family AF_NETLINK: %w", err)
	}
	defer unix.Close(fd)
	routes := netlink(fd)
	up := unix.IfInfomsg{Index: loopbackIndex, Flags: unix.IFF_UP, Change: unix.IFF_UP}
	if err := routes.request(unix.RTM_NEWLINK, 0, up); err != nil {
		return fmt.Errorf("bring up the sandbox's loopback: %w", err)
	}
	if err := routes.addAddress(own4); err != nil {
		return fmt.Errorf("give the sandbox an address: %w", err)
	}
	if err := routes.catchAll(own4); err != nil {
		return fmt.Errorf("route the sandbox's IPv4, which needs Linux 4.17 and CONFIG_IP_MULTIPLE_TABLES: %w", err)
	}
	// A kernel without IPv6 takes no such address, and then the host reaches none either.
	if routes.addAddress(own6) == nil {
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

func (n netlink) addAddress(addr netip.Addr) error {
	header := unix.IfAddrmsg{
		Family:    uint8(familyOf(addr)),
		Prefixlen: uint8(addr.BitLen()),
		Flags:     unix.IFA_F_NODAD,
		Index:     loopbackIndex,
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
	// Programs learn their own address by connecting a UDP socket to one of these ports, and send nothing.
	for _, port := range []uint16{1, 80} {
		ports := attribute(unix.FRA_DPORT_RANGE, [2]uint16{port, port})
		if err := n.addRule(200, lookUp(family, unix.RT_TABLE_MAIN), udp, ports); err != nil {
			return err
		}
	}
	if err := n.addRule(201, unix.RtMsg{Family: family, Type: unix.FR_ACT_UNREACHABLE}, udp); err != nil {
		return err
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
	local := lookUp(unix.AF_INET6, unix.RT_TABLE_LOCAL)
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

// lookUp gives the header of a rule that consults a table. It has the layout of a route's, with the action as Type.
func lookUp(family, table uint8) unix.RtMsg {
	return unix.RtMsg{Family: family, Table: table, Type: unix.FR_ACT_TO_TBL}
}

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
