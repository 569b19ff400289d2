package show

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/text/plain"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// traits are a producer's tier, cost and strengths. mark follows those that were inferred.
func traits(p *heddlev1.Producer, mark string) (tier, cost, strengths string) {
	trait := func(field, text string) string {
		if slices.Contains(p.GetInferred(), field) {
			return text + mark
		}
		return text
	}
	hyphenate := strings.NewReplacer(" ", "-", "unspecified", "unknown").Replace
	return trait("tier", hyphenate(words.Of(p.GetTier()))), trait("cost", roster.DescribeCost(p)),
		trait("strengths", cmp.Or(strings.Join(p.GetStrengths(), ", "), "none"))
}

// Producer writes all about one producer that decides its work.
func (s Screen) Producer(p *heddlev1.Producer) {
	tier, cost, strengths := traits(p, " (inferred)")
	s.Say("  %s at %s, with %s\n  tier %s; cost %s; cap %d\n  strengths: %s",
		plain.Line(p.GetModel()), p.GetBaseUrl(), cmp.Or(p.GetKeyEnv(), "no key"), tier, cost, p.GetCap(), strengths)
}

// Obstacles writes what keeps runners from serving a producer.
func (s Screen) Obstacles(p *heddlev1.Producer) {
	if cooling := p.GetStatus().GetCooling(); cooling != "" {
		s.Say("%s is cooling down: %s", p.GetName(), plain.Line(cooling))
	}
	for _, host := range p.GetStatus().GetHosts() {
		if host.GetChecking() {
			s.Say("%s is still trying %s.", host.GetRunner(), p.GetName())
		} else if host.GetProblem() != "" {
			s.Say("%s cannot serve %s: %s", host.GetRunner(), p.GetName(), plain.Line(host.GetProblem()))
		}
	}
}

// Producers writes a table of the roster, and what is in the way of each.
func (s Screen) Producers(producers []*heddlev1.Producer) {
	rows := [][]string{{"PRODUCER", "MODEL", "ENDPOINT", "KEY", "TIER", "COST", "LOAD", "SERVED BY", "STRENGTHS"}}
	for _, p := range producers {
		tier, cost, strengths := traits(p, "*")
		rows = append(rows, []string{
			p.GetName(), p.GetModel(), p.GetBaseUrl(), cmp.Or(p.GetKeyEnv(), "-"), tier, cost,
			fmt.Sprintf("%d/%d", p.GetStatus().GetBusy(), p.GetCap()), cmp.Or(plain.Some(roster.Servers(p)), "nobody"), strengths,
		})
	}
	s.Table(rows)
	if slices.ContainsFunc(producers, func(p *heddlev1.Producer) bool { return len(p.GetInferred()) > 0 }) {
		s.Say("* inferred")
	}
	for _, p := range producers {
		s.Obstacles(p)
	}
}
