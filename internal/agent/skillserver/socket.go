package skillserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/heddle-run/heddle/internal/base/version"
)

const (
	// Name is what tools call the server.
	Name       = "heddle_skills"
	socketName = "skills.sock"
	// maxSocketPath is the longest path of a Unix socket on every supported system.
	maxSocketPath = 103
)

// Server serves one shelf on a Unix socket: newline-delimited JSON, with an MCP
// session for each connection.
type Server struct {
	listener net.Listener
	// standIn is the socket's folder, if it needed one of its own.
	standIn string
	stop    context.CancelFunc
	serving sync.WaitGroup
}

// Listen starts a server. Its socket is in dir, which must be private, unless
// that path is too long.
func Listen(ctx context.Context, dir string, shelf *Shelf) (s *Server, err error) {
	s = &Server{}
	if len(filepath.Join(dir, socketName)) > maxSocketPath {
		// Not TMPDIR, which may be long too.
		s.standIn, err = os.MkdirTemp("/tmp", "heddle-skills-")
		if err != nil {
			return nil, fmt.Errorf("the path %s is too long for a socket, and %w", dir, err)
		}
		dir = s.standIn
	}
	s.listener, err = new(net.ListenConfig).Listen(ctx, "unix", filepath.Join(dir, socketName))
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(s.standIn))
	}
	ctx, s.stop = context.WithCancel(ctx)
	s.serving.Go(func() { s.accept(ctx, shelf) })
	return s, nil
}

// Socket returns the socket's path.
func (s *Server) Socket() string { return s.listener.Addr().String() }

// Close ends every session, and waits for the calls under way.
func (s *Server) Close() error {
	s.stop()
	err := s.listener.Close()
	s.serving.Wait()
	return errors.Join(err, os.RemoveAll(s.standIn))
}

func (s *Server) accept(ctx context.Context, shelf *Shelf) {
	for {
		conn, err := s.listener.Accept()
		if err != nil {
			_ = s.listener.Close() // So that a tool is refused, and does not wait.
			return
		}
		s.serving.Go(func() { serve(ctx, conn, shelf) })
	}
}

func serve(ctx context.Context, conn net.Conn, shelf *Shelf) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	server := mcp.NewServer(&mcp.Implementation{Name: Name, Version: version.String()}, nil)
	AddTools(server, shelf)
	// However a session ends, that is its client's business.
	_ = server.Run(ctx, &mcp.IOTransport{Reader: conn, Writer: conn})
}
