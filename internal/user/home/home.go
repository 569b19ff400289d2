// Package home owns the layout of HEDDLE_HOME, and the background processes
// that make a laptop a cluster of one: a controller that is started on demand,
// and a runner for each run.
package home

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/wire/link"
)

// maxSocketPath is the longest path that a Unix socket may have on every
// supported system.
const maxSocketPath = 103

// Dir is the absolute path of the folder with all of one installation's state.
type Dir string

// Find returns dir, or else the home that the environment names. It
// creates nothing.
func Find(dir string) (Dir, error) {
	dir = cmp.Or(dir, os.Getenv("HEDDLE_HOME"))
	if state := os.Getenv("XDG_STATE_HOME"); dir == "" && filepath.IsAbs(state) {
		dir = filepath.Join(state, "heddle")
	}
	if dir == "" {
		user, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("there is nowhere to keep Heddle's state (%w); set HEDDLE_HOME to a folder", err)
		}
		dir = filepath.Join(user, ".local", "state", "heddle")
	}
	dir, err := filepath.Abs(dir)
	return Dir(dir), err
}

func (d Dir) path(parts ...string) string {
	return filepath.Join(append([]string{string(d)}, parts...)...)
}

// Make creates a folder of the home, and the home itself, for their owner only.
func (d Dir) Make(dir string) error {
	_, missing := os.Stat(string(d))
	err := os.MkdirAll(dir, 0o700)
	// The home holds keys, and CI jobs often put it inside their repository. A
	// folder that was there before may hold files that git should see.
	if err == nil && missing != nil {
		err = os.WriteFile(d.path(".gitignore"), []byte("*\n"), 0o600)
	}
	if err != nil {
		return fmt.Errorf("cannot keep state in %s (%w); set HEDDLE_HOME to a folder that you can write", d, err)
	}
	return nil
}

// ControllerDir is the folder of the controller, deployed or started on demand.
func (d Dir) ControllerDir() string { return d.path("controller") }

// RunnerDir is the folder of the deployed runner.
func (d Dir) RunnerDir() string { return d.path("runner") }

// RunDir is the folder of the background runner of one run.
func (d Dir) RunDir(run string) string { return filepath.Join(d.runsDir(), run) }

func (d Dir) runsDir() string { return d.path("laptop", "runs") }

// PoolDir holds the warm checkouts that background runners share.
func (d Dir) PoolDir() string { return d.path("laptop", "pool") }

// RunnerIdentity is the file that joining gives `heddle runner`.
func (d Dir) RunnerIdentity() string { return link.RunnerIdentityFile(d.RunnerDir()) }

// HasRunner reports whether a runner has joined from this home.
func (d Dir) HasRunner() bool {
	_, err := os.Stat(d.RunnerIdentity())
	return err == nil
}

// LoginFile holds the identity that `heddle login` saved.
func (d Dir) LoginFile() string { return d.path("client", "login.json") }

// TokenFile holds the identity that a token from the environment gave.
func (d Dir) TokenFile(token string) string {
	return d.path("client", "token-"+shortDigest(token)+".json")
}

// KeyDir holds the model keys that were saved on this host.
func (d Dir) KeyDir() string { return d.path("keys") }

// StatCacheDir remembers the digests of workspace files.
func (d Dir) StatCacheDir() string { return d.path("client", "stat-cache") }

// Socket returns the path of the controller's admin socket. Where the home's
// path is too long for one, it lies in a private folder under /tmp.
func (d Dir) Socket() (string, error) {
	dir := d.ControllerDir()
	// Every route to one home must lead to one socket.
	if real, err := filepath.EvalSymlinks(dir); err == nil {
		dir = real
	}
	if socket := filepath.Join(dir, "admin.sock"); len(socket) <= maxSocketPath {
		return socket, nil
	}
	// Not TMPDIR, which may be long too, and may differ between two commands.
	standIn := fmt.Sprintf("/tmp/heddle-%d", os.Geteuid())
	if err := makePrivate(standIn); err != nil {
		return "", fmt.Errorf("the path %s is too long for a socket, and %w; choose a shorter HEDDLE_HOME", d, err)
	}
	return filepath.Join(standIn, shortDigest(dir)+".sock"), nil
}

// makePrivate refuses a folder that another user could have prepared.
func makePrivate(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if !info.IsDir() || info.Mode().Perm() != 0o700 || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return fmt.Errorf("%s is not a folder that only you can open", dir)
	}
	return nil
}

func shortDigest(text string) string { return digest.Of([]byte(text)).String()[:32] }
