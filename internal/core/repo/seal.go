package repo

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/heddle-run/heddle/internal/base/lazy"
)

// A seal tells Heddle's commits from a person's. It is no signature: it shows that nobody has
// amended, rebased or merged a commit, and not who made it.
const sealKey = "Heddle-Seal: "

// endsInTrailers matches a message whose last paragraph a further trailer should join.
var endsInTrailers = lazy.Regexp(`\n(\n[A-Za-z]+(-[A-Za-z]+)+: .+)+$`)

// Seal returns the whole message of a commit of this tree on this parent, which ends in its seal.
func Seal(tree, parent, message string) string {
	message = strings.TrimSpace(message)
	sum := sha256.Sum256([]byte(tree + "\n" + parent + "\n" + message))
	gap := "\n\n"
	if endsInTrailers().MatchString(message) {
		gap = "\n"
	}
	return fmt.Sprintf("%s%s%s%x\n", message, gap, sealKey, sum[:12])
}

// IsSealed reports whether a commit, as git stores it, is as Seal had it.
func IsSealed(commit string) bool {
	header, message, _ := strings.Cut(commit, "\n\n")
	var tree string
	var parents []string
	for line := range strings.SplitSeq(header, "\n") {
		if id, found := strings.CutPrefix(line, "tree "); found {
			tree = id
		} else if id, found := strings.CutPrefix(line, "parent "); found {
			parents = append(parents, id)
		}
	}
	end := strings.LastIndex(message, "\n"+sealKey)
	return end >= 0 && len(parents) == 1 && Seal(tree, parents[0], message[:end]) == message
}
