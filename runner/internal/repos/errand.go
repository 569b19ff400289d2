package repos

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/forge"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/mirror"
)

// Answer carries out an errand. Its texts have yet to be masked.
func (a *Access) Answer(ctx context.Context, errand *heddlev1.Errand) (*heddlev1.ErrandDone, error) {
	url, done := errand.GetRepo(), &heddlev1.ErrandDone{Id: errand.GetId()}
	if err := a.store.Check(url); err != nil {
		return done, err
	}
	hosted, err := a.forges.Open(url)
	switch {
	case errand.GetProbe() != nil:
		done.Warnings, err = a.probe(ctx, url, errand.GetProbe())
	case err != nil:
	case errand.GetLook() != nil:
		if done.Sighting, err = hosted.Look(ctx, errand.GetLook()); err == nil {
			a.findConflicts(ctx, url, done.GetSighting())
		}
	case errand.GetRemark() != nil:
		err = hosted.Remark(ctx, errand.GetRemark())
	default:
		err = errors.New("this runner does not know that errand; upgrade it")
	}
	return done, err
}

// probe does what a firing would, short of the snapshot.
func (a *Access) probe(ctx context.Context, url string, probe *heddlev1.Probe) (warnings []string, _ error) {
	fetch := &heddlev1.Fetch{Repo: url, Ref: probe.GetRef(), Source: proto.CloneOf(probe.GetSource())}
	if probe.GetLabel() != "" && fetch.Source != nil {
		fetch.Source.Issue = 1
		fetch.Source.IssueText = "The title of an issue\n\nIts text."
	}
	var compiled *heddlev1.Plan
	err := a.inMirror(ctx, url, mirror.Silent, func(m *mirror.Mirror) error {
		at, err := prepare(ctx, m, fetch)
		compiled = at.plan
		if err != nil || compiled.GetDeliver() == nil {
			return err
		}
		spec := proto.CloneOf(compiled.GetDeliver())
		spec.Base = at.target.Branch
		_, err = chooseBase(spec, m.Refs)
		return err
	})
	if err != nil {
		return nil, err
	}
	warnings = compiled.GetWarnings()
	if probe.GetLabel() == "" && compiled.GetDeliver().GetPullRequest() == noPullRequest {
		return warnings, nil
	}
	hosted, err := a.forges.Open(url)
	switch {
	case errors.Is(err, forge.ErrNoForge) && probe.GetLabel() != "":
		return nil, fmt.Errorf("a label needs a forge, and the runner knows none at %s; name it with %s",
			repo.Key(url), nameTheForge)
	case errors.Is(err, forge.ErrNoForge):
		return append(warnings, fmt.Sprintf("the runner knows no forge at %s, so it will push the branch "+
			"and open no pull request; name the forge with %s", repo.Key(url), nameTheForge)), nil
	case err != nil:
		return nil, err
	}
	doubts, err := hosted.Check(ctx, probe.GetLabel())
	return append(warnings, doubts...), err
}

// findConflicts asks git about the pull requests of which the forge could not tell.
func (a *Access) findConflicts(ctx context.Context, url string, sighting *heddlev1.Sighting) {
	var unknown []*heddlev1.PullState
	for _, pull := range sighting.GetPulls() {
		if !pull.GetConflictUnknown() || pull.GetClosed() {
			continue
		}
		conflict, known := a.conflicts.Get([2]string{pull.GetBaseCommit(), pull.GetCommit()})
		pull.Conflict = conflict
		pull.ConflictUnknown = !known
		if !known {
			unknown = append(unknown, pull)
		}
	}
	if len(unknown) == 0 {
		return
	}
	err := a.inMirror(ctx, url, mirror.Silent, func(m *mirror.Mirror) (failures error) {
		for _, pull := range unknown {
			conflict, err := m.Conflicts(ctx, pull.GetBaseCommit(), pull.GetCommit())
			if err != nil {
				failures = errors.Join(failures, fmt.Errorf("pull request %d: %w", pull.GetNumber(), err))
				continue
			}
			pull.Conflict = conflict
			pull.ConflictUnknown = false
			a.conflicts.Add([2]string{pull.GetBaseCommit(), pull.GetCommit()}, conflict)
		}
		return failures
	})
	if err != nil {
		first, _, _ := strings.Cut(err.Error(), "\n")
		sighting.Problems = append(sighting.Problems, "cannot tell whether there is a conflict: "+first)
	}
}
