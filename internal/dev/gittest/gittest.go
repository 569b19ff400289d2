// Package gittest gives tests real repositories, on disk and behind git's own HTTP server.
package gittest

import (
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Remote is a bare repository, and the clone of a person who pushes to it.
type Remote struct {
	t          testing.TB
	URL        string
	Bare, Work string
}

// NewRemote returns one in dir, whose default branch trunk has a.txt and the given names and texts.
func NewRemote(t testing.TB, dir, name string, files ...string) *Remote {
	r := &Remote{t: t, Bare: filepath.Join(dir, name), Work: t.TempDir()}
	r.URL = r.Bare
	r.Git("init", "-q", "--bare", "-b", "trunk", r.Bare)
	r.Git("clone", "-q", r.Bare, ".")
	r.Git("symbolic-ref", "HEAD", "refs/heads/trunk")
	r.Push(append([]string{"a.txt", "one\n"}, files...)...)
	return r
}

// Git runs git in the clone, and returns its output.
func (r *Remote) Git(args ...string) string {
	r.t.Helper()
	settings := []string{"-c", "user.name=Ada", "-c", "user.email=ada@example.com", "-c", "protocol.file.allow=always"}
	cmd := exec.Command("git", append(settings, args...)...)
	cmd.Dir = r.Work
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + r.Work + "/.git", "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		r.t.Fatalf("git %q: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

// OnServer runs git in the bare repository.
func (r *Remote) OnServer(args ...string) string {
	r.t.Helper()
	return r.Git(append([]string{"--git-dir", r.Bare}, args...)...)
}

// Commit takes names and texts in turn. A text that starts with "-> " makes a symlink.
func (r *Remote) Commit(files ...string) string {
	r.t.Helper()
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(r.Work, files[i])
		must(r.t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(files[i+1], "-> "); isLink {
			must(r.t, os.Symlink(target, path))
		} else {
			must(r.t, os.WriteFile(path, []byte(files[i+1]), 0o644))
		}
	}
	r.Git("add", "-A")
	r.Git("commit", "-q", "--allow-empty", "-m", "By hand")
	return r.Git("rev-parse", "HEAD")
}

// Push is Commit, and then pushes the branch.
func (r *Remote) Push(files ...string) string {
	r.t.Helper()
	commit := r.Commit(files...)
	r.Git("push", "-q", "origin", "HEAD")
	return commit
}

// Server serves the repositories of a folder on loopback.
type Server struct {
	*httptest.Server
	Dir    string
	before atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
}

// NewServer returns one without repositories.
func NewServer(t testing.TB) *Server {
	s := &Server{Dir: t.TempDir()}
	git, err := exec.LookPath("git")
	must(t, err)
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Stderr: io.Discard, Env: []string{
		"GIT_PROJECT_ROOT=" + s.Dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=someone", "GIT_CONFIG_NOSYSTEM=1",
	}}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if before := s.before.Load(); before == nil || !(*before)(w, r) {
			backend.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

// Add is NewRemote on the server.
func (s *Server) Add(t testing.TB, name string, files ...string) *Remote {
	r := NewRemote(t, s.Dir, name, files...)
	r.URL = s.URL + "/" + name
	return r
}

// Intercept has before see each request first, and report whether it has answered it.
func (s *Server) Intercept(before func(http.ResponseWriter, *http.Request) bool) {
	s.before.Store(&before)
}

// Answer gives a status to each request whose URL holds part.
func (s *Server) Answer(part string, status int) {
	s.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		matches := strings.Contains(r.URL.String(), part)
		if matches {
			w.WriteHeader(status)
		}
		return matches
	})
}
