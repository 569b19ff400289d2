package supervise

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The ends of a pipe.
const (
	readEnd = iota
	writeEnd
)

// maxPipeSize bounds what is read after the tree has ended, in case a process
// outside it keeps writing.
const maxPipeSize = 1 << 20

var (
	devNull = sync.OnceValues(func() (*os.File, error) { return os.Open(os.DevNull) })
	buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}
)

// streams are the pipes between this process and one command.
type streams struct {
	stdio [3]*os.File
	// others follow them to the supervisor.
	others []*os.File
	// ours and theirs are the ends of the pipes.
	ours, theirs []*os.File
	// copiers each serve one of ours, and close it.
	copiers []func()
	copying sync.WaitGroup
}

func openStreams(c Command) (*streams, error) {
	s := &streams{others: slices.DeleteFunc([]*os.File{c.Entry, c.Hold}, func(f *os.File) bool { return f == nil })}
	if err := s.open(c); err != nil {
		s.handedOver()
		s.finish()
		return nil, fmt.Errorf("open the command's streams: %w", err)
	}
	return s, nil
}

func (s *streams) open(c Command) (err error) {
	if c.Stdin == nil {
		s.stdio[0], err = devNull()
	} else {
		s.stdio[0], err = s.input(c.Stdin)
	}
	if err != nil {
		return err
	}
	if c.Stderr != nil {
		s.stdio[1], s.stdio[2], err = s.outputs(c.Stdout, c.Stderr)
		return err
	}
	s.stdio[1], err = s.output(c.Stdout)
	s.stdio[2] = s.stdio[1]
	return err
}

func (s *streams) input(data []byte) (*os.File, error) {
	w, r, err := s.pipe(writeEnd)
	if err != nil {
		return nil, err
	}
	s.copiers = append(s.copiers, func() {
		defer w.Close()
		_, _ = w.Write(data) // A command need not read its input.
	})
	return r, nil
}

func (s *streams) output(to io.Writer) (*os.File, error) {
	r, w, err := s.pipe(readEnd)
	if err != nil {
		return nil, err
	}
	s.copiers = append(s.copiers, func() {
		defer r.Close()
		drain(r, to)
	})
	return w, nil
}

// pipe has only our end polled. os.Pipe would prepare both for that, and the
// command's would have to be changed back.
func (s *streams) pipe(ourEnd int) (ours, theirs *os.File, err error) {
	fd, theirs, err := s.rawPipe(ourEnd)
	if err != nil {
		return nil, nil, err
	}
	ours = os.NewFile(uintptr(fd), "pipe")
	s.ours = append(s.ours, ours)
	return ours, theirs, nil
}

// rawPipe returns our end as a descriptor that does not block, and that the caller closes.
func (s *streams) rawPipe(ourEnd int) (ours int, theirs *os.File, err error) {
	var ends [2]int
	if err := openPipe(ends[:]); err != nil {
		return 0, nil, os.NewSyscallError("pipe", err)
	}
	if _, err := unix.FcntlInt(uintptr(ends[ourEnd]), unix.F_SETFL, unix.O_NONBLOCK); err != nil {
		closeAll(ends[:])
		return 0, nil, os.NewSyscallError("fcntl", err)
	}
	theirs = os.NewFile(uintptr(ends[1-ourEnd]), "pipe")
	s.theirs = append(s.theirs, theirs)
	return ends[ourEnd], theirs, nil
}

func (s *streams) childFiles() []*os.File { return append(s.stdio[:], s.others...) }

// handedOver starts the copying. It comes after the order to start, which so has
// less to wait for.
func (s *streams) handedOver() {
	for _, f := range s.theirs {
		f.Close()
	}
	for _, copier := range s.copiers {
		s.copying.Go(copier)
	}
}

// finish delivers what the pipes still hold. It does not wait for their end,
// because a process outside the tree may have been given one.
func (s *streams) finish() {
	for _, f := range s.ours {
		_ = f.SetDeadline(time.Unix(1, 0)) // Fails only if its copier is done.
	}
	s.copying.Wait()
}

// drain goes on reading when to fails, so that the command is not blocked.
func drain(pipe *os.File, to io.Writer) {
	buffer := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	for {
		n, err := pipe.Read(buffer[:])
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		if err != nil {
			return
		}
		_, _ = to.Write(buffer[:n])
	}
	raw, err := pipe.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		for left := maxPipeSize; left > 0; {
			n, _ := syscall.Read(int(fd), buffer[:]) // The pipe does not block.
			if n <= 0 {
				return
			}
			_, _ = to.Write(buffer[:n])
			left -= n
		}
	})
}
