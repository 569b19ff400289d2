package link

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
)

// byProxy ends an address that is dialled through HTTPS_PROXY.
const byProxy = " by proxy"

// addressBook is the order in which a connection tries a controller's addresses.
// Any node of a cluster will do, but not one that has just failed us.
type addressBook struct {
	list *manual.Resolver

	mu        sync.Mutex
	addresses []string
	// proxyFault is why the proxy last failed, or nil.
	proxyFault error
	// publishing keeps the resolver's updates in order, without holding up a dial.
	publishing sync.Mutex
}

// dialTLS connects to the first of addresses that answers.
func dialTLS(addresses []string, config *tls.Config) (*grpc.ClientConn, *addressBook, error) {
	book := &addressBook{list: manual.NewBuilderWithScheme("heddle"), addresses: slices.Clone(addresses)}
	book.publish()
	conn, err := grpc.NewClient("heddle:///controller", dialOptions(
		grpc.WithResolvers(book.list), grpc.WithContextDialer(book.dial),
		grpc.WithTransportCredentials(credentials.NewTLS(config)),
	)...)
	return conn, book, err
}

func (b *addressBook) publish() {
	b.publishing.Lock()
	defer b.publishing.Unlock()
	var state resolver.State
	b.mu.Lock()
	for _, address := range b.addresses {
		// A host's proxy may be there for its models and packages alone, so the direct way is tried too.
		if proxyFor(address) != nil {
			state.Addresses = append(state.Addresses, resolver.Address{Addr: address + byProxy})
		}
		state.Addresses = append(state.Addresses, resolver.Address{Addr: address})
	}
	b.mu.Unlock()
	b.list.UpdateState(state)
}

func (b *addressBook) replace(addresses []string) {
	b.mu.Lock()
	b.addresses = slices.Clone(addresses)
	b.mu.Unlock()
	b.publish()
}

func (b *addressBook) dial(ctx context.Context, address string) (conn net.Conn, err error) {
	address, proxied := strings.CutSuffix(address, byProxy)
	if proxy := proxyFor(address); proxied && proxy != nil {
		if conn, err = tunnel(ctx, proxy, address); err != nil {
			err = fmt.Errorf("through the proxy %s: %w", proxy.Host, err)
		}
		b.mu.Lock()
		b.proxyFault = err
		b.mu.Unlock()
	} else if conn, err = new(net.Dialer).DialContext(ctx, "tcp", address); err != nil {
		err = b.withProxyFault(err)
	}
	if err != nil {
		return nil, err
	}
	return &watched{Conn: conn, ended: sync.OnceFunc(func() { go b.demote(address) })}, nil
}

// withProxyFault makes one error of both ways, since gRPC reports only one.
func (b *addressBook) withProxyFault(err error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.proxyFault == nil {
		return err
	}
	return fmt.Errorf("%w; directly: %w", b.proxyFault, err)
}

// demote moves an address to the end. gRPC would otherwise go back to a node
// that is up but cut off from the others, however often that hangs up.
func (b *addressBook) demote(address string) {
	b.mu.Lock()
	i := slices.Index(b.addresses, address)
	moves := i >= 0 && i < len(b.addresses)-1
	if moves {
		b.addresses = append(slices.Delete(b.addresses, i, i+1), address)
	}
	b.mu.Unlock()
	if moves {
		b.publish()
	}
}

type watched struct {
	net.Conn
	ended func()
}

func (w *watched) Close() error {
	w.ended()
	return w.Conn.Close()
}
