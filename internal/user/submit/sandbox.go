package submit

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// SandboxVariable gives the sandbox's mode where no flag or option does.
const SandboxVariable = "HEDDLE_SANDBOX"

const (
	sandboxStrict = heddlev1.SandboxMode_SANDBOX_MODE_STRICT
	sandboxOff    = heddlev1.SandboxMode_SANDBOX_MODE_OFF
)

// SandboxMode returns the chosen mode or, if that is unspecified, the one of SandboxVariable.
func SandboxMode(chosen heddlev1.SandboxMode) (heddlev1.SandboxMode, error) {
	if _, known := heddlev1.SandboxMode_name[int32(chosen)]; !known {
		return 0, caller.Invalid("the sandbox's mode is on, strict or off, not %d", chosen)
	}
	text := os.Getenv(SandboxVariable)
	if chosen != heddlev1.SandboxMode_SANDBOX_MODE_UNSPECIFIED || text == "" {
		return chosen, nil
	}
	mode, err := words.Parse[heddlev1.SandboxMode](text)
	if err != nil {
		return 0, caller.Invalid("%s: %w", SandboxVariable, err)
	}
	return mode, nil
}

// CheckAsks refuses a plan that asks for more than a strict laptop, or the allowance, gives.
func (r Request) CheckAsks(ctx context.Context, conn *caller.Conn, p *heddlev1.Plan) error {
	if r.Sandbox != sandboxStrict && r.Allowance == nil {
		return nil
	}
	laptop, err := conn.OnLaptop(ctx)
	if err != nil {
		return err
	}
	for _, ask := range plan.RepoAsks(p) {
		if r.Allowance != nil && !r.Allowance.covers(ask.Ask, laptop) {
			return errcode.AskNotAllowed.Wrap(
				caller.Invalid("the plan has a runner use git's credentials, for %s", ask), grantFor(ask.Ask))
		}
	}
	asked := plan.AskedBy(p)
	switch {
	case len(asked) == 0, laptop && r.Sandbox == sandboxOff:
		return nil
	case laptop && r.Sandbox == sandboxStrict:
		return errcode.SandboxStrict.Wrap(caller.Invalid(
			"the sandbox is strict, and the plan asks for more than the default: %s", plain.Some(DescribeAsks(asked))))
	case r.Allowance == nil:
		return nil
	}
	asked = slices.DeleteFunc(asked, func(a plan.Asked) bool { return r.Allowance.covers(a.Ask, laptop) })
	if len(asked) == 0 {
		return nil
	}
	return errcode.AskNotAllowed.Wrap(caller.Invalid(
		"the plan asks for more than the user has allowed here: %s", plain.Some(DescribeAsks(asked))), grantFor(asked[0].Ask))
}

// DescribeAsks returns a line for each, as in "sandbox.ports: 5432 (for e2e)".
func DescribeAsks(asked []plan.Asked) (lines []string) {
	for _, a := range asked {
		line := a.String()
		if len(a.Tasks) > 0 {
			line += " (for " + plain.Some(a.Tasks) + ")"
		}
		lines = append(lines, line)
	}
	return lines
}

// sandboxWarnings says where the chosen mode has no effect.
func (r Request) sandboxWarnings(conn *caller.Conn, submitted Submitted) []string {
	if conn.Laptop() || r.Sandbox != sandboxStrict && r.Sandbox != sandboxOff {
		return nil
	}
	effect := "has no effect"
	if submitted.Run.GetInPlace() == byProducer {
		effect = "holds only for the tasks in place"
	}
	return []string{fmt.Sprintf("--sandbox %s (or %s) %s, since this controller's runners have their own mode",
		words.Of(r.Sandbox), SandboxVariable, effect)}
}
