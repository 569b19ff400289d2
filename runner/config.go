package runner

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/hashicorp/go-hclog"

	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/wire/laptop"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/pool"
	"github.com/heddle-run/heddle/runner/internal/sandbox/policy"
)

const (
	maxSlots      = 1024
	maxLabelValue = 256
)

const (
	// DefaultCacheSize is the default of [Config.CacheSize].
	DefaultCacheSize = 20 << 30
	// DefaultCacheAge is the default of [Config.CacheAge].
	DefaultCacheAge = 7 * 24 * time.Hour
)

// ErrConfig matches the errors that a different [Config] would mend. Their text
// names a setting by its flag in `heddle runner`.
var ErrConfig = errors.New("bad runner configuration")

// Config describes a runner. It needs Dir, and the first time JoinToken.
type Config struct {
	// Dir is its state folder, which it makes and locks. It holds the runner's
	// identity, so a copy of it is refused as a clone.
	Dir string
	// JoinToken is a token of the kind "runner", which also says where the controller
	// is. Passing the same one at every start does no harm.
	JoinToken string
	// Name is the name to join under. The default is the host's.
	Name string
	// Slots is how many attempts run at once. Zero chooses by CPUs and memory.
	Slots int
	// Labels are what a task's runs_on is matched with, beside os, arch and name.
	Labels map[string]string

	// Tools maps the names of agent tools to their programs, or to "" for a search
	// of PATH. The known tools on PATH are offered as well.
	Tools map[string]string
	// ACP maps the names of further tools to the commands that start them as agents of the
	// Agent Client Protocol, such as "gemini --acp".
	ACP map[string]string
	// ToolPath lists folders to search for tools ahead of PATH. Tasks get them on
	// their PATH too.
	ToolPath []string
	// FindTools adds the folders of npm and of version managers to ToolPath.
	FindTools bool

	// Env lists variables for tasks, as NAME=VALUE, or as NAME for this process's
	// value. Otherwise tasks get only HOME, PATH, and the locale, proxy, certificate
	// and XDG settings.
	Env []string
	// SecretEnv names variables of this process that tasks get, and whose values are
	// masked in all output. An attempt that writes one into its change or an artifact fails.
	SecretEnv []string
	// KeyDir, if set, holds the keys of producers that are not in this process's
	// environment, each in a file named as its variable.
	KeyDir string

	// Repos are the prefixes of the URLs that it fetches and pushes, with this process's git
	// credentials. Whole segments match.
	Repos []string
	// Forges name servers as KIND=URL, where KIND is github, gitlab or gitea. Their tokens are in
	// GITHUB_TOKEN, GITLAB_TOKEN and GITEA_TOKEN. github.com and gitlab.com need no entry.
	Forges []string

	// Sandbox says how tasks are confined. Zero is SANDBOX_MODE_ON.
	Sandbox heddlev1.SandboxMode
	// Hidden lists folders that no confined task may see, beside Dir and KeyDir.
	Hidden []string

	// CacheSize bounds the files, checkouts and mirrors that are kept between attempts, in
	// bytes. Zero is [DefaultCacheSize].
	CacheSize int64
	// CacheAge is how long they are kept unused. Zero is [DefaultCacheAge].
	CacheAge time.Duration

	// Drain, once it is closed, makes the runner take nothing new. [Run] then returns
	// nil when the controller has the results of all that it held. It may be nil.
	Drain <-chan struct{}
	// ExitWhenIdle, if set, is for a machine that is started on demand. The runner drains once it has had no
	// task for that long. However it ends, it then gives up its membership, so each start needs JoinToken.
	ExitWhenIdle time.Duration
	// Logger gets the runner's own log. Nil discards it.
	Logger hclog.Logger

	// Laptop is for the heddle command alone, and is no part of the API. Leave it nil.
	Laptop *laptop.Runner
}

type configError struct{ error }

func (configError) Is(target error) bool { return target == ErrConfig }

func configErrorf(format string, args ...any) error { return configError{fmt.Errorf(format, args...)} }

var (
	plainWord = lazy.Regexp(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)
	labelKey  = lazy.Regexp(`^[A-Za-z0-9][A-Za-z0-9._/-]{0,62}$`)
)

// complete checks c and fills in its defaults. It changes nothing on disk.
func (c *Config) complete() error {
	switch {
	case c.Dir == "":
		return configErrorf("a runner needs a state folder")
	case c.Slots < 0 || c.Slots > maxSlots:
		return configErrorf("--slots %d: a runner has from 1 to %d slots", c.Slots, maxSlots)
	case c.CacheSize < 0 || c.CacheAge < 0:
		return configErrorf("--cache-size and --cache-age must be above zero")
	case c.ExitWhenIdle < 0:
		return configErrorf("--exit-when-idle must be above zero")
	case c.Name != "" && !plainWord().MatchString(c.Name):
		return configErrorf(
			"--name %q: a name has at most 63 letters, digits, dots, _ and -, and starts with a letter or digit", c.Name)
	case heddlev1.SandboxMode_name[int32(c.Sandbox)] == "":
		return configErrorf("--sandbox %d: the mode is on, strict or off", c.Sandbox)
	case c.Laptop != nil && (c.Laptop.Socket == "" || c.Laptop.Run == ""):
		return configErrorf("a laptop runner needs a socket and a run")
	}
	for key, value := range c.Labels {
		switch {
		case key == "name":
			return configErrorf("--label name: that label is always the runner's name; use --name")
		case !labelKey().MatchString(key):
			return configErrorf(
				"--label %q: a key has at most 63 letters, digits, dots, /, _ and -, and starts with a letter or digit",
				key)
		case len(value) > maxLabelValue || !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl):
			return configErrorf("--label %s: a value is plain text of at most %d bytes", key, maxLabelValue)
		}
	}
	if c.Laptop == nil && c.JoinToken == "" {
		if _, err := link.Load(c.identityFile()); errors.Is(err, fs.ErrNotExist) {
			return configErrorf(
				"the runner in %s has not joined a controller; "+
					"pass --join with a token from `heddle token create --kind runner`",
				c.Dir)
		}
	}
	c.Slots = cmp.Or(c.Slots, host.DefaultSlots())
	c.Sandbox = cmp.Or(c.Sandbox, heddlev1.SandboxMode_SANDBOX_MODE_ON)
	c.CacheSize = cmp.Or(c.CacheSize, DefaultCacheSize)
	c.CacheAge = cmp.Or(c.CacheAge, DefaultCacheAge)
	if c.Logger == nil {
		c.Logger = hclog.NewNullLogger()
	}
	return nil
}

func (c *Config) identityFile() string { return link.RunnerIdentityFile(c.Dir) }

// poolDir has no symlink in it, since the sandbox follows none.
func (c *Config) poolDir() string {
	if c.Laptop == nil || c.Laptop.Pool == "" {
		return c.Dir
	}
	absolute, _ := filepath.Abs(c.Laptop.Pool)
	return policy.Resolve(absolute)
}

func (c *Config) buildCaches() pool.Caches {
	return pool.Caches{Dir: filepath.Join(c.poolDir(), "caches")}
}

func (c *Config) setups() pool.Caches {
	return pool.Caches{Dir: filepath.Join(c.poolDir(), "setups")}
}

func (c *Config) mirrors() pool.Caches {
	return pool.Caches{Dir: filepath.Join(c.poolDir(), "mirrors")}
}

// stateDirs are the folders that no task sees.
func (c *Config) stateDirs() (dirs []string) {
	given := append([]string{c.Dir, c.poolDir(), c.KeyDir}, c.Hidden...)
	if c.Laptop != nil {
		given = append(given, c.Laptop.Socket, c.Laptop.IdentityFile)
	}
	for _, dir := range given {
		if absolute, err := filepath.Abs(dir); dir != "" && err == nil {
			dirs = append(dirs, absolute)
		}
	}
	return dirs
}
