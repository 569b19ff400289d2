package webhook

import (
	"fmt"
	"time"

	"github.com/heddle-run/heddle/internal/text/usage"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// reachedLimit is a limit on spending, as it stood when it was reached.
type reachedLimit struct {
	Per         string    `json:"per"`
	USD         *float64  `json:"usd,omitempty"`
	Tokens      *int64    `json:"tokens,omitempty"`
	SpentUSD    float64   `json:"spent_usd"`
	SpentTokens int64     `json:"spent_tokens"`
	ResetsAt    time.Time `json:"resets_at"`
}

func (m *message) tellOfLimit(limit *heddlev1.Limit) {
	m.Type = "limit.reached"
	m.Owner = limit.GetMember()
	m.Limit = &reachedLimit{
		Per:         words.Of(limit.GetPer()),
		USD:         limit.Usd,
		Tokens:      limit.Tokens,
		SpentUSD:    limit.GetSpent().GetCostUsd(),
		SpentTokens: usage.SpentTokens(limit.GetSpent()),
		ResetsAt:    limit.GetResetsAt().AsTime(),
	}
	m.Text = fmt.Sprintf("Spending has reached %s. Its agents wait until %s, or until an admin raises it with "+
		"`heddle limit set`.", inert(usage.LimitText(limit)), usage.ResetText(limit))
}
