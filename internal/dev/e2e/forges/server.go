package forges

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// Quota is what GitHub gives a user in an hour.
const Quota = 5000

// Server is a GitHub Enterprise or a GitLab, on loopback. It has no git, and its clock moves
// only by Pass, and by a second with each change.
type Server struct {
	// URL has no slash at its end. GitLab's has a subpath.
	URL string

	t        testing.TB
	isGitHub bool
	// store is another origin, to which logs are redirected.
	store *httptest.Server

	mu      sync.Mutex
	now     time.Time
	lastID  int64
	users   map[string]*user
	tokens  map[string]token
	repos   map[string]*Repo
	logs    map[string]string
	usage   Usage
	minutes map[time.Time]int
	reset   time.Time
	left    int
	// intercept may answer a request itself, and reports whether it has.
	intercept func(w http.ResponseWriter, r *http.Request, serve func(http.ResponseWriter)) bool
}

// Usage is what the API has been asked, as GitHub counts it.
type Usage struct {
	Requests int
	// Paid leaves out those that were answered 304.
	Paid int
	// BusiestMinute is in the points of the secondary limit: one for a read, and five for a write.
	BusiestMinute int
}

type user struct {
	id         int64
	name       string
	firstToken string
}

type token struct {
	user   *user
	scopes []string
}

type object = map[string]any

// call is a request of a user who has signed in.
type call struct {
	*http.Request
	token
	header http.Header
	// fields are the request's JSON.
	fields object
}

func (c *call) text(field string) string {
	text, _ := c.fields[field].(string)
	return text
}

func (c *call) number() uint64 {
	number, _ := strconv.ParseUint(c.PathValue("number"), 10, 64)
	return number
}

// handler returns a status, and what to send as JSON.
type handler func(c *call) (int, any)

func start(t testing.TB, isGitHub bool, subpath string, routes func(*Server) map[string]handler) *Server {
	s := &Server{
		t: t, isGitHub: isGitHub, now: time.Now().UTC().Truncate(time.Second), users: map[string]*user{},
		tokens: map[string]token{}, repos: map[string]*Repo{}, logs: map[string]string{}, minutes: map[time.Time]int{},
	}
	mux := http.NewServeMux()
	for pattern, handle := range routes(s) {
		mux.HandleFunc(strings.Replace(pattern, " ", " "+subpath, 1), func(w http.ResponseWriter, r *http.Request) {
			s.mu.Lock()
			intercept := s.intercept
			s.usage.Requests++
			s.mu.Unlock()
			serve := func(w http.ResponseWriter) { s.serve(w, r, handle) }
			if intercept == nil || !intercept(w, r, serve) {
				serve(w)
			}
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("the API has no %s %s", r.Method, r.URL)
		http.NotFound(w, r)
	})
	api := httptest.NewServer(mux)
	s.URL, s.store = api.URL+subpath, httptest.NewServer(http.HandlerFunc(s.serveLog))
	t.Cleanup(api.Close)
	t.Cleanup(s.store.Close)
	return s
}

func (s *Server) serveLog(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.Header.Get("Authorization")+r.Header.Get("Private-Token") != "" {
		s.t.Errorf("the store of logs was sent a token")
	}
	log, ok := s.logs[r.URL.Path]
	if !ok {
		s.t.Errorf("%s was fetched, which is no log", r.URL)
	}
	fmt.Fprint(w, log)
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request, handle handler) {
	s.mu.Lock()
	defer s.mu.Unlock()
	status, answer := s.answer(&call{Request: r, header: w.Header()}, handle)
	body, err := json.Marshal(answer)
	if err != nil {
		s.t.Error(err)
	}
	w.Header().Set("Content-Type", "application/json")
	if r.Method == http.MethodGet && status == http.StatusOK {
		tag := fmt.Sprintf(`W/"%x"`, sha256.Sum256(body))
		w.Header().Set("ETag", tag)
		if r.Header.Get("If-None-Match") == tag {
			status = http.StatusNotModified
		}
	}
	if s.left > 0 && (status != http.StatusNotModified || !s.isGitHub) {
		s.usage.Paid++
		s.left--
	}
	prefix := map[bool]string{true: "X-"}[s.isGitHub]
	w.Header().Set(prefix+"RateLimit-Remaining", strconv.Itoa(s.left))
	w.Header().Set(prefix+"RateLimit-Reset", strconv.FormatInt(s.reset.Unix(), 10))
	w.WriteHeader(status)
	_, _ = w.Write(body) // A 304 takes none.
}

func (s *Server) answer(c *call, handle handler) (int, any) {
	if !s.now.Before(s.reset) {
		s.reset, s.left = s.now.Add(time.Hour), Quota
	}
	isRead := c.Method == http.MethodGet || strings.HasSuffix(c.URL.Path, "/graphql")
	minute := s.now.Truncate(time.Minute)
	s.minutes[minute] += map[bool]int{true: 1, false: 5}[isRead]
	s.usage.BusiestMinute = max(s.usage.BusiestMinute, s.minutes[minute])

	var known bool
	if c.token, known = s.tokens[strings.TrimPrefix(c.Header.Get("Authorization"), "Bearer ")]; !known {
		return http.StatusUnauthorized, message("Bad credentials")
	}
	switch {
	case s.left == 0 && s.isGitHub:
		return http.StatusForbidden, message("API rate limit exceeded")
	case s.left == 0:
		c.header.Set("Retry-After", strconv.Itoa(int(s.reset.Sub(s.now).Seconds())))
		return http.StatusTooManyRequests, message("Retry later")
	case s.isGitHub:
		c.header.Set("X-OAuth-Scopes", strings.Join(c.scopes, ", "))
	}
	if !isRead && c.scopes[0] != s.fullScope() {
		return http.StatusForbidden, object{"error": "insufficient_scope"}
	}
	if c.Method != http.MethodGet && json.NewDecoder(c.Body).Decode(&c.fields) != nil {
		return http.StatusBadRequest, message("Problems parsing JSON")
	}
	return handle(c)
}

func message(text string) object { return object{"message": text} }

func notFound() (int, any) { return http.StatusNotFound, message("Not Found") }

// paged returns the page that a call asks for, and sets the forge's headers for the next.
func paged[T any](s *Server, c *call, all []T, show func(T) object) []object {
	query := c.URL.Query()
	size, err := strconv.Atoi(query.Get("per_page"))
	if err != nil {
		size = map[bool]int{true: 30, false: 20}[s.isGitHub]
	}
	page, _ := strconv.Atoi(query.Get("page"))
	size, page = min(size, 100), max(page, 1)
	if page*size < len(all) {
		query.Set("page", strconv.Itoa(page+1))
		c.header.Set("Link", fmt.Sprintf(`<http://%s%s?%s>; rel="next"`, c.Host, c.URL.EscapedPath(), query.Encode()))
		if !s.isGitHub {
			c.header.Set("X-Next-Page", query.Get("page"))
		}
	}
	return shown(all[min((page-1)*size, len(all)):min(page*size, len(all))], show)
}

func shown[T any](all []T, show func(T) object) []object {
	objects := []object{}
	for _, item := range all {
		objects = append(objects, show(item))
	}
	return objects
}

func where[T any](all []T, keep func(T) bool) (kept []T) {
	for _, item := range all {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func (s *Server) lock() func() {
	s.mu.Lock()
	return s.mu.Unlock
}

func (s *Server) nextID() int64 {
	s.lastID++
	return s.lastID
}

// tick gives a change a second of its own.
func (s *Server) tick() time.Time {
	s.now = s.now.Add(time.Second)
	return s.now
}

// Flag is the value of a runner's --forge.
func (s *Server) Flag() string {
	return map[bool]string{true: "github=", false: "gitlab="}[s.isGitHub] + s.URL
}

func (s *Server) fullScope() string { return map[bool]string{true: "repo", false: "api"}[s.isGitHub] }

func (s *Server) user(name string) *user {
	if s.users[name] == nil {
		u := &user{id: s.nextID(), name: name, firstToken: rand.Text()}
		s.users[name], s.tokens[u.firstToken] = u, token{u, []string{s.fullScope()}}
	}
	return s.users[name]
}

// Token returns a user's token with all the scopes that Heddle needs. The first call makes the user.
func (s *Server) Token(name string) string {
	defer s.lock()()
	return s.user(name).firstToken
}

// NewToken makes one more token, with at least one scope.
func (s *Server) NewToken(name string, scopes ...string) string {
	defer s.lock()()
	text := rand.Text()
	s.tokens[text] = token{s.user(name), scopes}
	return text
}

// Now is the server's time.
func (s *Server) Now() time.Time {
	defer s.lock()()
	return s.now
}

// Pass moves the clock on.
func (s *Server) Pass(d time.Duration) {
	defer s.lock()()
	s.now = s.now.Add(d)
}

// Usage returns the counts since the start.
func (s *Server) Usage() Usage {
	defer s.lock()()
	return s.usage
}

// Exhaust spends the quota, until a while from now.
func (s *Server) Exhaust(d time.Duration) {
	defer s.lock()()
	s.left, s.reset = 0, s.now.Add(d)
}

// Intercept puts a fault before the API, or with nil takes it away. The fault reports whether
// it has answered. With serve it can have the request carried out.
func (s *Server) Intercept(fault func(w http.ResponseWriter, r *http.Request, serve func(http.ResponseWriter)) bool) {
	defer s.lock()()
	s.intercept = fault
}
