package tree

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/base/disk"
)

// Git is a way to run the git command.
type Git struct {
	Dir   string
	env   []string
	flags []string
	// apart puts git in a process group of its own, out of reach of Ctrl-C.
	apart bool
	// group, if set, is the process group that it joins instead.
	group int
	tee   io.Writer
}

// userSettings are the GIT_ variables that say who the user is, how git is
// installed and how a partial clone may fetch. The others, such as GIT_DIR
// inside a hook, would redirect git.
var userSettings = []string{
	"GIT_CONFIG_", "GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_LFS_", "GIT_EXEC_PATH=", "GIT_ATTR_NOSYSTEM=",
	"GIT_SSH", "GIT_SSL_", "GIT_ASKPASS=", "GIT_TERMINAL_PROMPT=", "GIT_NO_LAZY_FETCH=",
}

// UserGit runs git in dir with the user's own configuration.
func UserGit(dir string) Git {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "GIT_") &&
			!slices.ContainsFunc(userSettings, func(kept string) bool { return strings.HasPrefix(variable, kept) })
	})
	return Git{Dir: dir, env: env}.
		Setenv("GIT_OPTIONAL_LOCKS=0", "GIT_DISCOVERY_ACROSS_FILESYSTEM=1").
		Config("core.fsmonitor=false", "core.hooksPath="+os.DevNull)
}

// SealedGit runs git on a repository of Heddle's own, with no configuration
// from the user or the machine. Only its context stops it: the first Ctrl-C at a
// runner's terminal lets attempts finish, and this git never needs the terminal.
func SealedGit(gitDir string) Git {
	return Git{Dir: gitDir, apart: true, env: []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + os.DevNull, "LC_ALL=C",
		"GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_DIR=" + gitDir,
	}}.Config("core.protectNTFS=false")
}

// Setenv returns g with more variables, each as NAME=VALUE.
func (g Git) Setenv(variables ...string) Git {
	g.env = slices.Concat(g.env, variables)
	return g
}

// Config returns g with more settings, each as KEY=VALUE.
func (g Git) Config(settings ...string) Git {
	for _, setting := range settings {
		g.flags = slices.Concat(g.flags, []string{"-c", setting})
	}
	return g
}

// InWorkTree returns g with dir as its working tree.
func (g Git) InWorkTree(dir string) Git {
	g.Dir = dir
	return g.Setenv("GIT_WORK_TREE=" + dir)
}

// InGroup returns g as a member of a process group, so that it can be ended with all its helpers.
func (g Git) InGroup(id int) Git {
	g.apart = true
	g.group = id
	return g
}

// Tee returns g with a writer that gets its stderr too.
func (g Git) Tee(stderr io.Writer) Git {
	g.tee = stderr
	return g
}

// helperPatience bounds the wait for a helper that outlives git and holds its stderr, as a shared ssh connection does.
const helperPatience = 5 * time.Second

// Stream runs git. Its error holds what git wrote to stderr.
func (g Git) Stream(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	cmd := exec.CommandContext(ctx, "git", slices.Concat(g.flags, args)...)
	var stderr bytes.Buffer
	cmd.Dir = g.Dir
	cmd.Env = g.env
	cmd.Stdin = stdin
	cmd.Stdout = stdout
	cmd.Stderr = &stderr
	cmd.SysProcAttr = &unix.SysProcAttr{Setpgid: g.apart, Pgid: g.group}
	if g.tee != nil {
		cmd.Stderr = io.MultiWriter(&stderr, g.tee)
		cmd.WaitDelay = helperPatience
	}
	err := cmd.Run()
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return fmt.Errorf("snapshot workspaces need git; install it, or add it to PATH: %w", err)
	}
	return fmt.Errorf("git %s in %s: %w: %.2000s", args[0], g.Dir, diskCause(err, stderr.String()),
		Printable(strings.TrimSpace(stderr.String())))
}

// diskCause recovers a full disk from git's message, so that callers treat it
// like any other.
func diskCause(err error, message string) error {
	for _, errno := range []error{unix.ENOSPC, unix.EDQUOT} {
		if strings.Contains(strings.ToLower(message), errno.Error()) {
			return errno
		}
	}
	return err
}

// Feed gives git an input, and returns its whole output.
func (g Git) Feed(ctx context.Context, input string, args ...string) (string, error) {
	var out strings.Builder
	err := g.Stream(ctx, strings.NewReader(input), &out, args...)
	return out.String(), err
}

// Run returns git's output without its last newline.
func (g Git) Run(ctx context.Context, args ...string) (string, error) {
	var out strings.Builder
	err := g.Stream(ctx, nil, &out, args...)
	return strings.TrimSuffix(out.String(), "\n"), err
}

// Ask is run for commands that answer "no" with exit status 1.
func (g Git) Ask(ctx context.Context, args ...string) (out string, yes bool, err error) {
	out, err = g.Run(ctx, args...)
	if saidNo(err) {
		return out, false, nil
	}
	return out, err == nil, err
}

func saidNo(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.ExitCode() == 1
}

// Printable replaces what a terminal would act on, other than layout.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

const (
	MainBranch   = "refs/heads/main"
	OnMainBranch = "ref: " + MainBranch + "\n"
)

// TempGitDir makes an empty repository, which the caller removes. Unlike
// `git init`, it takes no process and no template.
func TempGitDir(sha256 bool) (dir string, remove func(), err error) {
	if dir, remove, err = disk.TempDir(); err != nil {
		return "", nil, err
	}
	err = errors.Join(os.Mkdir(dir+"/objects", 0o755), os.Mkdir(dir+"/refs", 0o755),
		os.WriteFile(dir+"/HEAD", []byte(OnMainBranch), 0o644))
	if err == nil && sha256 {
		err = os.WriteFile(dir+"/config", []byte(SHA256Config), 0o644)
	}
	if err != nil {
		remove()
		return "", nil, err
	}
	return dir, remove, nil
}
