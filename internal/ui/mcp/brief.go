package mcp

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/text/plain"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file keeps results short enough for a model's context.

const (
	// maxText is the size of one page of a log or a diff.
	maxText   = 16 << 10
	maxError  = 6 << 10
	maxListed = 50
)

func encode[T any](value T) (string, error) {
	var out strings.Builder
	err := plain.JSON(&out, value, "")
	return strings.TrimSpace(out.String()), err
}

// wording points at a tool wherever one does the job, since an agent may have no shell.
var wording = errcode.Wording{Steps: map[*errcode.Code]errcode.Step{
	errcode.RunNotFound:         "leave `run` out for the latest, or start one with submit_run",
	errcode.NoRunYet:            "start one with submit_run",
	errcode.TooLateToTell:       "once the run has ended, say it with revise_run",
	errcode.RunStillRunning:     "wait for it with wait_run, or stop it with cancel_run",
	errcode.RunDidNotSucceed:    "go on with retry_run, or take what is sound with apply_run and partial",
	errcode.NothingToRetry:      "give retry_run the tasks to do again",
	errcode.AlreadyEnded:        "run_status says how",
	errcode.StillStopping:       "go on waiting with wait_run",
	errcode.SubmissionUncertain: "run_status of run {run} will tell",
	errcode.PlanNotFound:        "name another, or give its text as `plan`",
	errcode.SandboxStrict:       "do without that, since the user has chosen so",
	errcode.UncommittedEdits:    "give the plan workspace: {ref: HEAD} to run on the last commit, or ask the user to commit",
	errcode.TaskNotFound:        "run_status lists them",
	errcode.TaskStillRunning:    "see its output with task_logs",
	errcode.AttemptNotFound:     "run_status lists its attempts",
	errcode.NotInPlace:          "run_status shows those that can be taken",
	errcode.TaskTaken:           "run_status shows the open leases",
	errcode.LeaseNotFound:       "run_status shows the open ones",
	errcode.LeaseElsewhere:      "finish it where it was taken, or give it back with finish_task and release",
	errcode.SkillNotFound:       "search_skills finds others",

	errcode.BackgroundRunnerFailed: "mend that and go on with wait_run, or give up with cancel_run",
}}

// explain shortens an error, and adds its next step.
func explain(err error) error { return errors.New(head(err.Error(), maxError) + wording.Next(err)) }

// head keeps the start of a text.
func head(text string, limit int) string {
	text = plain.Text(text)
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + fmt.Sprintf("\n[%d more bytes]", len(text)-limit)
}

// tail keeps the end of a text, which is where a task says how it went.
func tail(text string, limit int) string {
	text = plain.Text(text)
	if len(text) <= limit {
		return text
	}
	return "[the start is left out]\n" + strings.ToValidUTF8(text[len(text)-limit:], "")
}

// some keeps the first of a list, and says how many more there are.
func some(all []string) (kept []string) {
	for _, item := range all[:min(len(all), maxListed)] {
		kept = append(kept, head(item, maxText/maxListed))
	}
	if len(all) > maxListed {
		kept = append(kept, fmt.Sprintf("[and %d more]", len(all)-maxListed))
	}
	return kept
}

// somePaths is some for a sample, which has only the first of the paths that it counts.
func somePaths(sample *heddlev1.PathSample, limit int) []string {
	kept := sample.GetPaths()[:min(len(sample.GetPaths()), limit)]
	if more := int(sample.GetTotal()) - len(kept); more > 0 {
		return append(slices.Clip(kept), fmt.Sprintf("[and %d more]", more))
	}
	return kept
}
