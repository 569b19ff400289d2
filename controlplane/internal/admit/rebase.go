package admit

import (
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/plan"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has what a rebase adds to the rule of a retry.

// outdated marks the tasks that a new base makes run again: those whose change no longer
// applies, and the checks of the final files.
func (r Retry) outdated() ([]bool, error) {
	graph, head := r.Work.Graph, r.Base.Clone()
	outdated := make([]bool, graph.Len())
	for _, landing := range r.Earlier.Landings {
		i, planned := graph.Index(landing.GetTask())
		if !planned || outdated[i] {
			continue
		}
		changes, err := r.Blobs.Changeset(landing.GetChangesetSha256())
		if err != nil {
			return nil, err
		}
		writable := plan.SharedOf(r.Work.Plan.GetWorkspace()).Writable(r.Work.Spec(i))
		outdated[i] = head.Check(changes, writable) != nil || head.Apply(changes) != nil
	}
	// A check that a writing task follows has judged files that are not the final ones.
	followed := graph.FollowedByWriter()
	for i, spec := range r.Work.Specs() {
		isCheck := spec.GetGate() || spec.GetRun() != "" && !writesFiles(spec)
		outdated[i] = outdated[i] || isCheck && !followed[i] && !plan.IsGroup(spec)
	}
	return outdated, nil
}

// earlierChange returns all that an agent landed on the old base as one changeset, which is its
// checkpoint: it goes on from that if it applies, and is shown it if not.
func (r Retry) earlierChange(landings []*heddlev1.Landing) (string, error) {
	var rounds []manifest.Changeset
	for _, landing := range landings {
		changes, err := r.Blobs.Changeset(landing.GetChangesetSha256())
		if err != nil {
			return "", err
		}
		rounds = append(rounds, changes)
	}
	net := manifest.Squash(rounds)
	if len(net) == 0 {
		return "", nil
	}
	return r.Blobs.Put(net.Marshal())
}
