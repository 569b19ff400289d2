package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/sys/unix"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sitting is `heddle setup` on a terminal of its own.
type sitting struct {
	t        *testing.T
	cmd      *exec.Cmd
	keyboard *os.File

	mu     sync.Mutex
	screen []byte
	// read is how much of the screen's text has been answered.
	read int
}

// laptop returns a way to run heddle in a new home.
func laptop(t *testing.T) func(args ...string) *exec.Cmd {
	work := t.TempDir()
	c := &cluster{work: work}
	t.Cleanup(func() {
		if pid, found := c.laptopController(); found && syscall.Kill(pid, syscall.SIGKILL) == nil {
			eventually(func() bool { return !alive(pid) })
		}
	})
	return func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), "heddle", args...)
		cmd.Env = []string{"HOME=" + work, "HEDDLE_HOME=" + filepath.Join(work, "home", "heddle"), "PATH=" + filepath.Dir(cmd.Path), "GORACE=atexit_sleep_ms=0"}
		return cmd
	}
}

func sit(t *testing.T, cmd *exec.Cmd, env ...string) *sitting {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	must(t, err)
	fd := int(keyboard.Fd())
	must(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	must(t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 40, Col: 120}))
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	must(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	s := &sitting{t: t, cmd: cmd, keyboard: keyboard}
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(cmd.Env, env...), terminal, terminal, terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	must(t, cmd.Start())
	go func() {
		for buffer := make([]byte, 4096); ; {
			n, err := keyboard.Read(buffer)
			if err != nil {
				return
			}
			s.mu.Lock()
			s.screen = append(s.screen, buffer[:n]...)
			s.mu.Unlock()
			// Each question waits half a second for a terminal that does not say what it is.
			if strings.Contains(string(buffer[:n]), ansi.RequestPrimaryDeviceAttributes) {
				_, _ = keyboard.WriteString(ansi.PrimaryDeviceAttributes(62))
			}
		}
	}()
	t.Cleanup(func() {
		terminal.Close()
		keyboard.Close()
	})
	return s
}

func (s *sitting) text() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return ansi.Strip(string(s.screen))
}

// answer takes pairs: what to wait for, and what to type then.
func (s *sitting) answer(script ...string) {
	s.t.Helper()
	for i := 0; i < len(script); i += 2 {
		if !eventually(func() bool { return strings.Contains(s.text()[s.read:], script[i]) }) {
			s.t.Fatalf("%q never came:\n%s", script[i], s.text())
		}
		s.read += strings.Index(s.text()[s.read:], script[i]) + len(script[i])
		_, err := s.keyboard.WriteString(script[i+1])
		must(s.t, err)
	}
}

// ends checks the exit status, and that the terminal is as it was and has shown no key.
func (s *sitting) ends(status int) {
	s.t.Helper()
	_ = s.cmd.Wait()
	modes, err := unix.IoctlGetTermios(int(s.keyboard.Fd()), unix.TCGETS)
	must(s.t, err)
	if got := s.cmd.ProcessState.ExitCode(); got != status || modes.Lflag&unix.ECHO == 0 || strings.Contains(s.text(), "-key-") {
		s.t.Fatalf("status %d, want %d; modes %x:\n%s", got, status, modes.Lflag, s.text())
	}
}

func prints(t *testing.T, cmd *exec.Cmd, wants ...string) {
	t.Helper()
	out, err := cmd.CombinedOutput()
	for _, want := range wants {
		if err != nil || !strings.Contains(string(out), want) {
			t.Errorf("%v lacks %q: %v\n%s", cmd.Args, want, err, out)
		}
	}
}

func TestWizardMendsAnEndpointAndKeepsWhatWasConfirmed(t *testing.T) {
	t.Parallel()
	server, heddle := keyedEndpoint("right-key-123"), laptop(t)
	defer server.Close()
	const number, ctrlC, ctrlD = "Enter a number", "\x03", "\x04"

	s := sit(t, heddle("setup"), "TERM=dumb")
	s.answer("13. Another address", "", number, "13\n", "Its base URL", "nonsense\n", "must look like", server.URL+"/v1\n",
		"The key for", "wrong-key-456\r", "That failed", "", number, "2\n", "The key for", "right-key-123\r",
		"lists 3 models", "", number, "\n", "1. acme-broken", "", "2. acme-sonnet", "", number, "1\n",
		"takes no tools", "", "5. Leave it out", "", number, "5\n",
		"No producer works yet", "", "1. Add a producer", "", number, "1\n", "Which model", "", number, "2\n",
		"Are those right?", "n\n", number, "7\n", number, "0\n", "Added producer acme-sonnet", "", number, ctrlC)
	s.ends(130)
	prints(t, heddle("producer", "list"), "acme-sonnet", "code-production, fast\n")

	// The end of input, after an answer that was refused.
	s = sit(t, heddle("setup"), "TERM=xterm", "ACCESSIBLE=1")
	s.answer("These are kept", "", number, "99\n", "Invalid", ctrlD)
	s.ends(130)

	s = sit(t, heddle("setup"), "TERM=dumb")
	s.answer("It answers", "", number, "3\n", number, "2\n", "The key for OpenAI", ctrlC)
	s.ends(130)
}

func TestWizardOnAFullTerminal(t *testing.T) {
	t.Parallel()
	server, heddle := keyedEndpoint("right-key-123"), laptop(t)
	defer server.Close()
	s := sit(t, heddle("setup"), "TERM=xterm-256color")
	s.answer("Where are your models?", "G\r", "Its base URL", server.URL+"/v1\r", "The key for", "right-key-123\r",
		"Any other provider?", "\r", "Which model", "j\r", "Are those right?", "y", "What next?", "\r", "starter skills", "y", "heddle draft", "")
	s.ends(0)
	prints(t, heddle("producer", "list"), "acme-sonnet", "code-production*")
	prints(t, heddle("skill", "list", "--json"), `"description"`)

	s = sit(t, heddle("setup"), "TERM=xterm-256color")
	s.answer("What next?", "\x03", "What you confirmed is saved", "")
	s.ends(130)
}
