package plan

import (
	"errors"
	"math"

	"github.com/heddle-run/heddle/internal/text/yamlfile"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const maxBudget = 1e15

func (c *compiler) readBudget() {
	n := c.top.own("budget")
	if n == nil {
		return
	}
	if n.Kind == yamlfile.Scalar {
		c.report.Addf(n.Line, "budget needs its unit: write budget: {usd: 20} or budget: {tokens: 2000000}")
		return
	}
	s, _ := newSection(c.report, "budget", n, budgetKeys)
	r := &reader{compiler: c, section: s, owner: "budget", task: noTask}
	usd, hasUSD := parsed(r, "usd", parseLimit)
	tokens, hasTokens := parsed(r, "tokens", parseLimit)
	if hasUSD || hasTokens {
		c.plan.Budget = &heddlev1.Budget{Usd: usd, Tokens: int64(math.Ceil(tokens))}
	}
}

// parseLimit refuses zero, which could mean no limit as well as no spending.
func parseLimit(text string) (float64, error) {
	limit, err := yamlfile.ParseAmount(text)
	if err == nil && (limit == 0 || limit > maxBudget) {
		return 0, errors.New("must be more than zero and at most 10^15; for no limit, leave it out")
	}
	return limit, err
}

func checkBudget(b *heddlev1.Budget) error {
	if math.IsNaN(b.GetUsd()) || b.GetUsd() < 0 || b.GetTokens() < 0 {
		return errors.New("must not be negative")
	}
	return nil
}
