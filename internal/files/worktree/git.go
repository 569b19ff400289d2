package worktree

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
	"unicode"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/base/disk"
)

// git is a way to run the git command.
type git struct {
	dir   string
	env   []string
	flags []string
	// apart puts git in a process group of its own, out of reach of Ctrl-C.
	apart bool
}

// userSettings are the GIT_ variables that say who the user is, how git is
// installed and how a partial clone may fetch. The others, such as GIT_DIR
// inside a hook, would redirect git.
var userSettings = []string{
	"GIT_CONFIG_", "GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_LFS_", "GIT_EXEC_PATH=", "GIT_ATTR_NOSYSTEM=",
	"GIT_SSH", "GIT_SSL_", "GIT_ASKPASS=", "GIT_TERMINAL_PROMPT=", "GIT_NO_LAZY_FETCH=",
}

// userGit runs git in dir with the user's own configuration.
func userGit(dir string) git {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "GIT_") &&
			!slices.ContainsFunc(userSettings, func(kept string) bool { return strings.HasPrefix(variable, kept) })
	})
	return git{dir: dir, env: env}.
		setenv("GIT_OPTIONAL_LOCKS=0", "GIT_DISCOVERY_ACROSS_FILESYSTEM=1").
		config("core.fsmonitor=false", "core.hooksPath="+os.DevNull)
}

// sealedGit runs git on a repository of Heddle's own, with no configuration
// from the user or the machine. Only its context stops it: the first Ctrl-C at a
// runner's terminal lets attempts finish, and this git never needs the terminal.
func sealedGit(gitDir string) git {
	return git{dir: gitDir, apart: true, env: []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + os.DevNull, "LC_ALL=C",
		"GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_DIR=" + gitDir,
	}}.config("core.protectNTFS=false")
}

func (g git) setenv(variables ...string) git {
	g.env = slices.Concat(g.env, variables)
	return g
}

func (g git) config(settings ...string) git {
	for _, setting := range settings {
		g.flags = slices.Concat(g.flags, []string{"-c", setting})
	}
	return g
}

func (g git) inWorkTree(dir string) git {
	g.dir = dir
	return g.setenv("GIT_WORK_TREE=" + dir)
}

func (g git) stream(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	cmd := exec.CommandContext(ctx, "git", slices.Concat(g.flags, args)...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = g.dir, g.env, stdin, stdout, &stderr
	cmd.SysProcAttr = &unix.SysProcAttr{Setpgid: g.apart}
	err := cmd.Run()
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return fmt.Errorf("snapshot workspaces need git; install it, or add it to PATH: %w", err)
	}
	return fmt.Errorf("git %s in %s: %w: %.2000s", args[0], g.dir, diskCause(err, stderr.String()), printable(strings.TrimSpace(stderr.String())))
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

func (g git) feed(ctx context.Context, input string, args ...string) (string, error) {
	var out strings.Builder
	err := g.stream(ctx, strings.NewReader(input), &out, args...)
	return out.String(), err
}

// run returns git's output without its last newline.
func (g git) run(ctx context.Context, args ...string) (string, error) {
	var out strings.Builder
	err := g.stream(ctx, nil, &out, args...)
	return strings.TrimSuffix(out.String(), "\n"), err
}

// ask is run for commands that answer "no" with exit status 1.
func (g git) ask(ctx context.Context, args ...string) (out string, yes bool, err error) {
	out, err = g.run(ctx, args...)
	if saidNo(err) {
		return out, false, nil
	}
	return out, err == nil, err
}

func saidNo(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.ExitCode() == 1
}

// printable replaces what a terminal would act on, other than layout.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

func splitNUL(list string) []string {
	if list == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(list, "\x00"), "\x00")
}

func joinNUL(paths []string) string {
	if len(paths) == 0 {
		return ""
	}
	return strings.Join(paths, "\x00") + "\x00"
}

const (
	mainBranch   = "refs/heads/main"
	onMainBranch = "ref: " + mainBranch + "\n"
)

// tempGitDir makes an empty repository, which the caller removes. Unlike
// `git init`, it takes no process and no template.
func tempGitDir(sha256 bool) (dir string, remove func(), err error) {
	if dir, remove, err = disk.TempDir(); err != nil {
		return "", nil, err
	}
	err = errors.Join(os.Mkdir(dir+"/objects", 0o755), os.Mkdir(dir+"/refs", 0o755), os.WriteFile(dir+"/HEAD", []byte(onMainBranch), 0o644))
	if err == nil && sha256 {
		err = os.WriteFile(dir+"/config", []byte("[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = sha256\n"), 0o644)
	}
	if err != nil {
		remove()
		return "", nil, err
	}
	return dir, remove, nil
}
