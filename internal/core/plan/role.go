package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/internal/core/profile"
	"github.com/heddle-run/heddle/internal/text/yamlfile"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// readRole returns an agent's role, or nil if it has none that is known.
func (r *reader) readRole(t *heddlev1.TaskSpec, agent bool) *profile.Role {
	if !r.applies("role", agent) {
		return nil
	}
	t.Role = strings.ToLower(r.text("role"))
	if t.Role == "" || !agent {
		return nil
	}
	if parent := r.opts.parent; parent != nil {
		if t.Role != parent.Task.GetRole() {
			r.fault(r.lineOf("role", ""), "role", errors.New("must be that of its parent: remove it"))
		}
		return nil
	}
	if r.profile != nil {
		if role := r.profile.Roles[t.Role]; role != nil {
			return role
		}
		if r.roleNames.known == nil {
			r.roleNames.known = slices.Sorted(maps.Keys(r.profile.Roles))
		}
		r.fault(r.lineOf("role", ""), "role", fmt.Errorf("%.80q is not declared: "+
			"add `%.80s: {tool: opencode}` under roles in the profile%s",
			t.Role, oneLine(t.Role), r.roleNames.hint(t.Role)))
	}
	return nil
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// readAgent reads an agent's tool and model. A role that the task names itself
// is more particular than the plan's defaults, so what it has outranks them.
func (r *reader) readAgent(t *heddlev1.TaskSpec, agent bool, role *profile.Role) {
	named := role != nil && r.own("role") != nil
	if r.applies("tool", agent && (!named || role.Tool == "")) {
		t.Tool = r.opts.Tools.ToolName(r.text("tool"))
	}
	if r.applies("model", agent && r.own("panel") == nil && (!named || role.Model == "" && role.Pin == "")) {
		t.Model = r.text("model")
	}
	if role == nil {
		return
	}
	if t.Tool == "" {
		t.Tool = role.Tool
	}
	if t.Tool == role.Tool {
		t.LaunchCommand = role.Launch
	}
	t.ReadOnly = !role.MayWrite
}

// checkAuthority refuses a task that asks of its role what the role may not do.
func (r *reader) checkAuthority(t *heddlev1.TaskSpec, role *profile.Role) {
	refuse := func(key, deed, capability string, holdsTheOther bool) {
		advice := fmt.Sprintf("use another role, or add `capabilities: {%s: true}` to roles.%.80s in the profile", capability, role.Name)
		if holdsTheOther {
			advice = fmt.Sprintf("a role that both writes and judges is self-approval, "+
				"so use another role, one with `capabilities: {%s: true}`", capability)
		}
		r.fault(r.lineOf(key, ""), key, sentencef("role %.80q may not %s: %s", role.Name, deed, advice))
	}
	if t.Gate && !role.MayJudge {
		refuse("role", "judge a gate", profile.CanJudge, role.MayWrite)
	}
	if !t.Gate && !role.MayWrite && len(t.Writes) > 0 {
		refuse("writes", "write", profile.CanWrite, role.MayJudge)
	}
}

// applyLimits fills in from the profile what an agent and the plan's defaults leave out.
func (r *reader) applyLimits(t *heddlev1.TaskSpec) {
	limits := r.profile.Limits
	if limits.Timeout > 0 && r.value("timeout") == nil {
		t.Timeout = durationpb.New(limits.Timeout)
	}
	if limits.MaxRetries != nil && r.value("max_retries") == nil {
		t.MaxRetries = new(*limits.MaxRetries)
	}
	if limits.OnFailure == profile.Skip && !t.Gate && r.value("allow_failure") == nil {
		t.AllowFailure = true
	}
	t.AbortOnFailure = limits.OnFailure == profile.Abort && !t.AllowFailure
}

var errOnlyAgents = errors.New("belongs to a task with a prompt, not to one with run")

var complexityKeys = vocabulary{"points", "criteria", "depth"}

// readComplexity keeps what the task states until its depth is known.
func (r *reader) readComplexity(agent bool) {
	if !r.applies("complexity", agent) {
		return
	}
	n, stated := r.value("complexity"), r.stated[r.task]
	switch {
	case !agent:
		r.fault(n.Line, "complexity", errOnlyAgents)
	case n.Kind == yamlfile.Scalar:
		stated.Tier, _ = parsed(r, "complexity", parseComplexity)
	default:
		numbers := *r
		numbers.section, _ = newSection(r.report, "complexity", n, complexityKeys)
		numbers.owner = "complexity"
		number := func(key string) *uint32 {
			if value, ok := parsed(&numbers, key, yamlfile.ParseCount); ok {
				return &value
			}
			return nil
		}
		stated.Points = number("points")
		stated.Criteria = number("criteria")
		stated.Depth = number("depth")
	}
	r.stated[r.task] = stated
}

func parseComplexity(text string) (heddlev1.Tier, error) {
	tier, err := profile.ParseTier(text)
	if err != nil {
		return 0, fmt.Errorf("must be a tier (fast, balanced or deep) or a map of points, criteria and depth, not %.40q", text)
	}
	return tier, nil
}
