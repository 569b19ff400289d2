package workspace

import (
	"cmp"
	"context"
	"slices"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/checkout"
)

// This file has a checkout's checks judge what lands.

func (s *snapshot) view() checkout.View {
	return checkout.View{Change: s.change, Scopes: s.scopes, Begun: true, Blobs: s.source.blobs}
}

func (s *snapshot) Check(ctx context.Context, setup Setup, run func() error) (checked Checked, err error) {
	task := s.source.lease.GetTask()
	// What a read-only task does is discarded anyway, and its check is of just that work.
	lands := len(s.scopes.Writes) > 0
	if s.inPlace {
		defer func() { err = cmp.Or(err, s.handBack(context.WithoutCancel(ctx), checked.Altered)) }()
	}
	if checked.Missing, err = s.renewSetup(ctx, setup); err != nil {
		return checked, err
	}
	if lands {
		taken, err := s.checkout.TakeAway(ctx, s.view())
		if err != nil {
			return checked, err
		}
		checked.Missing = append(taken, checked.Missing...)
	}

	failure := run()
	if !lands && !task.GetGate() {
		return checked, failure
	}
	altered, err := s.checkout.Altered(context.WithoutCancel(ctx), s.view())
	if lands {
		checked.Altered = s.sort(altered, s.change)
	} else {
		// The gate's work has answered for its own.
		checked.Altered = s.sort(slices.DeleteFunc(altered, func(path string) bool {
			return slices.Contains(s.edited, path)
		}), s.covered)
	}
	return checked, cmp.Or(failure, err)
}

// authored is where a task's files are its work, so that verify finds only those that land. A command builds
// outside its writes on purpose, and a service may keep its data there. What an agent leaves there, its change may need.
func authored(task *heddlev1.TaskSpec, writes scope.Scope) scope.Scope {
	if task.GetPrompt() != "" && len(task.GetServices()) == 0 {
		return scope.Scope{"."}
	}
	return slices.Concat(writes, task.GetProtect())
}

// sort tells which of the files that a check has changed belong to the change that it judges.
func (s *snapshot) sort(paths []string, judged manifest.Changeset) (altered Altered) {
	isJudged := make(map[string]bool, len(judged))
	for _, e := range judged {
		isJudged[e.Path] = true
	}
	declared := slices.Concat(s.scopes.Scratch, s.scopes.Cache, s.scopes.Artifacts)
	for _, path := range paths {
		switch {
		case s.scopes.Inputs[path]:
		case s.scopes.Protect.Contains(path):
			altered.Protected = append(altered.Protected, path)
		case isJudged[path]:
			altered.Judged = append(altered.Judged, path)
		case !declared.Contains(path):
			altered.Others = append(altered.Others, path)
		}
	}
	return altered
}

// alteredByGate sorts the files of the head that a gate's work has edited.
func (s *snapshot) alteredByGate(edited []string) Altered {
	// A later task may have made a file again that the covered change deletes.
	deletions := slices.DeleteFunc(slices.Clone(s.covered), func(e manifest.Entry) bool { return s.head.Get(e.Path).Exists() })
	return s.sort(slices.Concat(edited, s.checkout.Revived(deletions)), s.covered)
}

// handBack leaves the folder as its harness had it, since it may be delivered again.
// What else the check has left must not pass for the harness's edits then.
func (s *snapshot) handBack(ctx context.Context, altered Altered) error {
	paths := slices.Concat(altered.Judged, altered.Protected, altered.Others)
	if err := s.checkout.Restore(ctx, s.view(), paths); err != nil {
		return err
	}
	if err := s.checkout.Mark(ctx, s.edited...); err != nil {
		return err
	}
	return s.checkout.PutBack()
}
