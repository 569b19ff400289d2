package client_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/heddle-run/heddle/client"
	"github.com/heddle-run/heddle/internal/dev/e2e/embedded"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestALimitIsSetListedAndRemoved(t *testing.T) {
	f := newFixture(t, client.Options{})
	ctx := t.Context()
	const day = heddlev1.LimitPeriod_LIMIT_PERIOD_DAY
	if _, _, err := f.SetLimit(ctx, &heddlev1.Limit{Member: "nobody", Per: day, Usd: new(5.0)}); !errors.Is(err, client.ErrNotFound) {
		t.Errorf("a limit for nobody gave %v", err)
	}
	set, _, err := f.SetLimit(ctx, &heddlev1.Limit{Per: day, Usd: new(5.0)})
	if listed := must(f.Limits(ctx)); err != nil || set.GetUsd() != 5 || len(listed) != 1 || listed[0].GetUsd() != 5 {
		t.Errorf("set %v, %v, and listed %v", set, err, listed)
	}
	if usage := must(f.Usage(ctx, time.Time{})); !strings.HasSuffix(usage.GetSince(), "-01") || len(usage.GetRows()) > 0 {
		t.Errorf("this month's usage is %v", usage)
	}
	embedded.Check(f.RemoveLimit(ctx, "", day))
	if left := must(f.Limits(ctx)); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}
