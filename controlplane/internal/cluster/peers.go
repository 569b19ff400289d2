package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/heddle-run/heddle/controlplane/internal/handover"
	"github.com/heddle-run/heddle/internal/wire/pki"
)

// Peer is a node as the others know it.
type Peer struct {
	Name string `json:"name"`
	// Addresses all lead to its one port.
	Addresses []string `json:"addresses"`
}

// address has the name too, so that whoever dials knows whose certificate to expect.
func (p Peer) address() raft.ServerAddress {
	return raft.ServerAddress(p.Name + "/" + strings.Join(p.Addresses, ","))
}

func peerAt(address raft.ServerAddress) Peer {
	name, addresses, _ := strings.Cut(string(address), "/")
	return Peer{name, strings.Split(addresses, ",")}
}

// purpose is the first byte of a connection from a peer, and mutual TLS follows.
// A member starts with its own handshake, whose first byte is none of these.
type purpose byte

const (
	// forMember carries a member's own TLS, end to end, and forAdmin a call on the Unix socket.
	forMember purpose = 'M'
	forAdmin  purpose = 'A'
	forRaft   purpose = 'R'
	forStatus purpose = 'S'
)

// peerNetwork is raft's StreamLayer.
type peerNetwork struct {
	*handover.Listener
	tls *tls.Config
}

type raftAddr raft.ServerAddress

func (raftAddr) Network() string  { return "tcp" }
func (a raftAddr) String() string { return string(a) }

func newPeerNetwork(authority *pki.Authority, self Peer) (*peerNetwork, error) {
	config, err := authority.PeerTLS(self.Name)
	return &peerNetwork{handover.NewListener(raftAddr(self.address())), config}, err
}

// Dial implements raft.StreamLayer.
func (p *peerNetwork) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	// An address that drops packets must not hold up the next heartbeat for long.
	ctx, cancel := context.WithTimeout(context.Background(), min(timeout, 3*silence))
	defer cancel()
	return p.dial(ctx, peerAt(address), forRaft)
}

// dial tries all of a peer's addresses at once, and keeps the first to answer as that peer.
func (p *peerNetwork) dial(ctx context.Context, peer Peer, why purpose) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	connected := make(chan net.Conn)
	failed := make(chan error, len(peer.Addresses))
	for _, address := range peer.Addresses {
		go func() {
			conn, err := p.dialAddress(ctx, peer.Name, address, why)
			if err != nil {
				failed <- err
				return
			}
			select {
			case connected <- conn:
			case <-ctx.Done():
				conn.Close()
				failed <- ctx.Err()
			}
		}()
	}
	var errs []error
	for range peer.Addresses {
		select {
		case conn := <-connected:
			return conn, nil
		case err := <-failed:
			errs = append(errs, err)
		}
	}
	return nil, errors.Join(errs...)
}

func (p *peerNetwork) dialAddress(ctx context.Context, name, address string, why purpose) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	if _, err = conn.Write([]byte{byte(why)}); err == nil {
		secured := tls.Client(conn, p.tls)
		if err = secured.HandshakeContext(ctx); err == nil {
			if answered := secured.ConnectionState().PeerCertificates[0].Subject.CommonName; answered != name {
				err = fmt.Errorf("%s is node %s, and not %s", address, answered, name)
			}
		}
		conn = secured
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}
