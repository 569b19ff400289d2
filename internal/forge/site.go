package forge

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/heddle-run/heddle/internal/text/plain"
)

const (
	requestTimeout = time.Minute
	maxAnswerBytes = 32 << 20
	maxRedirects   = 5
	// GitHub's advice for a limit that names no time.
	defaultPause = time.Minute
	longestPause = time.Hour
)

// site is the one way to a forge. The libraries have no token: it is added here, to requests
// for the forge's API alone. Their errors, caching and rate limits are thus alike too.
type site struct {
	host
	token string
	// api is the start of every URL that gets the token.
	api    string
	client *http.Client
	cache  *cache
	now    func() time.Time

	mu          sync.Mutex
	pausedUntil time.Time
}

func newSite(h host, token string, now func() time.Time) *site {
	s := &site{host: h, token: token, api: h.web() + "/api/", cache: newCache(), now: now}
	if h.kind.name == "github" && (h.address.Host == h.kind.public || strings.HasSuffix(h.address.Host, ".ghe.com")) {
		s.api = "https://api." + h.address.Host + "/"
	}
	s.client = &http.Client{Transport: s, Timeout: requestTimeout, CheckRedirect: s.checkRedirect}
	return s
}

func (s *site) isAPI(u *url.URL) bool {
	return strings.HasPrefix(u.Scheme+"://"+strings.ToLower(u.Host)+u.Path, s.api)
}

// checkRedirect follows a repository that was renamed, and a log to wherever the forge stores it.
func (s *site) checkRedirect(next *http.Request, via []*http.Request) error {
	stored := isLog(next.Context()) && (next.URL.Scheme == "https" || s.address.Scheme == "http")
	if len(via) > maxRedirects || next.Method != via[0].Method || !s.isAPI(next.URL) && !stored {
		return refusef("%s redirects to %s://%s%s; use the URL that it has now, here and in --forge",
			s.kind.title, next.URL.Scheme, next.URL.Host, next.URL.EscapedPath())
	}
	return nil
}

// RoundTrip returns an answer that has been read whole, or an error for one that says no.
func (s *site) RoundTrip(original *http.Request) (*http.Response, error) {
	request := original.Clone(original.Context())
	request.Header.Del("Private-Token")
	request.Header.Del("Authorization")
	request.Header.Set("User-Agent", "heddle")
	if s.isAPI(request.URL) {
		request.Header.Set("Authorization", "Bearer "+s.token)
	}
	if err := s.paused(); err != nil {
		return nil, err
	}
	cacheable := request.Method == http.MethodGet && !isLog(request.Context())
	known, isKnown := s.cache.get(request.URL.String())
	if cacheable && isKnown {
		request.Header.Set("If-None-Match", known.header.Get("ETag"))
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	body, err := readBody(request.Context(), response)
	if err != nil {
		return nil, err
	}
	limited := s.noteLimit(response, body)
	switch status := response.StatusCode; {
	case limited != nil:
		return nil, limited
	case status >= http.StatusBadRequest:
		return nil, answerError{kind: s.kind, status: status, message: s.messageOf(body)}
	case status == http.StatusNotModified && isKnown:
		response.StatusCode = http.StatusOK
		response.Header = known.header.Clone()
		body = known.body
	case status == http.StatusOK && cacheable && response.Header.Get("ETag") != "":
		s.cache.put(request.URL.String(), answer{header: response.Header.Clone(), body: body})
	}
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return response, nil
}

func readBody(ctx context.Context, response *http.Response) ([]byte, error) {
	defer response.Body.Close()
	if isLog(ctx) {
		return readEnd(response.Body)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes+1))
	if len(body) > maxAnswerBytes {
		return nil, fmt.Errorf("the forge's answer is over %d MiB", maxAnswerBytes>>20)
	}
	return body, err
}

// messageOf returns what an error's JSON says. A proxy's page says nothing of use.
func (s *site) messageOf(body []byte) string {
	var said struct {
		Message, Error any
		Description    any `json:"error_description"`
		Errors         any
	}
	_ = json.Unmarshal(body, &said)
	var parts []string
	for _, part := range []any{said.Message, said.Error, said.Description, said.Errors} {
		if part != nil && part != "" {
			parts = append(parts, fmt.Sprint(part))
		}
	}
	return s.quote(strings.Join(parts, ": "))
}

// quote makes a forge's words fit for an error. Some repeat a token that they do not know.
func (s *site) quote(text string) string {
	return plain.Line(cut(strings.ReplaceAll(text, s.token, "***"), 500))
}

func (s *site) paused() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.now().Before(s.pausedUntil) {
		return limitError{forge: s.kind.title, until: s.pausedUntil}
	}
	return nil
}

// noteLimit pauses the site if an answer asks for that. It returns an error if the answer is nothing else.
func (s *site) noteLimit(response *http.Response, body []byte) error {
	// GitHub's headers start with X-, and GitLab's do not.
	header := func(name string) string { return response.Header.Get("X-"+name) + response.Header.Get(name) }
	spent := header("RateLimit-Remaining") == "0"
	after := response.Header.Get("Retry-After")
	limited := response.StatusCode == http.StatusTooManyRequests || response.StatusCode == http.StatusForbidden &&
		(spent || after != "" || bytes.Contains(body, []byte("secondary-rate-limits")))
	if !limited && !spent {
		return nil
	}
	now, pause := s.now(), defaultPause
	if seconds, err := strconv.Atoi(after); err == nil {
		pause = time.Duration(min(seconds, 3600)) * time.Second
	} else if date, err := http.ParseTime(after); err == nil {
		pause = date.Sub(now)
	} else if reset, err := strconv.ParseInt(header("RateLimit-Reset"), 10, 64); err == nil && spent {
		pause = time.Unix(reset, 0).Sub(now)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if until := now.Add(min(max(pause, time.Second), longestPause)); until.After(s.pausedUntil) {
		s.pausedUntil = until
	}
	if limited {
		return limitError{forge: s.kind.title, until: s.pausedUntil}
	}
	return nil
}

// get is for what a library cannot fetch.
func (s *site) get(ctx context.Context, address string) ([]byte, error) {
	return s.send(ctx, http.MethodGet, address, nil)
}

func (s *site) send(ctx context.Context, method, address string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

// graphQL decodes a query's data. Only there do GitHub and GitLab tell who edited an issue.
func (s *site) graphQL(ctx context.Context, query string, variables map[string]any, data any) error {
	body, _ := json.Marshal(map[string]any{"query": query, "variables": variables})
	body, err := s.send(ctx, http.MethodPost, s.api+"graphql", body)
	if err != nil {
		return err
	}
	result := struct {
		Data   any
		Errors []struct{ Message string }
	}{Data: data}
	if err := json.Unmarshal(body, &result); err != nil {
		return err
	}
	if len(result.Errors) == 0 {
		return nil
	}
	if err := s.paused(); err != nil {
		return err
	}
	return errors.New(s.kind.title + " answered: " + s.quote(result.Errors[0].Message))
}
