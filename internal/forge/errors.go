package forge

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"
)

// Refused reports whether trying again cannot mend an error, until a person changes something.
func Refused(err error) bool {
	if _, ok := errors.AsType[refusal](err); ok {
		return true
	}
	status := statusOf(err)
	return status >= http.StatusBadRequest && status < http.StatusInternalServerError && status != http.StatusRequestTimeout
}

// LimitedUntil returns when a forge will answer again, if its rate limit is the error's cause.
func LimitedUntil(err error) (time.Time, bool) {
	limit, ok := errors.AsType[limitError](err)
	return limit.until, ok
}

type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func refusef(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

type limitError struct {
	forge string
	until time.Time
}

func (e limitError) Error() string {
	return fmt.Sprintf("%s's rate limit is reached; Heddle asks nothing more of it until %s",
		e.forge, e.until.UTC().Format("15:04:05 MST"))
}

// answerError is an answer that says no, for any reason but a rate limit.
type answerError struct {
	kind    *kind
	status  int
	message string
}

func (e answerError) Error() string {
	text := fmt.Sprintf("%s answered %d", e.kind.title, e.status)
	if e.message != "" {
		text += " (" + e.message + ")"
	}
	switch e.status {
	case http.StatusUnauthorized:
		return text + "; " + e.kind.variable + " is wrong or has expired, so give the runner a new token"
	case http.StatusForbidden:
		return text + "; check the scopes of " + e.kind.variable + ", and its account's access"
	case http.StatusNotFound:
		return text + "; check the URL, and that the account of " + e.kind.variable + " can see it"
	}
	return text
}

func statusOf(err error) int {
	answer, _ := errors.AsType[answerError](err)
	return answer.status
}

func isMissing(err error) bool {
	status := statusOf(err)
	return status == http.StatusNotFound || status == http.StatusGone
}

// cause drops the request's long URL from an error that came straight from a library.
func cause(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok && failed.Error() == err.Error() {
		return failed.Err
	}
	return err
}
