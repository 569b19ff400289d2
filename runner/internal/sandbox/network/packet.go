package network

import (
	"encoding/binary"
	"net/netip"
	"slices"
)

// Parts of a TCP header (RFC 9293).
const (
	protocolTCP   = 6
	tcpHeaderSize = 20
	flagsOffset   = 13
	flagSYN       = 0x02
	flagRST       = 0x04
	flagACK       = 0x10
)

// flow is the two ends of a connection.
type flow struct {
	from, to netip.AddrPort
}

// segment is a TCP header, with its options and without data.
type segment struct {
	flow
	header []byte
}

func parseSegment(from, to netip.Addr, tcp []byte) (segment, bool) {
	if len(tcp) < tcpHeaderSize {
		return segment{}, false
	}
	size := int(tcp[12]>>4) * 4
	if size < tcpHeaderSize || size > len(tcp) {
		return segment{}, false
	}
	ends := flow{
		from: netip.AddrPortFrom(from, binary.BigEndian.Uint16(tcp)),
		to:   netip.AddrPortFrom(to, binary.BigEndian.Uint16(tcp[2:])),
	}
	return segment{ends, slices.Clone(tcp[:size])}, true
}

func (s segment) sequence() uint32 {
	return binary.BigEndian.Uint32(s.header[4:])
}

func (s segment) acknowledges() bool {
	return s.header[flagsOffset]&flagACK != 0
}

// reset gives the answer of a closed port to s.
func (s segment) reset() segment {
	header := make([]byte, tcpHeaderSize)
	binary.BigEndian.PutUint16(header, s.to.Port())
	binary.BigEndian.PutUint16(header[2:], s.from.Port())
	binary.BigEndian.PutUint32(header[8:], s.sequence()+1)
	header[12] = tcpHeaderSize / 4 << 4
	header[flagsOffset] = flagRST | flagACK
	return segment{flow{from: s.to, to: s.from}, header}
}

// packet gives s as an IP packet. The kernel fills in the length and the checksum of an IPv4 header.
func (s segment) packet() []byte {
	const hops = 64
	addrs := slices.Concat(s.from.Addr().AsSlice(), s.to.Addr().AsSlice())
	size := byte(len(s.header))
	tcp := slices.Clone(s.header)
	clear(tcp[16:18])
	binary.BigEndian.PutUint16(tcp[16:], checksum(slices.Concat(addrs, []byte{0, protocolTCP, 0, size}, tcp)))
	if s.to.Addr().Is4() {
		return slices.Concat([]byte{0x45, 0, 0, 0, 0, 0, 0, 0, hops, protocolTCP, 0, 0}, addrs, tcp)
	}
	return slices.Concat([]byte{0x60, 0, 0, 0, 0, size, protocolTCP, hops}, addrs, tcp)
}

// checksum is that of RFC 1071, for an even number of bytes.
func checksum(data []byte) uint16 {
	var sum uint32
	for word := range slices.Chunk(data, 2) {
		sum += uint32(binary.BigEndian.Uint16(word))
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	return ^uint16(sum)
}
