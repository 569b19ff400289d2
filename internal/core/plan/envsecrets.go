package plan

import (
	"fmt"
	"maps"
	"slices"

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
