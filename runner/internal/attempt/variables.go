package attempt

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/tracing"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/launch"
)

// variables are those of one attempt, as NAME=VALUE.
type variables struct {
	// task has those of the task's own processes, and setup those of the workspace's setup.
	task, setup environ.Selection
	// typed are the values in the plan's `env` that look secret. They are masked, but a change may
	// hold them, since the plan does.
	typed []string
	// missing says that the plan names a secret which this runner lacks.
	missing error
}

// chooseVariables decides what a lease's processes get. confines says that this host can confine them.
func (h *Host) chooseVariables(lease *heddlev1.Lease, confines bool) variables {
	task, workspace := lease.GetTask(), lease.GetWorkspace()
	var traced, planned []string
	if parent := lease.GetTraceparent(); parent != "" {
		traced = []string{tracing.ParentVariable + "=" + parent}
	}
	for _, name := range slices.Sorted(maps.Keys(task.GetEnv())) {
		planned = append(planned, name+"="+task.GetEnv()[name])
	}
	added := slices.Concat(h.Tools.Variables(), traced, planned, []string{
		"HEDDLE_RUN=" + lease.GetRun(),
		"HEDDLE_TASK=" + cmp.Or(lease.GetCheckOf(), plan.Owner(task)),
		"HEDDLE_ATTEMPT=" + strconv.Itoa(int(lease.GetNumber())),
		"HEDDLE_RUNNER=" + h.Name,
	})

	choose := func(secrets *heddlev1.SecretList, box *heddlev1.Sandbox, reserved []string) (environ.Selection, error) {
		off := h.Environment.SandboxOff || box.GetOff()
		chosen, err := h.Environment.Select(environ.Wish{
			Secrets:    secrets.GetNames(),
			HasSecrets: secrets != nil,
			SandboxOff: off,
			Confined:   confines && !off,
			Opened:     h.openedPaths(box),
			Reserved: func(name, value string) bool {
				return slices.Contains(reserved, name) || h.Roster.IsKey(name, value) || tracing.IsCredential(name, value)
			},
		})
		chosen.Variables = environ.Merge(chosen.Variables, added)
		chosen.Withheld = slices.DeleteFunc(chosen.Withheld, func(variable string) bool {
			name, _, _ := strings.Cut(variable, "=")
			_, replaced := task.GetEnv()[name]
			return replaced
		})
		return chosen, err
	}

	var login []string
	if isAgent(lease) {
		login = h.tool(task).LoginVariables(environ.Merge(h.Environment.Variables, planned))
	}
	v := variables{typed: mask.Suspects(planned)}
	var err error
	v.task, err = choose(task.GetSecrets(), task.GetSandbox(), slices.Concat(login, workspace.GetSecrets().GetNames()))
	if err != nil {
		v.missing = fault.New(fault.Process, "`secrets` %v", err)
	}
	if workspace.GetSetup() == "" {
		return v
	}
	v.setup, err = choose(workspace.GetSecrets(), workspace.GetSandbox(), login)
	if err != nil {
		v.missing = fault.New(fault.Setup, "`workspace.secrets` %v", err)
	}
	return v
}

// openedPaths returns the paths of the host that a plan lets its processes see.
func (h *Host) openedPaths(box *heddlev1.Sandbox) []string {
	paths := slices.Concat(box.GetRead(), box.GetWrite())
	for i, path := range paths {
		if below, inHome := strings.CutPrefix(path, "~/"); inHome {
			paths[i] = filepath.Join(environ.Lookup(h.Environment.Variables, "HOME"), below)
		}
	}
	return paths
}

func (a *attempt) checkVariables(context.Context) error { return a.variables.missing }

// withheld names the runner's variables that processes with a role do not get, or get without their password.
func (v variables) withheld(role launch.Role) []string {
	if role == launch.AsSetup {
		return environ.Names(v.setup.Withheld)
	}
	return environ.Names(v.task.Withheld)
}

// addSecrets returns the host's secrets together with the attempt's.
func (v variables) addSecrets(secrets mask.Secrets) mask.Secrets {
	if named := slices.Concat(v.task.Secrets, v.setup.Secrets); len(named) > 0 {
		secrets = secrets.Named(named...)
	}
	if len(v.typed) > 0 {
		secrets = secrets.With(v.typed...)
	}
	return secrets
}
