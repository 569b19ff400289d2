// Package fdconn carries messages and open files between two copies of this program.
// It uses gob because paths, arguments and variables need not be UTF-8.
package fdconn

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"net"
	"os"
	"runtime"
	"syscall"
	"time"
)

// MaxFiles is how many files one message may carry.
const MaxFiles = 32

// Conn is one end of a Unix socket. One goroutine may send while another receives.
type Conn struct {
	socket  *net.UnixConn
	encoder *gob.Encoder
	out     bytes.Buffer
	decoder *gob.Decoder
	in      reader
}

// Pair returns a connection, and the file of its other end. No child inherits either unasked.
func Pair() (ours *Conn, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	theirs = os.NewFile(uintptr(fds[1]), "socket")
	if ours, err = New(os.NewFile(uintptr(fds[0]), "socket")); err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return ours, theirs, nil
}

// New takes socket over.
func New(socket *os.File) (*Conn, error) {
	defer socket.Close()
	conn, err := net.FileConn(socket)
	if err != nil {
		return nil, err
	}
	unixConn, ok := conn.(*net.UnixConn)
	if !ok {
		conn.Close()
		return nil, fmt.Errorf("%s is not a Unix socket", socket.Name())
	}
	c := &Conn{socket: unixConn, in: reader{socket: unixConn, control: make([]byte, syscall.CmsgSpace(4*MaxFiles))}}
	c.encoder = gob.NewEncoder(&c.out)
	c.decoder = gob.NewDecoder(&c.in)
	return c, nil
}

// Send sends a message, and copies of files. After an error the connection is spoiled.
func (c *Conn) Send(message any, files ...*os.File) error {
	c.out.Reset()
	if err := c.encoder.Encode(message); err != nil {
		return err
	}
	var rights []byte
	if len(files) > 0 {
		fds := make([]int, len(files))
		for i, f := range files {
			fds[i] = int(f.Fd())
		}
		rights = syscall.UnixRights(fds...)
	}
	n, _, err := c.socket.WriteMsgUnix(c.out.Bytes(), rights, nil)
	runtime.KeepAlive(files)
	if err == nil && n < c.out.Len() {
		_, err = c.socket.Write(c.out.Bytes()[n:])
	}
	return err
}

// Receive fills in the next message.
func (c *Conn) Receive(message any) error { return c.decoder.Decode(message) }

// TakeFiles returns the descriptors that have arrived since it was last called. Call it
// after a message that carries files, and let no second one be under way by then.
func (c *Conn) TakeFiles() []int {
	fds := c.in.received
	c.in.received = nil
	return fds
}

// SetWriteDeadline bounds the wait for a peer that has stopped reading.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.socket.SetWriteDeadline(t) }

// Close ends a Receive that is waiting.
func (c *Conn) Close() error { return c.socket.Close() }

// reader feeds the decoder, and sets aside the files that come with the bytes.
type reader struct {
	socket   *net.UnixConn
	control  []byte
	received []int
}

func (r *reader) Read(p []byte) (int, error) {
	n, controlSize, _, _, err := r.socket.ReadMsgUnix(p, r.control)
	if err != nil {
		return 0, err
	}
	messages, err := syscall.ParseSocketControlMessage(r.control[:controlSize])
	for i := range messages {
		fds, _ := syscall.ParseUnixRights(&messages[i])
		r.received = append(r.received, fds...)
	}
	return n, err
}
