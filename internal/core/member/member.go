// Package member has the rules about members' names: what one may look like, and whose
// decision an approval takes.
package member

import (
	"fmt"
	"slices"

	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/text/words"
)

// MaxNameBytes is the length of the longest name.
const MaxNameBytes = 128

// The length is checked apart, since a counted repeat of these classes takes
// milliseconds to compile, in every process.
var namePattern = lazy.Regexp(`^[\pL\pN_][\pL\pN_.@-]*$`)

// CheckName refuses what no member can be called.
func CheckName(name string) error {
	if len(name) > MaxNameBytes || !namePattern().MatchString(name) {
		return fmt.Errorf("%.140q is not a name: use letters, digits and _ . @ -, up to %d bytes", name, MaxNameBytes)
	}
	return nil
}

// Decider is somebody who would decide an approval.
type Decider struct {
	Name string
	// NameFixed says that an admin chose the name, and not its bearer.
	NameFixed bool
	CI        bool
}

// CheckApprover returns why an approval with these approvers is not d's to decide.
func CheckApprover(approvers []string, d Decider) error {
	named := slices.Contains(approvers, d.Name)
	switch {
	case named && d.NameFixed:
		return nil
	case named:
		return fmt.Errorf("you chose the name %s yourself, so it does not count; "+
			"log in with a token from `heddle token create --name %[1]s`", d.Name)
	case len(approvers) > 0:
		return fmt.Errorf("only %s may, and you are %s", words.Or(approvers), d.Name)
	case d.CI:
		return fmt.Errorf("%s is a CI job, which decides only an approval whose `approvers` names it; ask a person", d.Name)
	}
	return nil
}
