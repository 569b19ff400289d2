package supervise

import (
	"encoding/binary"
	"os"
	"sync"
	"syscall"
	"time"
)

// Background is the commands that go on while their supervisor runs others. Its zero value has none.
// All must have the same supervisor, and no method may be called while that is in Run.
type Background struct {
	supervisor *Supervisor
	process    *process
	streams    []*streams
	watching   sync.WaitGroup
}

// startBackground is Run for a command with a Background.
func (s *Supervisor) startBackground(c Command) (Result, error) {
	status, theirs, err := os.Pipe()
	if err != nil {
		return Result{}, err
	}
	defer theirs.Close()
	c.Hold = theirs
	streams, err := openStreams(c)
	if err != nil {
		status.Close()
		return Result{}, err
	}
	order := &startOrder{Path: c.Path, Args: c.Args, Env: c.Env, Dir: c.Dir, Threads: c.Threads, InBackground: true}
	err = s.start(request{Start: order}, streams.childFiles())
	streams.handedOver()
	answer := reply{Result: Result{Ending: Abandoned}}
	if err == nil {
		answer = s.await(answerPatience + killPatience)
	}
	if answer.Unstarted != nil {
		err = answer.Unstarted
	}
	if answer.Result.Ending != Started {
		status.Close()
		streams.finish()
		return answer.Result, err
	}
	b := c.Background
	b.supervisor = s
	b.process = s.process
	b.streams = append(b.streams, streams)
	b.watching.Go(func() {
		defer status.Close()
		c.Ended(readStatus(status))
	})
	return answer.Result, nil
}

// readStatus waits for what a keeper has to say.
func readStatus(pipe *os.File) Result {
	var status syscall.WaitStatus
	if binary.Read(pipe, binary.NativeEndian, &status) != nil {
		return Result{Ending: Abandoned}
	}
	return resultOf(status)
}

// await returns the answer to a request that needs no watching.
func (s *Supervisor) await(patience time.Duration) reply {
	process := s.process.cmd.Process
	impatience := time.AfterFunc(patience, func() { _ = process.Kill() })
	defer impatience.Stop()
	answer, alive := <-s.process.replies
	if !alive {
		return reply{Result: Result{Ending: Abandoned, Confirmed: s.retire()}}
	}
	if answer.Leaving {
		s.retire()
	}
	return answer
}

// tell reports whether the order took effect on every process.
func (b *Background) tell(order backgroundOrder) bool {
	if b.process == nil {
		return true
	}
	s := b.supervisor
	if s.process != b.process { // It has ended them all, and the Run that saw it go has said how well.
		return true
	}
	_ = s.process.cmd.Process.Signal(syscall.SIGCONT)
	_ = s.process.send(request{Background: order, Grace: s.grace()}) // A failure shows in the answer.
	return s.await(s.grace() + killPatience + answerPatience).Result.Confirmed
}

// IsRunning reports whether a command has been started since the last End.
func (b *Background) IsRunning() bool { return b.process != nil }

// Pause suspends the commands' processes, and reports whether all are.
func (b *Background) Pause() bool { return b.tell(pauseBackground) }

// Resume lets them go on.
func (b *Background) Resume() { b.tell(resumeBackground) }

// End returns once they are gone, and reports whether that is Confirmed. b then has none.
func (b *Background) End() bool {
	confirmed := b.tell(endBackground)
	for _, streams := range b.streams {
		streams.finish()
	}
	if confirmed {
		b.watching.Wait()
	}
	b.process = nil
	b.streams = nil
	return confirmed
}
