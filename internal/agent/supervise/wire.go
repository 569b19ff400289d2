package supervise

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

// maxFiles is the three standard streams and Command.Hold.
const maxFiles = 4

// request goes to a supervisor. One that arrives after its command has ended is
// ignored.
type request struct {
	Start *startOrder
	Stop  bool
	// Deadline, unless zero, is the time that the command has left.
	Deadline time.Duration
}

// startOrder travels with the command's files.
type startOrder struct {
	Path, Dir string
	Args, Env []string
	Grace     time.Duration
}

// reply answers each startOrder once.
type reply struct {
	Result Result
	// Errno is why the command could not be started.
	Errno syscall.Errno
	// Leaving says that the supervisor takes no further command.
	Leaving bool
}

// wire carries messages and open files over a Unix socket. It uses gob because
// arguments and variables need not be UTF-8. One goroutine may send while
// another receives.
type wire struct {
	conn    *net.UnixConn
	encoder *gob.Encoder
	out     bytes.Buffer
	decoder *gob.Decoder
	control []byte
	// received are the files that have arrived and not been taken.
	received []int
}

// newWire takes socket over.
func newWire(socket *os.File) (*wire, error) {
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
	w := &wire{conn: unixConn, control: make([]byte, syscall.CmsgSpace(4*maxFiles))}
	w.encoder = gob.NewEncoder(&w.out)
	w.decoder = gob.NewDecoder(w)
	return w, nil
}

func send[M request | reply](w *wire, message M, files ...*os.File) error {
	w.out.Reset()
	if err := w.encoder.Encode(message); err != nil {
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
	n, _, err := w.conn.WriteMsgUnix(w.out.Bytes(), rights, nil)
	runtime.KeepAlive(files)
	if err == nil && n < w.out.Len() {
		_, err = w.conn.Write(w.out.Bytes()[n:])
	}
	return err
}

// Read feeds the decoder, and sets aside the files that come with the bytes.
func (w *wire) Read(p []byte) (int, error) {
	n, controlSize, _, _, err := w.conn.ReadMsgUnix(p, w.control)
	if err != nil {
		return 0, err
	}
	messages, err := syscall.ParseSocketControlMessage(w.control[:controlSize])
	for i := range messages {
		fds, _ := syscall.ParseUnixRights(&messages[i])
		w.received = append(w.received, fds...)
	}
	return n, err
}

// socketPair returns two connected sockets that no other child inherits.
func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "supervisor"), os.NewFile(uintptr(fds[1]), "runner"), nil
}
