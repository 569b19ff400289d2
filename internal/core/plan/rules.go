package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"mvdan.cc/sh/v3/syntax"

	"github.com/heddle-run/heddle/internal/core/profile"
	"github.com/heddle-run/heddle/internal/core/roster"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

var reservedEnv = []string{"HEDDLE_RUN", "HEDDLE_TASK", "HEDDLE_ATTEMPT", "HEDDLE_RUNNER"}

func (c *checker) checkTask(i int, t *heddlev1.TaskSpec) {
	c.rule(i, "id", checkID(t.GetId()))
	c.checkJudging(i, t)
	if _, isApproval := t.GetWork().(*heddlev1.TaskSpec_Approval); isApproval {
		c.checkApproval(i, t)
		return
	}
	c.checkWork(i, t)
	c.rule(i, "verify", checkText(t.GetVerify(), maxTextBytes))
	c.checkPaths(i, "writes", t.GetWrites())
	c.checkPaths(i, "scratch", t.GetScratch())
	c.checkPaths(i, "artifacts", t.GetArtifacts())
	c.checkPairs(i, "env", t.GetEnv(), checkEnv)
	c.checkPairs(i, "runs_on", t.GetRunsOn(), checkLabel)
	c.checkServices(i, t.GetServices(), t.GetSandbox().GetPorts())
	c.checkSecrets(i, t.GetSecrets())
	c.checkSandbox(i, t.GetSandbox())
	if t.GetGate() && len(t.GetWrites()) > 0 {
		c.rule(i, "writes", errors.New("is refused on a gate, which is always read-only: make the change in a task that the gate needs"))
	}
	if t.GetPlans() && (t.GetGate() || t.GetReadOnly()) {
		c.rule(i, "plans", errors.New("is refused on a gate and in a role that may not write"))
	}
	if t.GetGate() && t.GetAllowFailure() {
		c.rule(i, "allow_failure", errors.New("is refused on a gate: no setting turns a failed gate into a pass"))
	}
	c.rule(i, "timeout", checkDuration(t.GetTimeout()))
	c.rule(i, "queue_timeout", checkDuration(t.GetQueueTimeout()))
	if t.GetIdleTimeout() != nil {
		c.rule(i, "idle_timeout", checkDuration(t.GetIdleTimeout()))
	}
	c.rule(i, "answer_timeout", checkAnswerTimeout(t))
	if t.GetMaxRetries() > maxRetries {
		c.rule(i, "max_retries", fmt.Errorf("is above the limit of %d", maxRetries))
	}
	// A lease carries the task without its edges.
	if size := proto.Size(t); size > maxSpecBytes && size-proto.Size(&heddlev1.TaskSpec{Needs: t.Needs, After: t.After}) > maxSpecBytes {
		c.rule(i, "", sentencef("it is larger than the limit of %d MiB for one task", maxSpecBytes>>20))
	}
}

func (c *checker) checkWork(i int, t *heddlev1.TaskSpec) {
	switch work := t.GetWork().(type) {
	case *heddlev1.TaskSpec_Run:
		c.rule(i, "run", checkInstruction(work.Run))
		agentKeys := []string{"tool", "model", "panel", "fallback", "skills", "strengths"}
		for n, size := range []int{len(t.Tool), len(t.Model), len(t.Panel), len(t.Fallback), len(t.Skills), len(t.Strengths)} {
			if size > 0 {
				c.rule(i, agentKeys[n], errOnlyAgents)
			}
		}
	case *heddlev1.TaskSpec_Prompt:
		c.rule(i, "prompt", checkInstruction(work.Prompt))
		if t.Tool != "" {
			c.rule(i, "tool", checkID(t.Tool))
		}
		c.rule(i, "model", profile.CheckModel(t.Model))
		c.checkModels(i, "panel", t.Panel)
		c.checkModels(i, "fallback", t.Fallback)
		c.rule(i, "skills", checkSkills(t.Skills))
		c.rule(i, "strengths", roster.CheckStrengths(t.Strengths))
	default:
		c.rule(i, "run", sentencef("it has nothing to do: add run, prompt or approval"))
	}
}

// checkSkills leaves it to the run to find a name unknown, since skills are advisory.
func checkSkills(names []string) error {
	if len(names) > maxSkills {
		return fmt.Errorf("has more than the limit of %d skills", maxSkills)
	}
	for _, name := range names {
		if err := profile.CheckName(name); err != nil {
			return fmt.Errorf("has a name that %w", err)
		}
	}
	return nil
}

func (c *checker) checkModels(task int, key string, models []string) {
	if len(models) > maxModels {
		c.rule(task, key, fmt.Errorf("has more than the limit of %d models", maxModels))
		return
	}
	for n, model := range models {
		err := profile.CheckModel(model)
		if model == "" || slices.Contains(models[:n], model) {
			err = fmt.Errorf("has %q twice or empty: name each model once", model)
		}
		if err != nil {
			c.report(place{task, key, model}, err)
		}
	}
}

func (c *checker) checkPairs(task int, key string, pairs map[string]string, check func(name, value string) error) {
	if len(pairs) == 0 {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		if err := check(name, pairs[name]); err != nil {
			c.report(place{task, key, name}, fmt.Errorf("%.80q %w", name, err))
		}
	}
}

func checkEnv(name, value string) error {
	switch {
	case !syntax.ValidName(name):
		return errors.New("is not a variable's name: use letters, digits and _, and no digit first")
	case slices.Contains(reservedEnv, name):
		return errors.New("is reserved: Heddle sets it for every task")
	case len(name)+len("=")+len(value) > maxEnvBytes:
		return fmt.Errorf("is longer than the limit of %d bytes for a variable: put the text in a file", maxEnvBytes)
	}
	return checkText(value, maxEnvBytes)
}

func checkLabel(name, value string) error {
	if name == "" || strings.Contains(name, "=") {
		return errors.New(`is not a label's name: write "name: value"`)
	}
	if err := profile.CheckName(name); err != nil {
		return err
	}
	return profile.CheckName(value)
}

func checkText(text string, limit int) error {
	switch {
	case len(text) > limit:
		return fmt.Errorf("is longer than the limit of %d bytes", limit)
	case strings.ContainsRune(text, 0):
		return errors.New("holds a NUL character")
	case !utf8.ValidString(text):
		return errors.New("is not UTF-8")
	}
	return nil
}

func checkInstruction(text string) error {
	if strings.TrimSpace(text) == "" {
		return errors.New("is empty")
	}
	return checkText(text, maxTextBytes)
}

func checkDuration(d *durationpb.Duration) error {
	switch {
	case d == nil:
		return errors.New("is not set")
	case !d.IsValid() || d.AsDuration() <= 0:
		return errors.New("must be more than zero")
	case d.AsDuration() > maxDuration:
		return fmt.Errorf("is above the limit of %.0fh", maxDuration.Hours())
	}
	return nil
}
