package supervise

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"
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
	hold  *os.File
	// ours and theirs are the ends of the pipes.
	ours, theirs []*os.File
	copying      sync.WaitGroup
}

func openStreams(c Command) (*streams, error) {
	s := &streams{hold: c.Hold}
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
	if s.stdio[1], err = s.output(c.Stdout); err != nil {
		return err
	}
	s.stdio[2] = s.stdio[1]
	if c.Stderr != nil {
		s.stdio[2], err = s.output(c.Stderr)
	}
	return err
}

func (s *streams) input(data []byte) (*os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s.ours, s.theirs = append(s.ours, w), append(s.theirs, r)
	s.copying.Go(func() {
		_, _ = w.Write(data) // A command need not read its input.
		w.Close()
	})
	return r, nil
}

func (s *streams) output(to io.Writer) (*os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s.ours, s.theirs = append(s.ours, r), append(s.theirs, w)
	s.copying.Go(func() { drain(r, to) })
	return w, nil
}

func (s *streams) childFiles() []*os.File {
	if s.hold == nil {
		return s.stdio[:]
	}
	return append(s.stdio[:], s.hold)
}

func (s *streams) handedOver() {
	for _, f := range s.theirs {
		f.Close()
	}
}

// finish delivers what the pipes still hold. It does not wait for their end,
// because a process outside the tree may have been given one.
func (s *streams) finish() {
	for _, f := range s.ours {
		_ = f.SetDeadline(time.Unix(1, 0)) // Fails only for the input, once that is closed.
	}
	s.copying.Wait()
	for _, f := range s.ours {
		f.Close()
	}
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
