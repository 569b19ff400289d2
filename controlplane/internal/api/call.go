package api

import (
	"context"
	"strconv"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/query"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has what several services do alike.

func parsePageToken(token string) (int, error) {
	if token == "" {
		return 0, nil
	}
	position, err := strconv.Atoi(token)
	if err != nil || position < 0 {
		return 0, refusal.Invalid("%.40q is not a page token from this listing", token)
	}
	return position, nil
}

func listPage[T any](p *loop.Loop, token string, list func(*ledger.Ledger) []T) (page []T, next string, err error) {
	from, err := parsePageToken(token)
	if err != nil {
		return nil, "", err
	}
	if err := p.Inspect(func(l *ledger.Ledger) { page = list(l) }); err != nil {
		return nil, "", err
	}
	page = page[min(from, len(page)):]
	if len(page) > query.PageSize {
		return page[:query.PageSize], strconv.Itoa(from + query.PageSize), nil
	}
	return page, "", nil
}

// admin is the way into the loop for acts that go into the history.
type admin struct {
	loop   *loop.Loop
	logger hclog.Logger
}

// administer runs a command, and enters it in the history under its subject.
func administer[T any](
	ctx context.Context,
	a admin,
	kind heddlev1.ActKind,
	command func(*ledger.Ledger, time.Time) (_ T, subject string, _ error),
) (T, error) {
	caller := auth.CallerOf(ctx)
	var subject string
	answer, err := loop.Decide(a.loop, func(l *ledger.Ledger, now time.Time) (answer T, err error) {
		err = l.History.Administer(now, caller, kind, func() (string, error) {
			answer, subject, err = command(l, now)
			return subject, err
		})
		return answer, err
	})
	if err == nil {
		a.logger.Info(words.Of(kind), "subject", subject, "by", caller.Name)
	}
	return answer, err
}

// leaseIfRunner lets people through, and holds a runner to a lease of its own.
// The lease is nil for a person.
func leaseIfRunner(ctx context.Context, live *query.Live, attempt string) (*ledger.LiveLease, error) {
	caller := auth.CallerOf(ctx)
	if attempt == "" && caller.Kind != heddlev1.CallerKind_CALLER_KIND_RUNNER {
		return nil, nil
	}
	lease, err := live.OwnLease(caller.ID, attempt)
	return &lease, err
}
