package cluster

import (
	"net"

	"github.com/heddle-run/heddle/controlplane/internal/handover"
)

// handoverSet is the two listeners of one server.
type handoverSet map[purpose]*handover.Listener

func newHandoverSet(address net.Addr) handoverSet {
	return handoverSet{forMember: handover.NewListener(address), forAdmin: handover.NewListener(address)}
}

func (h handoverSet) listeners() Listeners {
	return Listeners{Network: h[forMember], Admin: h[forAdmin]}
}

func (h handoverSet) close() {
	for _, l := range h {
		l.Close()
	}
}
