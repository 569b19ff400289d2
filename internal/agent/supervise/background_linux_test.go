package supervise

import (
	"bufio"
	"io"
	"os"
	"testing"
)

// inBackground starts a script whose first line of output is process ids.
func inBackground(t *testing.T, s *Supervisor, b *Background, text string) (pids []int, ended <-chan Result) {
	t.Helper()
	r, w := io.Pipe()
	results := make(chan Result, 1)
	c := script(text, w)
	c.Background = b
	c.Ended = func(result Result) { results <- result }
	if result, err := s.Run(t.Context(), c); err != nil || result.Ending != Started {
		t.Fatalf("got %+v, %v", result, err)
	}
	pids = readPids(t, bufio.NewReader(r))
	go func() { _, _ = io.Copy(io.Discard, r) }()
	return pids, results
}

func TestTheBackgroundOutlivesOtherCommandsAndTheirOrphansDoNot(t *testing.T) {
	t.Parallel()
	s := newSupervisor(t)
	var b Background
	daemon, ended := inBackground(t, s, &b, `"$SELF" setsid 'echo $$; exec sleep 600' &`)

	orphan, wait := launch(t.Context(), t, s, `sleep 600 & echo $!`)
	if result := wait(); !result.Confirmed || !result.LeftRunning || alive(orphan[0]) {
		t.Errorf("got %+v, and the orphan is %s", result, state(orphan[0]))
	}
	if !alive(daemon[0]) || len(ended) > 0 {
		t.Fatal("the daemon went with the other command")
	}

	if !b.Pause() || state(daemon[0]) != "T" {
		t.Errorf("paused, the daemon is %s", state(daemon[0]))
	}
	b.Resume()
	until(t, "the daemon sleeps again", func() bool { return state(daemon[0]) == "S" })

	b.Pause()
	if !b.End() || alive(daemon[0]) {
		t.Errorf("ended, the daemon is %s", state(daemon[0]))
	}
	if result, err := s.Run(t.Context(), script("true", io.Discard)); err != nil || !result.Confirmed || result.LeftRunning {
		t.Errorf("afterwards: %+v, %v", result, err)
	}
}

func TestABackgroundCommandSaysHowItEnded(t *testing.T) {
	t.Parallel()
	s := newSupervisor(t)
	var b Background
	defer b.End()
	for text, want := range map[string]int{"echo $$; sleep 600 & exit 3": 3, "echo $$": 0} {
		_, ended := inBackground(t, s, &b, text)
		if result := <-ended; result.Ending != Exited || result.Code != want {
			t.Errorf("%s: got %+v", text, result)
		}
	}
}

func TestTheBackgroundGoesWithItsSupervisor(t *testing.T) {
	t.Parallel()
	s := newSupervisor(t)
	var b Background
	server, _ := inBackground(t, s, &b, "echo $$; exec sleep 600")
	if err := s.process.cmd.Process.Signal(os.Kill); err != nil {
		t.Fatal(err)
	}
	if !b.End() || alive(server[0]) {
		t.Errorf("the server is %s", state(server[0]))
	}
}
