package adapter

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/heddle-run/heddle/internal/agent/chat"
	"github.com/heddle-run/heddle/internal/base/lazy"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// providerError is a failed call to a model, as far as a tool tells of it.
type providerError struct {
	// status is zero if the tool did not give one.
	status     int
	message    string
	retryAfter time.Duration
}

type cause int

const (
	otherCause cause = iota
	badKey
	noQuota
	unpaid
	noSuchModel
	unreachable
)

// The tools often drop the status, and providers differ in which one they use.
var (
	quotaWords = lazy.Regexp(`(?i)rate.?limit|too many requests|quota|usage limit|hit your .{0,20}limit|` +
		`resource.exhausted|\b429\b`)
	unpaidWords = lazy.Regexp(`(?i)insufficient.(quota|balance|credits|funds)|credit balance|billing.(error|hard.limit)|` +
		`check your plan and billing details`)
	// Google has those last words for a limit that passes within the minute.
	passingWords = lazy.Regexp(`(?i)ai\.google\.dev|resource.exhausted`)
	keyWords     = lazy.Regexp(`(?i)(invalid|incorrect|missing|no) (x-)?api.?key|` +
		`api.?key (is )?(missing|invalid|not valid)|` +
		`not logged in|authentication.(failed|error)|ProviderAuthError|missing environment variable|` +
		`refresh.token.(was already used|reused|has expired|was revoked)|access token could not be refreshed`)
	modelWords = lazy.Regexp(
		`(?i)model.?not.?found|(unknown|invalid|unsupported) model|model .{1,100} (does not exist|is not supported)`)
	networkWords = lazy.Regexp(
		`(?i)(cannot|unable to) connect|connection (refused|failed|error)|ECONNREFUSED|ENOTFOUND|is unreachable`)
)

func (e providerError) cause() cause {
	switch {
	case e.status == http.StatusUnauthorized:
		return badKey
	case e.status == http.StatusPaymentRequired ||
		unpaidWords().MatchString(e.message) && !passingWords().MatchString(e.message) && chat.WaitIn(e.message) == 0:
		return unpaid
	case e.status == http.StatusTooManyRequests || quotaWords().MatchString(e.message):
		return noQuota
	case e.status == http.StatusNotFound || modelWords().MatchString(e.message):
		return noSuchModel
	case e.status == http.StatusForbidden || keyWords().MatchString(e.message):
		return badKey
	case networkWords().MatchString(e.message):
		return unreachable
	}
	return otherCause
}

// refusesKey reports whether no call with this key can succeed. A 403 may be about one model, or one prompt.
func (e providerError) refusesKey() bool {
	return e.cause() == unpaid || e.cause() == badKey && e.status != http.StatusForbidden
}

// wait is how long the provider asked for, in a header or else in words.
func (e providerError) wait() time.Duration {
	return cmp.Or(max(e.retryAfter, 0), chat.WaitIn(e.message))
}

func (e providerError) String() string {
	text := cmp.Or(e.message, "an error without a message")
	if e.status != 0 {
		return fmt.Sprintf("the model's provider answered %d: %s", e.status, text)
	}
	return text
}

const payAdvice = "the account is unpaid; add credit to it, or use another"

// remedies are what a person can do about a tool's failed calls.
type remedies struct {
	tool string
	// login is the command that logs it in, and model the advice for an unknown model.
	login, model string
}

func (r remedies) explain(e providerError) (t Trouble) {
	defer func() { t.call = &e }()
	switch e.cause() {
	case badKey:
		return troublef(heddlev1.FailureKind_FAILURE_KIND_TOOL,
			"%s: %s (log in with `%s` on the runner, or give it the key with --pass-env)", r.tool, e, r.login)
	case unpaid:
		return troublef(heddlev1.FailureKind_FAILURE_KIND_TOOL, "%s: %s (%s)", r.tool, e, payAdvice)
	case noQuota:
		t = troublef(heddlev1.FailureKind_FAILURE_KIND_QUOTA, "%s reached a rate limit or quota: %s", r.tool, e)
		t.RetryAfter = e.wait()
		return t
	case noSuchModel:
		return troublef(heddlev1.FailureKind_FAILURE_KIND_MODEL, "%s: %s (%s)", r.tool, e, r.model)
	case unreachable:
		return failedf("%s cannot reach the model's provider: %s (check its URL, and the runner's network)", r.tool, e)
	default:
		return failedf("%s: %s", r.tool, e)
	}
}
