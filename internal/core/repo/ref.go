package repo

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/heddle-run/heddle/internal/base/lazy"
)

const maxRefBytes = 200

// CheckRef refuses what git would not take as the name of a branch or a tag, or would take as an option.
func CheckRef(name string) error {
	if len(name) > maxRefBytes {
		return fmt.Errorf("a branch's name may have at most %d bytes", maxRefBytes)
	}
	bad := name == "@" || strings.HasPrefix(name, "-") || strings.HasSuffix(name, ".") ||
		strings.Contains(name, "..") || strings.Contains(name, "@{") ||
		strings.ContainsAny(name, ` ~^:?*[\`) || strings.ContainsFunc(name, unicode.IsControl)
	for part := range strings.SplitSeq(name, "/") {
		bad = bad || part == "" || strings.HasPrefix(part, ".") || strings.HasSuffix(part, ".lock")
	}
	if bad {
		return fmt.Errorf("git does not take %q as a name; use letters, digits, - and /, as in heddle/nightly", name)
	}
	return nil
}

// CheckBranch is CheckRef for a branch to push, which is named without "refs/heads/".
func CheckBranch(name string) error {
	if name == "HEAD" || strings.HasPrefix(name, "refs/") {
		return fmt.Errorf("%q is not a branch's plain name; write one such as heddle/nightly", name)
	}
	return CheckRef(name)
}

var commitID = lazy.Regexp(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// IsCommit reports whether a text could be the full id of a commit.
func IsCommit(text string) bool { return commitID().MatchString(text) }
