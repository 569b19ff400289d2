package launch

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/heddle-run/heddle/internal/core/shell"
	"github.com/heddle-run/heddle/internal/files/tree"
)

const (
	defaultShell = "/bin/sh"
	// finder runs an interpreter that a #! line gives by its bare name.
	finder = "/usr/bin/env"
	// maxArgumentScript stays below the kernel's 128 KiB for one argument.
	maxArgumentScript = 100 << 10
)

// Script returns the command that runs one of a plan's scripts.
func (l *Launcher) Script(paths Paths, script shell.Script) (Command, error) {
	name := filepath.Join(l.ScriptDir, rand.Text()[:12])
	program, err := shell.Prepare(script, name+".progress")
	if err != nil {
		return Command{}, fmt.Errorf("the script %w", err)
	}
	inFile := program.NeedsFile || len(program.Text) > maxArgumentScript
	if program.UsesProgress {
		paths.Progress = name + ".progress"
	}
	c := Command{Paths: paths, explain: func() string { return program.Explain(readProgress(paths.Progress)) }}
	c.Paths.Program, c.Args = interpreter(program.Interpreter)
	if !inFile {
		// With this $0, `cd "$(dirname "$0")"` stays in the workspace.
		c.Args = append(c.Args, "-c", "--", program.Text, "sh")
		return c, nil
	}
	c.Paths.Script = name
	c.Args = append(c.Args, c.Paths.Script)
	return c, os.WriteFile(c.Paths.Script, []byte(program.Text), 0o600)
}

// removeFiles removes those that Script has made.
func (c Command) removeFiles() {
	for _, file := range []string{c.Paths.Script, c.Paths.Progress} {
		if file != "" {
			_ = os.Remove(file) // What stays goes with the attempt.
		}
	}
}

func interpreter(words []string) (program string, args []string) {
	switch {
	case len(words) == 0:
		return defaultShell, []string{"sh"}
	case !strings.Contains(words[0], "/"):
		return finder, append([]string{"env"}, words...)
	}
	return words[0], words
}

// readProgress returns "" if there is nothing to read, whatever the script has put there.
func readProgress(path string) string {
	file, err := tree.OpenContent(path, tree.Regular)
	if err != nil {
		return ""
	}
	defer file.Close()
	noted, _ := io.ReadAll(io.LimitReader(file, 32))
	return string(noted)
}
