package web

import (
	"context"
	"crypto/subtle"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strconv"
)

// door decides who comes in. The page on loopback has one kind, and the team's page another.
type door interface {
	// ownHost reports whether a request's Host names this page, and ownOrigin whether its Origin does.
	ownHost(r *http.Request) bool
	ownOrigin(r *http.Request) bool
	// admit returns who holds a token, and a context in which calls to the controller are theirs.
	admit(ctx context.Context, token string) (context.Context, person, error)
	// stay returns a context that ends as soon as that token no longer admits anybody.
	stay(ctx context.Context, token string) (_ context.Context, leave func(), _ error)
}

// person is whom the page acts for.
type person struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	// SignedIn says that they can sign out.
	SignedIn bool `json:"signedIn,omitempty"`
}

// turnedAway is an error that tells a browser how to get in.
type turnedAway string

func (e turnedAway) Error() string { return string(e) }

func isTurnedAway(err error) bool {
	_, is := errors.AsType[turnedAway](err)
	return is
}

// loopbackDoor lets in whoever has the token of this launch, as the user who launched it.
type loopbackDoor struct {
	address *net.TCPAddr
	token   string
	user    func() person
}

func (d loopbackDoor) ownHost(r *http.Request) bool {
	host := r.Host
	if _, _, err := net.SplitHostPort(host); err != nil {
		host += ":80"
	}
	return host == d.address.String() || host == "localhost:"+strconv.Itoa(d.address.Port)
}

func (loopbackDoor) ownOrigin(r *http.Request) bool {
	return r.Header.Get("Origin") == "http://"+r.Host
}

func (d loopbackDoor) admit(ctx context.Context, token string) (context.Context, person, error) {
	if subtle.ConstantTimeCompare([]byte(token), []byte(d.token)) != 1 {
		return nil, person{}, turnedAway(
			"Open the whole address that `heddle ui` printed. Its token changes with each launch.")
	}
	return ctx, d.user(), nil
}

func (loopbackDoor) stay(ctx context.Context, _ string) (context.Context, func(), error) {
	return ctx, func() {}, nil
}

// LinkURL leads to a run on the team's page, or to its start for an empty id, and offers to sign in
// there. The link is in the fragment, which reaches neither a proxy's log nor a chat's preview.
func LinkURL(page, runID, link string) string {
	return page + StartPath(runID) + "#link=" + url.QueryEscape(link)
}

// StartPath is that of a run, or of the page's start for an empty id.
func StartPath(runID string) string {
	if runID == "" {
		return "/"
	}
	return runPath(runID)
}
