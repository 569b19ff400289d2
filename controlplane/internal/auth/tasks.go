package auth

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"

	"github.com/heddle-run/heddle/controlplane/internal/handover"
	"github.com/heddle-run/heddle/internal/base/taskmark"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/wire/link"
)

// refusalTime is how long a refused connection has to hear why.
const refusalTime = 5 * time.Second

// WithoutTasks returns a listener that accepts no process of a confined task. It comes before
// all else, since a node of a cluster passes the admin's connections on to the leader unread.
func WithoutTasks(socket *net.UnixListener) (net.Listener, error) {
	guard, err := taskmark.NewGuard()
	if err != nil {
		return nil, err
	}
	return &guardedListener{
		UnixListener: socket,
		guard:        guard,
		tasks: newRefuser(socket.Addr(), errcode.CallerIsTask.Wrap(
			errors.New("the controller refuses this call, because it comes from inside a task"))),
		unseen: newRefuser(socket.Addr(), errcode.CallerUnseen.Wrap(
			fmt.Errorf("the controller cannot tell that this call comes from no task: %w", taskmark.ErrUnseen))),
	}, nil
}

type guardedListener struct {
	*net.UnixListener
	guard         taskmark.Guard
	tasks, unseen *refuser
}

func (l *guardedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptUnix()
		if err != nil {
			return nil, err
		}
		switch err := l.guard.Check(conn); {
		case err == nil:
			return conn, nil
		case errors.Is(err, taskmark.ErrTask):
			l.tasks.take(conn)
		default:
			l.unseen.take(conn)
		}
	}
}

func (l *guardedListener) Close() error {
	l.tasks.stop()
	l.unseen.stop()
	return l.UnixListener.Close()
}

// refuser answers every call on its connections with one error.
type refuser struct {
	listener *handover.Listener
	server   *grpc.Server
	serving  sync.WaitGroup
}

func newRefuser(address net.Addr, why error) *refuser {
	r := &refuser{listener: handover.NewListener(address)}
	r.server = grpc.NewServer(
		grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error {
			return link.ToStatus(codes.PermissionDenied, why)
		}),
		grpc.ConnectionTimeout(time.Second),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: refusalTime, MaxConnectionAgeGrace: time.Second}),
	)
	r.serving.Go(func() { _ = r.server.Serve(r.listener) }) // It fails only once it is stopped.
	return r
}

func (r *refuser) take(conn net.Conn) {
	if !r.listener.Give(conn, nil) {
		conn.Close()
	}
}

func (r *refuser) stop() {
	r.server.Stop()
	r.serving.Wait()
}
