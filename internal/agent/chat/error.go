package chat

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/base/mask"
)

const (
	// MaxRetryAfter keeps an absurd number from overflowing.
	MaxRetryAfter = 365 * 24 * time.Hour

	// UnreachableHeader marks the answer of a relay that could not reach the server.
	UnreachableHeader = "X-Heddle-Unreachable"

	// StatusOverloaded is Anthropic's own.
	StatusOverloaded = 529

	maxErrorBody  = 64 << 10
	maxMessage    = 1000
	maxErrorDepth = 6
)

// Fault is the way in which a request failed.
type Fault int

const (
	// Refused is an error that the server sent, as a status or in mid-stream.
	Refused Fault = iota
	// Disconnected is a connection that failed or a reply that broke off.
	Disconnected
	// Silent is a server that took too long.
	Silent
	// NotAPI is an address behind which there is something else.
	NotAPI
	// Overflow is a request that does not fit the model's context.
	Overflow
	// TooLong is a reply past this package's limits.
	TooLong
)

// Error is a failed request. It never holds the key.
type Error struct {
	Fault Fault
	// Status is zero if there was no response. For an error in mid-stream it is the
	// code that the error gives, if any.
	Status int
	// Message is one line.
	Message string
	// RetryAfter is zero unless the server asked for a wait.
	RetryAfter time.Duration
	// ContextTokens is the model's window, if an Overflow told it.
	ContextTokens int
	// Unpaid says that the account has no money, which no wait mends.
	Unpaid bool
}

// faultsRequest reports whether the server has refused something in the request's body.
func (e *Error) faultsRequest() bool {
	return e.Fault == Refused && !e.Unpaid &&
		(e.Status == http.StatusBadRequest || e.Status == http.StatusUnprocessableEntity)
}

// RefusesKey reports whether the server wants a key, or another one. Google says so with a 400.
func (e *Error) RefusesKey() bool {
	return e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden ||
		e.Status == http.StatusBadRequest && strings.Contains(e.Message, "API key")
}

func (e *Error) Error() string {
	if e.Status < http.StatusBadRequest {
		return e.Message
	}
	return fmt.Sprintf("status %d: %s", e.Status, e.Message)
}

func faultf(fault Fault, format string, args ...any) *Error {
	return &Error{Fault: fault, Message: fmt.Sprintf(format, args...)}
}

func tooLong(limit int) *Error {
	return faultf(TooLong, "the reply is longer than the limit of %d MiB", limit>>20)
}

func notAPI(response *http.Response) *Error {
	e := faultf(NotAPI, "the reply (%s) is not from an OpenAI-compatible API; check the base URL, which often ends in /v1",
		cmp.Or(response.Header.Get("Content-Type"), "of no stated type"))
	e.Status = response.StatusCode
	return e
}

// explain is the one way out for errors. ctx is the caller's, and limited is the
// request's, whose cause is an *Error.
func (e Endpoint) explain(ctx, limited context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case limited.Err() != nil:
		err = context.Cause(limited)
	}
	failure, ok := errors.AsType[*Error](err)
	if !ok {
		if wrapped, ok := errors.AsType[*url.Error](err); ok {
			err = wrapped.Err // The URL may hold a secret of its own.
		}
		failure = faultf(Disconnected, "%v", err)
	}
	text := mask.New(strings.TrimSpace(e.Key)).Hide(failure.Message)
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r)
	}), " ")
	if len(text) > maxMessage {
		text = text[:maxMessage] + "..."
	}
	failure.Message = strings.ToValidUTF8(text, "")
	return failure
}

func refusal(response *http.Response) *Error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBody)) // The status alone will do.
	body = bytes.TrimSpace(body)
	if len(body) == 0 || body[0] == '<' {
		body = []byte(cmp.Or(http.StatusText(response.StatusCode), "an error without a message"))
	}
	e := readErrorWith(response.StatusCode, body)
	if response.Header.Get(UnreachableHeader) != "" {
		return faultf(Disconnected, "%s", e.Message)
	}
	if strings.Contains(e.Message, "v1/responses") && !strings.HasSuffix(response.Request.URL.Path, "/responses") {
		e.Message += " (add the producer again with --api responses)"
	}
	if e.Fault == Refused && !e.Unpaid {
		e.RetryAfter = cmp.Or(parseWait(response.Header.Get("Retry-After-Ms"), time.Millisecond),
			ParseRetryAfter(response.Header.Get("Retry-After")), e.RetryAfter)
	}
	return e
}

var (
	overflowWords = lazy.Regexp(`(?i)context.length.exceeded|exceed.{0,40}context|` +
		`context.(size|length|window).{0,20}exceed|maximum (context|prompt) length|` +
		`(prompt|input) (is )?too long|input token count.{0,40}exceeds|exceeded model token limit|` +
		`(greater|longer) than the .{0,20}(context|model) length|context length (is|of) only|` +
		`reduce the length of the messages|prompt token count .{0,20}exceeds the limit|range of input length`)
	windowWords = lazy.Regexp(`(?i)(?:maximum (?:context|prompt) length is|"n_ctx":|tokens >|model token limit:|` +
		`maximum model length of|context length (?:is|of) only|maximum number of tokens allowed \() ?(\d{3,9})\b`)
	// Google words a limit on requests a minute as OpenAI does an unpaid account, so only the code tells.
	unpaidWords = lazy.Regexp(`(?i)insufficient_quota|billing_error|billing_hard_limit|billing_not_active|` +
		`credit.balance.(is too low|exhausted)|insufficient (balance|credits)|prepayment credits are depleted`)
	allowanceWords = lazy.Regexp(`(?i)request too large .{0,200}\(TPM\): limit (\d{3,9})\b`)
	waitWords      = lazy.Regexp(`(?i)(?:try again in|retry (?:in|after)|resets? in) ((?:[\d.]+ ?(?:ms|h|m|s)[a-z]* ?)+)`)
	waitPart       = lazy.Regexp(`([\d.]+) ?(ms|milli|h|m|s)`)
)

// readError reads one that came inside a reply, which is where the Responses API puts even a rate limit.
func readError(body []byte) *Error { return readErrorWith(0, body) }

// readErrorWith takes the response's status, or zero for the one that the error gives.
func readErrorWith(status int, body []byte) *Error {
	message, own := describe(body, maxErrorDepth)
	e := &Error{Message: message, Status: cmp.Or(status, own)}
	allowance := allowanceWords().FindStringSubmatch(message)
	switch {
	case status == http.StatusPaymentRequired || own == http.StatusPaymentRequired || unpaidWords().Match(body):
		e.Unpaid = true
	// No wait helps a request that is larger than a whole minute's allowance.
	case allowance != nil:
		e.Fault = Overflow
		e.ContextTokens, _ = strconv.Atoi(allowance[1])
	// Other limits on tokens a minute are worded much like overflows.
	case e.Status == http.StatusRequestEntityTooLarge ||
		e.Status != http.StatusTooManyRequests && overflowWords().Match(body):
		e.Fault = Overflow
		if match := windowWords().FindSubmatch(body); match != nil {
			e.ContextTokens, _ = strconv.Atoi(string(match[1]))
		}
	default:
		e.RetryAfter = WaitIn(message)
	}
	return e
}

// statusOfKind gives the status that an error in mid-stream would have had before it.
var statusOfKind = map[string]int{
	"invalid_request_error": http.StatusBadRequest,
	"invalid_prompt":        http.StatusBadRequest,
	"authentication_error":  http.StatusUnauthorized,
	"permission_error":      http.StatusForbidden,
	"rate_limit_error":      http.StatusTooManyRequests,
	"rate_limit_exceeded":   http.StatusTooManyRequests,
	"server_is_overloaded":  http.StatusServiceUnavailable,
	"overloaded_error":      StatusOverloaded,
}

// describe finds the message in an error, which is text, an object, either of them
// under "error", or from Gemini a list of those.
func describe(body []byte, depth int) (message string, status int) {
	var list []json.RawMessage
	var fields struct{ Error, Message, Detail, Code, Type, Metadata json.RawMessage }
	switch {
	case depth == 0:
	case json.Unmarshal(body, &message) == nil:
	case json.Unmarshal(body, &list) == nil && len(list) > 0:
		message, status = describe(list[0], depth-1)
	case json.Unmarshal(body, &fields) == nil:
		if present(fields.Error) {
			message, status = describe(fields.Error, depth-1)
		}
		if own := cmp.Or(textOf(fields.Message), textOf(fields.Detail)); own != "" {
			message = own
		}
		// OpenRouter says "Provider returned error", and keeps here what that provider said.
		var metadata struct{ Raw json.RawMessage }
		if json.Unmarshal(fields.Metadata, &metadata) == nil && present(metadata.Raw) {
			cause, _ := describe([]byte(textOf(metadata.Raw)), depth-1)
			message += ": " + cause
		}
		status = cmp.Or(status, statusOfKind[textOf(fields.Code)], statusOfKind[textOf(fields.Type)])
		if code, _ := strconv.Atoi(textOf(fields.Code)); code >= 400 && code < 600 {
			status = code
		}
	}
	return cmp.Or(message, string(body)), status
}

func present(value json.RawMessage) bool { return len(value) > 0 && string(value) != "null" }

// textOf returns a JSON string's text, and any other value as it is written.
func textOf(value json.RawMessage) (text string) {
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

// ParseRetryAfter reads the header of that name. Nonsense is zero.
func ParseRetryAfter(header string) time.Duration {
	if when, err := http.ParseTime(header); err == nil {
		return min(max(0, time.Until(when)), MaxRetryAfter)
	}
	return parseWait(header, time.Second)
}

// WaitIn returns the wait that an error's message asks for in words, or zero.
func WaitIn(message string) (total time.Duration) {
	phrase := waitWords().FindStringSubmatch(message)
	if phrase == nil {
		return 0
	}
	for _, part := range waitPart().FindAllStringSubmatch(strings.ToLower(phrase[1]), 3) {
		d, _ := time.ParseDuration(part[1] + strings.Replace(part[2], "milli", "ms", 1)) // Nonsense adds nothing.
		total += min(d, MaxRetryAfter)
	}
	return total
}

func parseWait(number string, unit time.Duration) time.Duration {
	if n, err := strconv.ParseFloat(number, 64); err == nil && n > 0 {
		return time.Duration(min(n*float64(unit), float64(MaxRetryAfter)))
	}
	return 0
}
