package inventory

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/internal/agent/supervise"
	"github.com/heddle-run/heddle/internal/base/disk"
)

const (
	// versionPatience allows for a tool that takes seconds on an idle machine.
	versionPatience  = time.Minute
	maxVersionOutput = 4 << 10
	maxVersion       = 100
)

// askVersion runs a tool as a task would, so that it fails for the same reasons.
func askVersion(ctx context.Context, program string, env environ.Environment) (string, error) {
	dir, remove, err := disk.TempDir()
	if err != nil {
		return "", err
	}
	defer remove()
	ctx, cancel := context.WithTimeoutCause(ctx, versionPatience, fmt.Errorf("no answer in %s", versionPatience))
	defer cancel()
	var supervisor supervise.Supervisor
	defer supervisor.Close()
	var stdout, stderr beginning
	result, err := supervisor.Run(ctx, supervise.Command{
		Path: program, Args: []string{program, "--version"}, Dir: dir,
		Env:    environ.Merge(env.Variables, []string{"PWD=" + dir, "TMPDIR=" + dir}),
		Stdout: &stdout, Stderr: &stderr,
	})
	text := func(output beginning) string { return strings.TrimSpace(ansi.Strip(env.Secrets.Hide(string(output)))) }
	switch {
	case err != nil:
		return "", err
	case result.Ending == supervise.Stopped:
		return "", context.Cause(ctx)
	case result.Ending != supervise.Exited:
		return "", fmt.Errorf("it was killed: %s", text(stderr))
	case result.Code != 0:
		return "", fmt.Errorf("exit status %d: %s", result.Code, cmp.Or(text(stderr), text(stdout)))
	}
	line, _, _ := strings.Cut(text(stdout), "\n")
	return strings.ToValidUTF8(strings.TrimSpace(line[:min(len(line), maxVersion)]), ""), nil
}

// beginning keeps the first maxVersionOutput bytes that are written to it.
type beginning []byte

func (b *beginning) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), maxVersionOutput-len(*b))]...)
	return len(p), nil
}
