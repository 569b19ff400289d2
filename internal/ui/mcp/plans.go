package mcp

import (
	"context"
	_ "embed"
	"os"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/runs"
	"github.com/heddle-run/heddle/internal/user/submit"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

//go:embed plan_format.md
var planFormat string

// inlineFile names an inline plan in its faults.
const inlineFile = "plan"

type planInput struct {
	Plan    string            `json:"plan,omitempty" jsonschema:"The plan itself, as YAML or JSON text."`
	Path    string            `json:"path,omitempty" jsonschema:"A plan file, in place of plan."`
	Vars    map[string]string `json:"vars,omitempty" jsonschema:"Values for the vars that the plan declares."`
	Profile string            `json:"profile,omitempty" jsonschema:"A routing profile file, in place of the plan's."`
}

// source has no File if neither a plan nor a path was given.
func (in planInput) source(workspace string) (submit.Source, error) {
	source := submit.Source{File: in.Path, Vars: in.Vars, Profile: in.Profile, Workspace: workspace}
	for _, name := range []string{in.Path, in.Profile} {
		// /dev/stdin would swallow the client's next calls, and a pipe may never end.
		if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() && !info.IsDir() {
			return source, caller.Invalid("%s is not a regular file; give a plan's text as plan", name)
		}
	}
	switch {
	case in.Plan != "" && in.Path != "":
		return source, caller.Invalid("give either plan or path, not both")
	case in.Plan != "" && !strings.ContainsAny(in.Plan, ":\n"):
		return source, caller.Invalid("plan is the text of a plan; give a file's name as path")
	case in.Plan != "":
		source.File = inlineFile
		source.Data = []byte(in.Plan)
	}
	return source, nil
}

type checkInput struct {
	planInput
	Workspace string `json:"workspace,omitempty" jsonschema:"The folder to work on. The default is the repository that this server was started in."`
}

func (in checkInput) source() (submit.Source, error) {
	source, err := in.planInput.source(in.Workspace)
	if err == nil && source.File == "" {
		err = caller.Invalid("give the plan's text as plan, or its file as path")
	}
	return source, err
}

type checked struct {
	Valid     bool     `json:"valid"`
	Workspace string   `json:"workspace"`
	Batches   []string `json:"batches"`
	InPlace   []string `json:"in_place,omitempty"`
	Asks      []string `json:"beyond_sandbox,omitempty"`
	Warnings  []string `json:"warnings,omitempty"`
}

type inPlaceInput struct {
	InPlace string `json:"in_place,omitempty" jsonschema:"Who does the tasks whose role has no tool: harness (you, the default) or producer (the role's model, called from this machine). A retry keeps the choice of its run."`
}

type submitInput struct {
	checkInput
	inPlaceInput
	IdempotencyKey string `json:"idempotency_key,omitempty" jsonschema:"A second submission with the same key returns the first one's run."`
}

type retryInput struct {
	runInput
	Tasks []string `json:"tasks,omitempty" jsonschema:"Tasks to do again although they succeeded."`
	planInput
	inPlaceInput
	Fresh  bool `json:"fresh,omitempty" jsonschema:"Start the agents without their conversations and the changes of their failed attempts."`
	ByHand bool `json:"by_hand,omitempty" jsonschema:"Do the tasks named yourself, with take_task, going on from their agents' work."`
}

type reviseInput struct {
	runInput
	Comment string   `json:"comment" jsonschema:"What the agents are to change."`
	Tasks   []string `json:"tasks,omitempty" jsonschema:"The agents that go on. The default is all that changed something."`
}

type submitted struct {
	Run       string   `json:"run"`
	Workspace string   `json:"workspace"`
	Tasks     uint32   `json:"tasks"`
	InPlace   []string `json:"in_place,omitempty"`
	Warnings  []string `json:"warnings,omitempty"`
	Next      string   `json:"next"`
}

func (s *server) addPlanTools() {
	add(s, "check_plan", readOnly, "Check a plan without starting anything. Returns every fault with its line, "+
		"or the batches that it would run in. submit_run describes the format.", s.checkPlan)
	add(s, "submit_run", mutating, "Start a run of a plan, given inline or by path, and return its id at once. "+
		"Then call wait_run.\n\n"+planFormat, s.submitRun)
	add(s, "retry_run", mutating, "Start a new run from the same files as one that has ended, "+
		"keeping what succeeded. Give a corrected plan to change what failed. Returns the new run's id.", s.retryRun)
	add(s, "rebase_run", mutating, "Start a new run that brings the work of one that has ended onto the files as "+
		"they are now. Use it when apply_run reports a conflict.", s.rebaseRun)
	add(s, "revise_run", mutating, "Start a new run in which the agents of one that has ended go on with an "+
		"instruction, and its gates run again.", s.reviseRun)
}

func (s *server) checkPlan(ctx context.Context, c call, in checkInput) (*checked, error) {
	source, err := in.source()
	if err != nil {
		return nil, err
	}
	forecast, err := submit.Check(ctx, c.conn, source)
	if err != nil {
		return nil, err
	}
	if err := (submit.Request{Sandbox: s.sandbox, Allowance: s.allowance}).CheckAsks(ctx, c.conn, forecast.Plan); err != nil {
		forecast.Warnings = slices.Insert(forecast.Warnings, 0, "submit_run would refuse it: "+wording.Explain(err))
	}
	var lines []string
	for _, batch := range forecast.Batches {
		lines = append(lines, plain.Some(batch))
	}
	return &checked{
		Valid:     true,
		Workspace: plan.Place(forecast.Plan.GetWorkspace()),
		Batches:   some(lines),
		InPlace:   some(forecast.InPlace),
		Asks:      some(submit.DescribeAsks(forecast.Asks)),
		Warnings:  some(forecast.Warnings),
	}, nil
}

func (s *server) submitRun(ctx context.Context, c call, in submitInput) (*submitted, error) {
	source, err := in.source()
	if err != nil {
		return nil, err
	}
	return s.start(ctx, c, in.inPlaceInput, submit.Request{Source: source, IdempotencyKey: in.IdempotencyKey})
}

func (s *server) retryRun(ctx context.Context, c call, in retryInput) (*submitted, error) {
	source, err := in.source("")
	if err != nil {
		return nil, err
	}
	earlier, err := in.find(ctx, c)
	if err != nil {
		return nil, err
	}
	request := submit.Request{Source: source, RetryOf: earlier, Redo: in.Tasks, Fresh: in.Fresh, ByHand: in.ByHand}
	return s.start(ctx, c, in.inPlaceInput, request)
}

func (s *server) rebaseRun(ctx context.Context, c call, in runInput) (*submitted, error) {
	earlier, err := in.find(ctx, c)
	if err != nil {
		return nil, err
	}
	return s.start(ctx, c, inPlaceInput{}, submit.Request{RetryOf: earlier, Rebase: true})
}

func (s *server) reviseRun(ctx context.Context, c call, in reviseInput) (*submitted, error) {
	earlier, err := in.find(ctx, c)
	if err != nil {
		return nil, err
	}
	revision := &heddlev1.Revision{Tasks: in.Tasks, Comment: in.Comment}
	return s.start(ctx, c, inPlaceInput{}, submit.Request{RetryOf: earlier, Revision: revision})
}

func (s *server) start(ctx context.Context, c call, in inPlaceInput, request submit.Request) (*submitted, error) {
	request.Sandbox = s.sandbox
	request.Allowance = s.allowance
	if in.InPlace != "" {
		mode, err := words.Parse[heddlev1.InPlaceMode](in.InPlace)
		if err != nil {
			return nil, caller.Invalid("in_place: %w", err)
		}
		request.InPlace = mode
	}
	sent, err := submit.Start(ctx, c.conn, request)
	if err != nil {
		return nil, err
	}
	out := &submitted{
		Run:       sent.Run.GetId(),
		Workspace: plan.Place(sent.Run.GetWorkspace()),
		Tasks:     sent.Run.GetCounts().GetTotal(),
		Warnings:  some(sent.Warnings),
		Next:      "Call wait_run.",
	}
	if runs.HasHarness(sent.Run) {
		out.InPlace = some(sent.InPlace)
		out.Next = "Call wait_run. The tasks under in_place will come back to you."
	}
	return out, nil
}
