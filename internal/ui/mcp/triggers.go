package mcp

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/user/triggers"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

type triggersInput struct {
	Name string `json:"name,omitempty" jsonschema:"One trigger's name, in place of all."`
}

type triggerListing struct {
	Triggers     []listedTrigger `json:"triggers"`
	PullRequests []listedPull    `json:"pull_requests"`
	Omitted      int             `json:"omitted,omitempty"`
}

type listedTrigger struct {
	Name    string    `json:"name"`
	Owner   string    `json:"owner"`
	Repo    string    `json:"repo"`
	Plan    string    `json:"plan"`
	Cron    string    `json:"cron,omitempty"`
	Label   string    `json:"issue_label,omitempty"`
	Paused  bool      `json:"paused,omitempty"`
	NextAt  time.Time `json:"next_at,omitzero"`
	LastRun string    `json:"last_run,omitempty"`
	Notes   string    `json:"notes,omitempty"`
}

type listedPull struct {
	URL       string `json:"url"`
	Trigger   string `json:"trigger,omitempty"`
	Run       string `json:"run"`
	Rounds    uint32 `json:"rounds"`
	MaxRounds uint32 `json:"max_rounds"`
	Notes     string `json:"notes,omitempty"`
}

// addTriggerTools adds none that changes a trigger, since that would outlast the agent's session.
func (s *server) addTriggerTools() {
	add(s, "list_triggers", readOnly, "List the triggers that start runs by themselves, with their problems, "+
		"and the open pull requests that Heddle keeps up. Only a person can change them.", listTriggers)
}

func listTriggers(ctx context.Context, c call, in triggersInput) (*triggerListing, error) {
	all, err := triggers.List(ctx, c.conn)
	if err != nil {
		return nil, err
	}
	pulls, err := triggers.PullRequests(ctx, c.conn)
	if err != nil {
		return nil, err
	}
	if in.Name != "" {
		all = slices.DeleteFunc(all, func(t *heddlev1.Trigger) bool { return t.GetSpec().GetName() != in.Name })
		pulls = slices.DeleteFunc(pulls, func(p *heddlev1.PullRequest) bool { return p.GetTrigger() != in.Name })
	}
	listing := &triggerListing{
		Triggers: []listedTrigger{}, PullRequests: []listedPull{},
		Omitted: max(0, len(all)-maxListed) + max(0, len(pulls)-maxListed),
	}
	for _, t := range all[:min(len(all), maxListed)] {
		spec := t.GetSpec()
		listed := listedTrigger{
			Name: spec.GetName(), Owner: t.GetOwner(), Repo: spec.GetRepo(), Plan: spec.GetPlanPath(), Cron: spec.GetCron(),
			Label: spec.GetIssueLabel(), Paused: t.GetPaused(), LastRun: t.GetLastRun(), Notes: inShort(triggers.Notes(t)),
		}
		if t.GetNextAt() != nil {
			listed.NextAt = t.GetNextAt().AsTime()
		}
		listing.Triggers = append(listing.Triggers, listed)
	}
	for _, p := range pulls[:min(len(pulls), maxListed)] {
		listing.PullRequests = append(listing.PullRequests, listedPull{
			URL: p.GetUrl(), Trigger: p.GetTrigger(), Run: p.GetRun(), Rounds: p.GetRounds(), MaxRounds: p.GetMaxRounds(),
			Notes: inShort(triggers.PullNotes(p)),
		})
	}
	return listing, nil
}

func inShort(notes []string) string { return plain.Shorten(strings.Join(notes, "; "), 500) }
