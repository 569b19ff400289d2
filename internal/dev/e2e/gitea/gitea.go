// Package gitea owns a real Gitea for tests, on loopback, and plays the people who use it.
// It calls nothing but itself. `make install-gitea` installs the program.
package gitea

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/port"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

const (
	// Root is the site's administrator.
	Root         = "root"
	startTimeout = 90 * time.Second
)

const settings = `RUN_USER = %[1]s
RUN_MODE = prod
WORK_PATH = %[2]s
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %[3]d
ROOT_URL = http://127.0.0.1:%[3]d/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[repository]
DEFAULT_BRANCH = main
[oauth2]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[migrations]
ALLOWED_DOMAINS = none.invalid
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
`

// Server is a running Gitea. Parallel tests may share one, each with its own repositories.
type Server struct {
	// URL has no slash at its end.
	URL string

	t        testing.TB
	dir      string
	password string
	process  *exec.Cmd
	ended    chan struct{}

	mu     sync.Mutex
	tokens map[string]string
}

// Program finds one that `make install-gitea` installs, or else looks on PATH.
func Program(t testing.TB, name string) string {
	t.Helper()
	cache := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(os.Getenv("HOME"), ".cache"))
	if installed := filepath.Join(cache, "heddle", "gitea", "bin", name); rig.Exists(installed) {
		return installed
	}
	found, err := exec.LookPath(name)
	if err != nil {
		t.Fatalf("these tests need %s; run `make install-gitea`: %v", name, err)
	}
	return found
}

// Start returns once the API answers. The Server ends with the test.
func Start(t testing.TB) *Server {
	t.Helper()
	me, err := user.Current()
	rig.Check(t, err)
	// Gitea writes this path into its hooks, and a test's own folder can have any name.
	dir, err := os.MkdirTemp("", "gitea")
	rig.Check(t, err)
	number := port.Reserve()
	s := &Server{
		URL: fmt.Sprintf("http://127.0.0.1:%d", number),
		t:   t, dir: dir, password: rand.Text(), tokens: map[string]string{},
	}
	t.Cleanup(func() {
		s.Kill()
		os.RemoveAll(dir)
	})
	rig.WriteFile(t, filepath.Join(dir, "app.ini"), fmt.Sprintf(settings, me.Username, dir, number))
	s.Restart()
	create := s.command("admin", "user", "create", "--admin", "--username", Root, "--password", s.password,
		"--email", "root@example.com", "--must-change-password=false")
	if out, err := create.CombinedOutput(); err != nil {
		t.Fatalf("gitea admin user create: %v\n%s", err, out)
	}
	s.tokens[Root] = s.NewToken(Root, "all")
	return s
}

func (s *Server) command(args ...string) *exec.Cmd {
	command := exec.Command(Program(s.t, "gitea"), append(args, "--config", filepath.Join(s.dir, "app.ini"))...)
	command.Dir = s.dir
	command.Env = []string{
		"HOME=" + s.dir, "TMPDIR=" + s.dir, "GITEA_WORK_DIR=" + s.dir,
		"PATH=" + filepath.Dir(rig.Program(s.t, "git")) + ":/usr/bin:/bin",
	}
	return command
}

// Restart follows a Kill, with the same data at the same address.
func (s *Server) Restart() {
	s.t.Helper()
	log, err := os.Create(filepath.Join(s.dir, "output"))
	rig.Check(s.t, err)
	defer log.Close()
	process, ended := s.command("web"), make(chan struct{})
	process.Stdout, process.Stderr = log, log
	rig.Check(s.t, process.Start())
	s.process, s.ended = process, ended
	go func() {
		_ = process.Wait()
		close(ended)
	}()
	for deadline := time.After(startTimeout); ; {
		if err = s.send("", "", "GET", "/version", nil, nil); err == nil {
			return
		}
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-ended:
		case <-deadline:
		}
		s.t.Fatalf("Gitea did not start: %v\n%s", err, rig.ReadFile(s.t, log.Name()))
	}
}

// Kill stops Gitea at once.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Process.Kill()
		<-s.ended
		s.process = nil
	}
}

// Flag is the value of a runner's --forge.
func (s *Server) Flag() string { return "gitea=" + s.URL }

// Token returns a user's token with every scope. The first call makes the user.
func (s *Server) Token(name string) string {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tokens[name] == "" {
		account := object{
			"username": name, "email": name + "@example.com", "password": s.password, "must_change_password": false,
		}
		rig.Check(s.t, s.send(Root, s.tokens[Root], "POST", "/admin/users", account, nil))
		s.tokens[name] = s.NewToken(name, "all")
	}
	return s.tokens[name]
}

// NewToken makes one more token for a user who exists, with scopes such as "write:issue".
func (s *Server) NewToken(name string, scopes ...string) string {
	s.t.Helper()
	var token struct{ SHA1 string }
	wanted := object{"name": rand.Text(), "scopes": scopes}
	rig.Check(s.t, s.send(name, s.password, "POST", "/users/"+name+"/tokens", wanted, &token))
	return token.SHA1
}

// Call makes any call of the API as a user. The path follows /api/v1. The answer is decoded
// from JSON, unless it is nil or a *string.
func (s *Server) Call(name, method, path string, body, answer any) error {
	return s.send(name, s.Token(name), method, path, body, answer)
}

type object = map[string]any

func (s *Server) send(name, secret, method, path string, body, answer any) error {
	var text []byte
	if body != nil {
		text, _ = json.Marshal(body)
	}
	request, err := http.NewRequest(method, s.URL+"/api/v1"+path, bytes.NewReader(text))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if name != "" {
		request.SetBasicAuth(name, secret)
	}
	response, err := (&http.Client{Timeout: startTimeout}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if text, err = io.ReadAll(response.Body); err != nil {
		return err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s as %s: %s: %s", method, path, name, response.Status, strings.TrimSpace(string(text)))
	}
	switch answer := answer.(type) {
	case nil:
		return nil
	case *string:
		*answer = string(text)
		return nil
	}
	return json.Unmarshal(text, answer)
}
