package attempt

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/internal/agent/prompt"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/shell"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/logs"
	"github.com/heddle-run/heddle/runner/internal/pool"
	"github.com/heddle-run/heddle/runner/internal/retry"
	"github.com/heddle-run/heddle/runner/internal/sandbox"
	"github.com/heddle-run/heddle/runner/internal/workspace"
)

// This file has the steps that come before the work.

// emptyDir is where an in-place attempt works when it has no workspace.
const emptyDir = "work"

func (a *attempt) checkClaims(context.Context) error { return workspace.CheckClaims(a.lease) }

// borrowBlobs returns nil for a command that neither gets files nor gives any.
func (a *attempt) borrowBlobs(context.Context) (*blob.Store, error) {
	isSnapshot := a.lease.GetWorkspace().GetMode() == heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT
	if !isSnapshot && !isAgent(a.lease) && !a.task.GetPlans() &&
		len(a.task.GetArtifacts())+len(a.task.GetInputs()) == 0 {
		return nil, nil
	}
	return a.host.Blobs.Borrow(a.lease.GetAttempt())
}

func (a *attempt) chooseWorkspace(context.Context) (workspace.Workspace, error) {
	h, spec := a.host, a.lease.GetWorkspace()
	key := fmt.Sprintf("%q %q %q", a.lease.GetOwner(), sandbox.ProjectKey(a.lease), spec.GetCache())
	cfg := workspace.Config{
		Lease:        a.lease,
		Controller:   h.Controller,
		Blobs:        a.blobs,
		Logger:       h.Logger,
		OwnDirs:      []string{h.Dir, h.Checkouts.Dir},
		NewDir:       func() (string, error) { return a.terms.EmptyDir, nil },
		Conditions:   a.terms.Conditions,
		Project:      a.terms.Project,
		IsShown:      a.terms.IsShown,
		TempDir:      filepath.Join(h.Dir, tempDir),
		Path:         environ.Lookup(a.launcher.Variables, "PATH"),
		InPlace:      a.inPlace,
		Key:          key,
		Setups:       h.Setups,
		TakeCheckout: func() (*pool.Place, error) { return a.slot.checkouts.Take(h.Checkouts, key) },
	}
	if a.inPlace { // The host's folder is this one lease's.
		cfg.TakeCheckout = func() (*pool.Place, error) { return pool.Single(h.Dir) }
		cfg.NewDir = func() (string, error) {
			dir := filepath.Join(h.Dir, emptyDir)
			return dir, os.Mkdir(dir, 0o700)
		}
	}
	return h.workspaces.New(cfg)
}

func (a *attempt) enter(ctx context.Context) (workspace.Folder, error) {
	folder, err := a.workspace.Enter(ctx)
	a.room.Watch(folder.Paths.Dir, a.sandbox.Dir())
	if err == nil {
		folder.Paths.Plan, err = a.planFile()
	}
	return withClaims(folder, a.lease), err
}

func withClaims(folder workspace.Folder, lease *heddlev1.Lease) workspace.Folder {
	for _, claimed := range lease.GetRealPaths() {
		folder.Paths.Claimed = append(folder.Paths.Claimed, claimed.GetResolved())
	}
	return folder
}

// fetchBrief gathers what an agent is told.
func (a *attempt) fetchBrief(ctx context.Context) (prompt.Input, error) {
	if !isAgent(a.lease) {
		return prompt.Input{}, nil
	}
	if !a.host.tool(a.task).Offered() {
		return prompt.Input{}, fmt.Errorf("the runner %s does not have the tool %q", a.host.Name, a.task.GetTool())
	}
	controller := heddlev1.NewRunnerServiceClient(a.host.Controller)
	reply, err := retry.Call(ctx, controller.GetHandoffs, &heddlev1.GetHandoffsRequest{Attempt: a.lease.GetAttempt()})
	if err != nil {
		return prompt.Input{}, fmt.Errorf("fetch the reports of earlier tasks: %w", err)
	}
	checkpoint, err := a.workspace.UnusableCheckpoint(ctx)
	return prompt.Input{
		Objective:       a.lease.GetObjective(),
		Task:            a.task,
		Mode:            a.lease.GetWorkspace().GetMode(),
		Shared:          plan.SharedOf(a.lease.GetWorkspace()),
		LastFailure:     a.lease.GetLastFailure(),
		Handoffs:        reply.GetHandoffs(),
		OmittedHandoffs: int(reply.GetOmitted()),
		Findings:        reply.GetFindings(),
		Revision:        reply.GetRevision(),
		Again:           a.lease.GetRound() > 1,
		Lists:           a.lease.GetLists(),
		MayAsk:          a.lease.GetMayAsk(),
		Messages:        a.lease.GetMessages(),
		Delivers:        reply.GetDelivers(),
		Reworkable:      reply.GetReworkable(),
		Offers:          len(a.lease.GetOffers()),
		CoveredDiff:     a.folder.Paths.Diff,
		CheckpointDiff:  checkpoint,
		Planning:        prompt.Planning{File: a.folder.Paths.Plan, AgentsLeft: a.lease.AgentsLeft},
	}, err
}

// setUp returns how the workspace's setup ended, if it failed.
func (a *attempt) setUp(ctx context.Context) (failed *launch.Ending, _ error) {
	err := a.workspace.SetUp(ctx, workspace.Setup{
		Run: func() error {
			script := a.lease.GetWorkspace().GetSetup()
			ending, err := a.launcher.Check(ctx, launch.AsSetup, a.folder.Paths,
				"setup", shell.Script{Text: script}, logs.Setup, fault.Setup)
			if err != nil {
				failed = ending
			}
			return err
		},
		Note:     a.noteIn(logs.Setup),
		Fleeting: a.sandbox.LeftInTemp,
		IsSound:  a.sandbox.IsSound,
	})
	return failed, err
}

// noteIn returns a way to write a line of Heddle's own to a log.
func (a *attempt) noteIn(log heddlev1.OutputKind) func(string, ...any) {
	return func(format string, args ...any) {
		fmt.Fprintf(a.launcher.Logs.Log(log), "heddle: "+format+"\n", args...) // Sealing the log reports a failure.
	}
}

func (a *attempt) stage(ctx context.Context) (resumed bool, _ error) { return a.workspace.Stage(ctx) }
