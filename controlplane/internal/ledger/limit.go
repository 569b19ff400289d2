package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/text/usage"
	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	perDay   = heddlev1.LimitPeriod_LIMIT_PERIOD_DAY
	perMonth = heddlev1.LimitPeriod_LIMIT_PERIOD_MONTH

	// maxLimits lets one answer list them all.
	maxLimits = 2000
	// maxLimitAmount is as for a budget.
	maxLimitAmount = 1e15
)

// Limits cap what the fleet and its members spend. They only say how things stand, and capped.go
// holds runs to that.
type Limits struct {
	byKey map[limitKey]*record.Limit
	books *books
	news  news
	out   *outbox
}

// limitKey has no member for the fleet's.
type limitKey struct {
	member string
	per    heddlev1.LimitPeriod
}

func keyOf(limit *heddlev1.Limit) limitKey { return limitKey{limit.GetMember(), limit.GetPer()} }

func newLimits(stored []*record.Limit, books *books, news news, out *outbox) *Limits {
	ls := &Limits{byKey: map[limitKey]*record.Limit{}, books: books, news: news, out: out}
	for _, limit := range stored {
		ls.byKey[keyOf(limit.GetStatus())] = limit
	}
	return ls
}

func (ls *Limits) put(limit *record.Limit) {
	ls.byKey[keyOf(limit.GetStatus())] = limit
	ls.out.put(record.Table_TABLE_LIMITS, record.LimitKey(limit.GetStatus()), limit)
}

// period names the day or month that a limit counts now.
func (ls *Limits) period(limit *heddlev1.Limit, now time.Time) string {
	if limit.GetPer() == perMonth {
		return monthOf(ls.books.day(now))
	}
	return ls.books.day(now)
}

func (ls *Limits) spent(limit *heddlev1.Limit, now time.Time) *heddlev1.Spent {
	return ls.books.totals[total{limit.GetMember(), ls.period(limit, now)}]
}

func (ls *Limits) reached(limit *heddlev1.Limit, now time.Time) bool {
	spent := ls.spent(limit, now)
	return limit.Usd != nil && spent.GetCostUsd() >= limit.GetUsd() ||
		limit.Tokens != nil && usage.SpentTokens(spent) >= limit.GetTokens()
}

// describe adds how a limit stands.
func (ls *Limits) describe(limit *heddlev1.Limit, now time.Time) *heddlev1.Limit {
	status := proto.CloneOf(limit)
	status.Spent = usage.Plus(ls.spent(limit, now), nil)
	status.Reached = ls.reached(limit, now)
	status.ResetsAt = timestamppb.New(now.UTC().Truncate(24*time.Hour).AddDate(0, 0, 1))
	if limit.GetPer() == perMonth {
		status.ResetsAt = timestamppb.New(usage.MonthStart(now).AddDate(0, 1, 0))
	}
	return status
}

// covering lists the limits over the runs of a fixed name, or of none, the longest first.
func (ls *Limits) covering(member string) (limits []*record.Limit) {
	if ls.none() {
		return nil
	}
	for _, per := range []heddlev1.LimitPeriod{perMonth, perDay} {
		for _, whose := range slices.Compact([]string{"", member}) {
			if limit := ls.byKey[limitKey{whose, per}]; limit != nil {
				limits = append(limits, limit)
			}
		}
	}
	return limits
}

// ceiling is what the limits mean for one owner's agents.
type ceiling struct {
	counting
	// reached names the limit that keeps them from working for longest, and is empty while they may.
	reached string
	until   time.Time
}

// counting is a heddlev1.Counting that can be compared.
type counting struct{ limited, priced bool }

func (ls *Limits) ceiling(member string, now time.Time) (c ceiling) {
	for _, rec := range ls.covering(member) {
		limit := rec.GetStatus()
		c.limited = true
		c.priced = c.priced || limit.Usd != nil
		if c.reached == "" && ls.reached(limit, now) {
			c.reached = usage.LimitText(limit)
			c.until = ls.describe(limit, now).GetResetsAt().AsTime()
		}
	}
	return c
}

// announce tells people of each limit over a member that is reached, once in its period.
func (ls *Limits) announce(now time.Time, member string) {
	for _, rec := range ls.covering(member) {
		limit := rec.GetStatus()
		if period := ls.period(limit, now); rec.GetAnnounced() != period && ls.reached(limit, now) {
			rec.Announced = period
			ls.put(rec)
			ls.news.post(now, &record.Notice{Limit: ls.describe(limit, now)})
		}
	}
}

// List lists the fleet's limits, and then the members' by name.
func (ls *Limits) List(now time.Time) (limits []*heddlev1.Limit) {
	for _, limit := range ls.byKey {
		limits = append(limits, ls.describe(limit.GetStatus(), now))
	}
	slices.SortFunc(limits, func(a, b *heddlev1.Limit) int {
		return cmp.Or(strings.Compare(a.GetMember(), b.GetMember()), cmp.Compare(a.GetPer(), b.GetPer()))
	})
	return limits
}

func checkLimit(limit *heddlev1.Limit) error {
	switch usd, tokens := limit.GetUsd(), limit.GetTokens(); {
	case limit.GetPer() != perDay && limit.GetPer() != perMonth:
		return refusal.Invalid("a limit needs its period, which is a day or a month")
	case limit.Usd == nil && limit.Tokens == nil:
		return refusal.Invalid("a limit needs an amount, in dollars or in tokens")
	case !(usd >= 0 && usd <= maxLimitAmount) || tokens < 0 || tokens > maxLimitAmount:
		return refusal.Invalid("a limit's amount must be a number from 0 to %g", float64(maxLimitAmount))
	}
	return nil
}

// set keeps the amount that wanted lacks, so that adding a limit in tokens lifts none in dollars.
func (ls *Limits) set(now time.Time, caller Caller, wanted *heddlev1.Limit) (*heddlev1.Limit, error) {
	old := ls.byKey[keyOf(wanted)].GetStatus()
	if old == nil && len(ls.byKey) >= maxLimits {
		return nil, refusal.New(refusal.ErrState, "there are %d limits already; remove one first", maxLimits)
	}
	limit := &heddlev1.Limit{Member: wanted.GetMember(), Per: wanted.GetPer()}
	proto.Merge(limit, cmp.Or(old, &heddlev1.Limit{}))
	proto.Merge(limit, &heddlev1.Limit{Usd: wanted.Usd, Tokens: wanted.Tokens})
	if !proto.Equal(limit, old) {
		ls.change(now, caller, limit)
	}
	return ls.describe(limit, now), nil
}

func (ls *Limits) change(now time.Time, caller Caller, limit *heddlev1.Limit) {
	limit.SetBy = caller.Name
	limit.SetAt = timestamppb.New(now)
	rec := &record.Limit{Status: limit}
	if ls.reached(limit, now) { // One that stays reached is no news.
		rec.Announced = ls.byKey[keyOf(limit)].GetAnnounced()
	}
	ls.put(rec)
	ls.announce(now, limit.GetMember())
}

// Remove removes a limit or one of its amounts, and returns what went.
func (ls *Limits) Remove(now time.Time, caller Caller, req *heddlev1.RemoveLimitRequest) (*heddlev1.Limit, error) {
	var matches []*heddlev1.Limit
	for _, per := range []heddlev1.LimitPeriod{perDay, perMonth} {
		limit := ls.byKey[limitKey{req.GetMember(), per}].GetStatus()
		if limit != nil && cmp.Or(req.GetPer(), per) == per &&
			(!req.GetUsd() || limit.Usd != nil) && (!req.GetTokens() || limit.Tokens != nil) {
			matches = append(matches, limit)
		}
	}
	whose := fmt.Sprintf("%.140s", cmp.Or(req.GetMember(), "the fleet"))
	switch len(matches) {
	case 0:
		return nil, errcode.LimitNotFound.Wrap(refusal.New(refusal.ErrNotFound, "%s has no such limit", whose))
	case 2:
		return nil, errcode.LimitAmbiguous.Wrap(refusal.Invalid("%s has a limit for the day and one for the month", whose))
	}
	gone, left := ls.describe(matches[0], now), proto.CloneOf(matches[0])
	switch {
	case req.GetUsd() && !req.GetTokens() && left.Tokens != nil:
		gone.Tokens, left.Usd = nil, nil
		ls.change(now, caller, left)
	case req.GetTokens() && !req.GetUsd() && left.Usd != nil:
		gone.Usd, left.Tokens = nil, nil
		ls.change(now, caller, left)
	default:
		delete(ls.byKey, keyOf(gone))
		ls.out.delete(record.Table_TABLE_LIMITS, record.LimitKey(gone))
	}
	return gone, nil
}

// SetLimit adds or changes a limit. It refuses one that would cap nobody, and warns of the members
// who go by that name and are not capped.
func (l *Ledger) SetLimit(
	now time.Time, caller Caller, wanted *heddlev1.Limit,
) (_ *heddlev1.Limit, warnings []string, err error) {
	if err := checkLimit(wanted); err != nil {
		return nil, nil, err
	}
	name, namesakes := wanted.GetMember(), 0
	fixed := name == "" || l.Limits.byKey[keyOf(wanted)] != nil || l.awaitsOrRuns(name, now)
	for _, member := range l.Members.byID {
		switch {
		case member.GetName() != name || !submits(member.GetKind()):
		case member.GetNameFixed():
			fixed = true
		default:
			namesakes++
		}
	}
	if !fixed {
		return nil, nil, errcode.NameNotFixed.Wrap(refusal.New(refusal.ErrNotFound,
			"no user's or admin's token has fixed the name %.140q, so this limit would cap nobody", name), name)
	}
	if namesakes > 0 {
		warnings = append(warnings, fmt.Sprintf("this limit does not cover %s who chose the name %s freely",
			words.Count(namesakes, "member"), name))
	}
	limit, err := l.Limits.set(now, caller, wanted)
	return limit, warnings, err
}

func submits(kind heddlev1.CallerKind) bool {
	return kind == heddlev1.CallerKind_CALLER_KIND_USER || kind == heddlev1.CallerKind_CALLER_KIND_ADMIN
}

// awaitsOrRuns reports whether a fixed name can spend even without a member: somebody may yet join
// under it, or its run goes on.
func (l *Ledger) awaitsOrRuns(name string, now time.Time) bool {
	return slices.ContainsFunc(l.Runs.live, func(r *run) bool { return r.fixedOwner == name }) ||
		slices.ContainsFunc(l.Tokens.List(), func(t *heddlev1.Token) bool {
			return t.GetName() == name && submits(t.GetKind()) && !t.GetRevoked() && checkUsable(t, now) == nil
		})
}

func (ls *Limits) none() bool { return len(ls.byKey) == 0 }

// CheckRoster refuses a user's change of a producer while a limit in dollars goes by its price.
func (ls *Limits) CheckRoster(caller Caller) error {
	for _, rec := range ls.byKey {
		if rec.GetStatus().Usd != nil && caller.Kind != heddlev1.CallerKind_CALLER_KIND_ADMIN {
			return refusal.New(refusal.ErrDenied,
				"a limit in dollars goes by the producers' prices, so only an admin may add or change one; ask yours")
		}
	}
	return nil
}
