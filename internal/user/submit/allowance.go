package submit

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/files/project"
	"github.com/heddle-run/heddle/internal/user/caller"
)

// grantAll covers every ask.
const grantAll = "all"

var grantKeys = []string{
	plan.AskRead, plan.AskWrite, plan.AskPorts, plan.AskSecrets, plan.AskWrites, plan.AskDirect, plan.AskOff,
	plan.AskRepo, plan.AskDeliver,
}

// Allowance is what the user lets an agent's plans ask for, beyond the default sandbox.
type Allowance struct {
	// grants with no Value cover their whole key.
	grants []plan.Ask
	all    bool
	// project is the repository that the agent works in, or "".
	project string
}

// NewAllowance reads grants of the form KEY, KEY=VALUE or "all". On a laptop, a direct workspace
// in the repository of the working directory needs none, since the agent may apply any change there.
func NewAllowance(grants []string) (*Allowance, error) {
	a := &Allowance{}
	for _, grant := range grants {
		key, value, hasValue := strings.Cut(grant, "=")
		switch {
		case grant == grantAll:
			a.all = true
		case !slices.Contains(grantKeys, key) || hasValue && value == "":
			return nil, caller.Invalid("--allow %q: write all, KEY or KEY=VALUE, where KEY is one of %s",
				grant, strings.Join(grantKeys, ", "))
		default:
			a.grants = append(a.grants, plan.Ask{Key: key, Value: value})
		}
	}
	// A home that is kept in git is no project.
	if root, ok := project.Root("."); ok && !within(resolved("~"), resolved(root)) {
		a.project = root
	}
	return a, nil
}

func (a *Allowance) covers(ask plan.Ask, laptop bool) bool {
	if a.all {
		return true
	}
	if laptop && ask.Key == plan.AskDirect && a.project != "" && resolved(ask.Value) == resolved(a.project) {
		return true
	}
	return slices.ContainsFunc(a.grants, func(grant plan.Ask) bool {
		switch {
		case grant.Key != ask.Key:
			return false
		case grant.Value == "":
			return true
		case ask.Key == plan.AskRepo || ask.Key == plan.AskDeliver:
			return repo.Granted([]string{grant.Value}, ask.Value)
		case ask.Key == plan.AskPorts || ask.Key == plan.AskSecrets || ask.Key == plan.AskOff:
			return grant.Value == ask.Value
		}
		// A path below a granted one is not covered: an earlier task may have made it a link.
		return path.Clean(withHome(grant.Value)) == withHome(ask.Value)
	})
}

// grantFor returns the narrowest grant that covers an ask.
func grantFor(ask plan.Ask) string { return ask.Key + "=" + ask.Value }

func withHome(name string) string {
	home, err := os.UserHomeDir()
	if err != nil || name != "~" && !strings.HasPrefix(name, "~/") {
		return name
	}
	return filepath.Join(home, name[1:])
}

func resolved(name string) string {
	name = withHome(name)
	if target, err := filepath.EvalSymlinks(name); err == nil {
		return target
	}
	return name
}

func within(name, folder string) bool {
	relative, err := filepath.Rel(folder, name)
	return err == nil && filepath.IsLocal(relative)
}
