package network

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

const (
	// plainSize is the most that UDP carries to a resolver that does not say more (RFC 1035).
	plainSize = 512
	// largeSize is the most that UDP carries without being split on the way.
	largeSize = 1232
	// serverPatience lets a second server answer within the five seconds that a task's resolver waits.
	serverPatience = 2 * time.Second
	lastPatience   = 5 * time.Second
)

// query is what a task asks the name server.
type query struct {
	header   dnsmessage.Header
	question dnsmessage.Question
	// room is the size of the largest answer that it takes by UDP.
	room int
}

func parseQuery(data []byte) (query, bool) {
	var m dnsmessage.Message
	if m.Unpack(data) != nil || m.Response || m.OpCode != 0 || len(m.Questions) != 1 {
		return query{}, false
	}
	q := query{header: m.Header, question: m.Questions[0], room: plainSize}
	for _, extra := range m.Additionals {
		if extra.Header.Type == dnsmessage.TypeOPT {
			q.room = max(plainSize, int(extra.Header.Class))
		}
	}
	// Any byte may stand in a name, but the record is text for a terminal.
	odd := strings.ContainsFunc(q.question.Name.String(), func(r rune) bool { return r <= ' ' || r > '~' })
	return q, !odd
}

func (q query) name() string {
	return strings.ToLower(strings.TrimSuffix(q.question.Name.String(), "."))
}

// reply gives the answer to q that has the code and the records of m, in at most room bytes.
func (q query) reply(m dnsmessage.Message, room int) []byte {
	m.Header = dnsmessage.Header{
		ID:                 q.header.ID,
		Response:           true,
		RecursionDesired:   q.header.RecursionDesired,
		RecursionAvailable: true,
		RCode:              m.RCode,
	}
	m.Questions = []dnsmessage.Question{q.question}
	m.Additionals = nil
	data, err := m.Pack()
	if err != nil || len(data) > room {
		m.Truncated = true
		m.Answers = nil
		m.Authorities = nil
		data, _ = m.Pack() // The question was unpacked, so it packs.
	}
	return data
}

func failure(code dnsmessage.RCode) dnsmessage.Message {
	return dnsmessage.Message{Header: dnsmessage.Header{RCode: code}}
}

// ask puts q to the host's name servers, in turn.
func (q query) ask(ctx context.Context, r resolver) dnsmessage.Message {
	for i, server := range r.servers {
		patience := serverPatience
		if i == len(r.servers)-1 {
			patience = lastPatience
		}
		ctx, cancel := context.WithTimeout(ctx, patience)
		answer, err := q.askServer(ctx, server, r.onlyTCP)
		cancel()
		if err == nil && (answer.RCode == dnsmessage.RCodeSuccess || answer.RCode == dnsmessage.RCodeNameError) {
			return answer
		}
	}
	return failure(dnsmessage.RCodeServerFailure)
}

// askServer sends a message of its own, so that nothing of the task's goes out but the name and the type.
func (q query) askServer(ctx context.Context, server netip.AddrPort, onlyTCP bool) (dnsmessage.Message, error) {
	name, err := dnsmessage.NewName(q.name() + ".")
	if err != nil {
		return dnsmessage.Message{}, err
	}
	plain := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: uint16(rand.Uint32()), RecursionDesired: true},
		Questions: []dnsmessage.Question{{Name: name, Type: q.question.Type, Class: dnsmessage.ClassINET}},
	}
	if onlyTCP {
		return exchange(ctx, "tcp", server, plain)
	}
	large := plain
	large.Additionals = []dnsmessage.Resource{{Body: &dnsmessage.OPTResource{}}}
	_ = large.Additionals[0].Header.SetEDNS0(largeSize, dnsmessage.RCodeSuccess, false) // It never fails.
	answer, err := exchange(ctx, "udp", server, large)
	if err == nil && answer.RCode == dnsmessage.RCodeFormatError {
		answer, err = exchange(ctx, "udp", server, plain) // Some home routers do not know EDNS.
	}
	if err == nil && answer.Truncated {
		return exchange(ctx, "tcp", server, plain)
	}
	return answer, err
}

func exchange(ctx context.Context, transport string, server netip.AddrPort, m dnsmessage.Message) (
	answer dnsmessage.Message, err error,
) {
	data, err := m.Pack()
	if err != nil {
		return answer, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, transport, server.String())
	if err != nil {
		return answer, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if transport == "tcp" {
		data = framed(data)
	}
	if _, err := conn.Write(data); err != nil {
		return answer, err
	}
	if transport == "tcp" {
		data, err = readFramed(conn)
	} else {
		data = make([]byte, 4096)
		var n int
		n, err = conn.Read(data)
		data = data[:n]
	}
	if err != nil {
		return answer, err
	}
	// A truncated answer may end in the middle of a record.
	header, err := new(dnsmessage.Parser).Start(data)
	if err != nil || !header.Response || header.ID != m.ID {
		return answer, errors.New("the name server answered something else")
	}
	if header.Truncated {
		return dnsmessage.Message{Header: header}, nil
	}
	err = answer.Unpack(data)
	return answer, err
}

// framed gives a message as TCP carries it.
func framed(data []byte) []byte {
	return append(binary.BigEndian.AppendUint16(nil, uint16(len(data))), data...)
}

func readFramed(r io.Reader) ([]byte, error) {
	var size uint16
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	data := make([]byte, size)
	_, err := io.ReadFull(r, data)
	return data, err
}

func addressesIn(m dnsmessage.Message) []netip.Addr {
	var addrs []netip.Addr
	for _, answer := range m.Answers {
		switch body := answer.Body.(type) {
		case *dnsmessage.AResource:
			addrs = append(addrs, netip.AddrFrom4(body.A))
		case *dnsmessage.AAAAResource:
			addrs = append(addrs, netip.AddrFrom16(body.AAAA).Unmap())
		}
	}
	return addrs
}
