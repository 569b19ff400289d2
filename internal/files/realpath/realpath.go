// Package realpath owns where an absolute scope entry leads on this machine.
package realpath

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/heddle-run/heddle/internal/core/scope"
)

// maxLinks is as many as Linux follows.
const maxLinks = 40

// Resolve follows ".." and symlinks in an entry as the kernel would, up to its
// first pattern. The path need not exist.
func Resolve(entry string) (string, error) {
	if !path.IsAbs(entry) {
		return "", fmt.Errorf("%q is not an absolute path", entry)
	}
	names, pattern := scope.PlainNames(entry)
	resolved, err := follow(names)
	if err != nil {
		return "", fmt.Errorf("resolve %q: %w", entry, err)
	}
	if !utf8.ValidString(resolved) {
		return "", fmt.Errorf("%q leads to %q, which is not UTF-8 and cannot be claimed", entry, resolved)
	}
	resolved = scope.Escape(resolved)
	if pattern == "" {
		return resolved, nil
	}
	return strings.TrimSuffix(resolved, "/") + "/" + pattern, nil
}

func follow(names []string) (string, error) {
	at, links := "/", 0
	for len(names) > 0 {
		next := path.Join(at, names[0]) // at has no link in it, so ".." may be lexical.
		names = names[1:]
		target, err := os.Readlink(next)
		if errors.Is(err, syscall.EINVAL) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
			at = next
			continue
		}
		if err != nil {
			return "", err
		}
		links++
		if links > maxLinks {
			return "", syscall.ELOOP
		}
		if path.IsAbs(target) {
			at = "/"
		}
		names = append(strings.Split(target, "/"), names...)
	}
	return at, nil
}

// CheckFolder says why dir cannot be a direct workspace.
func CheckFolder(dir string) error {
	if !path.IsAbs(dir) {
		return fmt.Errorf("the workspace %q is not an absolute path", dir)
	}
	if _, err := os.Stat(dir + "/."); err != nil {
		return fmt.Errorf("this machine has no folder %q to work in: %w", dir, errors.Unwrap(err))
	}
	return nil
}
