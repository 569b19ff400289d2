package mirror

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/heddle-run/heddle/internal/files/tree"
)

const (
	worktreesDir = "worktrees"
	// unbornBranch is what HEAD names in a bare repository, and never exists.
	unbornBranch = "heddle-unborn"
)

// clone is one bare repository of a mirror: its own, a submodule's, or a draft.
type clone struct {
	*Mirror
	url, dir string
	// sha256 says that its objects are named by that hash.
	sha256 bool
	// login is chosen at the first contact.
	login Login
}

// openClone makes the repository if need be.
func (m *Mirror) openClone(url, dir string) (*clone, error) {
	config, _ := os.ReadFile(filepath.Join(dir, "config")) // A new one has none.
	c := &clone{Mirror: m, url: url, dir: dir, sha256: strings.HasPrefix(string(config), tree.SHA256Config)}
	if string(config) == c.config() {
		return c, nil
	}
	return c, errors.Join(
		os.MkdirAll(filepath.Join(dir, "objects", "info"), 0o700),
		os.MkdirAll(filepath.Join(dir, "refs"), 0o700),
		c.write("HEAD", "ref: "+branchPrefix+unbornBranch+"\n"),
		c.write("config", c.config()))
}

func (c *clone) config() string { return c.settings.config(c.url, c.dir, c.sha256, hasLFS()) }

func hasLFS() bool {
	_, err := exec.LookPath("git-lfs")
	return err == nil
}

func (c *clone) write(name, text string) error {
	path := filepath.Join(c.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o600)
}

// sealed returns a git that has none of the runner's credentials, and reaches no server.
func (m *Mirror) sealed(dir string) tree.Git {
	return tree.SealedGit(dir).InGroup(m.guard.group()).Setenv("GIT_ALLOW_PROTOCOL=none", "GIT_NO_REPLACE_OBJECTS=1")
}

func (c *clone) local() tree.Git { return c.sealed(c.dir) }

// commitOf returns the commit that a name stands for, or "".
func (c *clone) commitOf(ctx context.Context, name string) (string, error) {
	commit, _, err := c.local().Ask(ctx, "rev-parse", "-q", "--verify", name+"^{commit}")
	return commit, err
}

// entry is one line of a tree.
type entry struct{ mode, id, path string }

const (
	folderMode    = "040000"
	symlinkMode   = "120000"
	submoduleMode = "160000"
)

// list reads what ls-tree finds.
func (c *clone) list(ctx context.Context, args ...string) (entries []entry, _ error) {
	out, err := c.local().Setenv("GIT_LITERAL_PATHSPECS=1").Run(ctx, append([]string{"ls-tree", "-z"}, args...)...)
	for _, line := range tree.SplitNUL(out) {
		about, path, _ := strings.Cut(line, "\t") // MODE KIND OBJECT
		if fields := strings.Fields(about); len(fields) == 3 {
			entries = append(entries, entry{mode: fields[0], id: fields[2], path: path})
		}
	}
	return entries, err
}

// find returns the entry at a clean path of a commit, or the zero one.
func (c *clone) find(ctx context.Context, commit, path string) (entry, error) {
	entries, err := c.list(ctx, commit, "--", path)
	if len(entries) != 1 || entries[0].path != path {
		return entry{}, err
	}
	return entries[0], err
}

// settingsIn returns the settings of a file such as .gitmodules at the top of a commit, as data.
func (c *clone) settingsIn(ctx context.Context, commit, file string) (map[string]string, error) {
	found, err := c.find(ctx, commit, file)
	if err != nil || !strings.HasPrefix(found.mode, "100") {
		return nil, err
	}
	list, err := c.local().Run(ctx, "config", "--no-includes", "--blob", found.id, "--list", "-z")
	if _, broken := errors.AsType[*exec.ExitError](err); broken {
		return nil, refuse("git cannot read %s of commit %.12s; mend it in the repository", file, commit)
	}
	settings := map[string]string{}
	for _, line := range tree.SplitNUL(list) {
		key, value, _ := strings.Cut(line, "\n")
		settings[key] = value
	}
	return settings, err
}
