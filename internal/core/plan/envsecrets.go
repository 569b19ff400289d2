package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/text/plain"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// envSecrets returns what looks secret in the env of a plan's tasks, each value once.
func envSecrets(p *heddlev1.Plan) []mask.Secret {
	variables := map[string]bool{}
	for _, task := range p.GetTasks() {
		for name, value := range task.GetEnv() {
			variables[name+"="+value] = true
		}
	}
	suspects := mask.NamedSuspects(slices.Sorted(maps.Keys(variables)))
	return slices.DeleteFunc(suspects, func(s mask.Secret) bool { return s.Value == "" })
}

// SecretsInEnv warns of the values in env that look secret.
func SecretsInEnv(p *heddlev1.Plan) (warnings []string) {
	var names []string
	for _, secret := range envSecrets(p) {
		names = append(names, secret.Name)
	}
	if names == nil {
		return nil
	}
	return []string{fmt.Sprintf("env has what looks like a secret, and the controller stores the plan: %s; "+
		"set it where the runner starts, and name it in the task's `secrets`", plain.Some(slices.Compact(names)))}
}

// Masker returns what hides the secret-looking values of a plan's env in a text, or nil if
// there are none. A var may have put one into a script or a prompt as well.
func Masker(p *heddlev1.Plan) *strings.Replacer {
	secrets := envSecrets(p)
	// One may be the start of another.
	slices.SortFunc(secrets, func(a, b mask.Secret) int { return len(b.Value) - len(a.Value) })
	var pairs []string
	for _, secret := range secrets {
		if len(secret.Value) >= mask.MinLength {
			pairs = append(pairs, secret.Value, mask.Replacement)
		}
	}
	if pairs == nil {
		return nil
	}
	return strings.NewReplacer(pairs...)
}

// HideSecrets makes a plan fit to be shown, and unfit to be run. It is left with no env.
func HideSecrets(p *heddlev1.Plan) {
	masker := Masker(p)
	for _, task := range p.GetTasks() {
		task.Env = nil
	}
	if masker == nil {
		return
	}
	hide := masker.Replace
	p.Objective = hide(p.GetObjective())
	if p.GetWorkspace() != nil {
		p.Workspace.Setup = hide(p.GetWorkspace().GetSetup())
	}
	for _, task := range p.GetTasks() {
		switch work := task.GetWork().(type) {
		case *heddlev1.TaskSpec_Run:
			work.Run = hide(work.Run)
		case *heddlev1.TaskSpec_Prompt:
			work.Prompt = hide(work.Prompt)
		case *heddlev1.TaskSpec_Approval:
			work.Approval = hide(work.Approval)
		}
		task.Verify = hide(task.GetVerify())
		for _, service := range task.GetServices() {
			service.Run = hide(service.GetRun())
		}
	}
}
