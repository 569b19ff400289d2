package adapter

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/internal/agent/login"
)

// This file has what the adapters share in getting a tool to its own model. The rest is in
// the files that end in login.

// Keyring has the variables that a task does not get, among which may be its tool's login.
type Keyring interface {
	// Withheld returns the value of such a variable, or "".
	Withheld(name string) string
	// IsProducers reports whether one of them is there for a producer's sake.
	IsProducers(name string) bool
	// Relay returns a URL that leads to another for as long as the launch lasts, and what to
	// send there in place of each key.
	Relay(url string, keys ...string) (relayed string, standIns []string, _ error)
	// Broker returns a URL at which the tokens in a file are refreshed, one launch at a time. It
	// is empty if the file has none.
	Broker(file login.File, tokenURL string) (string, error)
	// Listen returns a URL at which the tool alone reaches a handler. It is empty if there can be none.
	Listen(http.Handler) (string, error)
	// Failure says why the latest call through a relay did not arrive, or is empty.
	Failure() string
}

// noKeys is the Keyring of a Request that has none.
type noKeys struct{ Keyring }

func (noKeys) Withheld(string) string                    { return "" }
func (noKeys) Broker(login.File, string) (string, error) { return "", nil }
func (noKeys) Listen(http.Handler) (string, error)       { return "", nil }
func (noKeys) Failure() string                           { return "" }

// Access is what a launch needs from outside its sandbox to reach its model.
type Access struct {
	// Endpoints are the URLs that the tool may call by its user's settings, or by default.
	Endpoints []string
	// Files are the tool's login and private settings.
	Files []login.File

	// env has its login's variables, or their stand-ins.
	env []string
	// relayed says that a provider of the tool's own is reached through a relay.
	relayed bool
}

// LoginVariables names the variables in which a tool would find its model's key, given its user's
// settings. They are for its launch alone.
func LoginVariables(tool string, env []string) []string {
	if names := TraitsOf(tool).loginVariables; names != nil {
		return names(Request{Env: env, Keys: noKeys{}})
	}
	return nil
}

// value returns a variable of the launch, or "".
func (r Request) value(name string) string { return environ.Lookup(r.Env, name) }

// whole is value for a variable that may have been withheld, or lost its password.
func (r Request) whole(name string) string {
	if value := r.Keys.Withheld(name); value != "" {
		return value
	}
	return r.value(name)
}

// withheld returns those of the names that the runner has, and the task has not.
func (r Request) withheld(names ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return r.Keys.Withheld(name) == "" })
}

// pass gives the tool variables as they are, where it cannot be pointed at a relay.
func (a *Access) pass(r Request, names ...string) {
	for _, name := range r.withheld(names...) {
		a.env = append(a.env, name+"="+r.Keys.Withheld(name))
	}
}

// relay gives the tool stand-ins for withheld variables, and returns the URL that takes them.
func (a *Access) relay(r Request, endpoint string, names ...string) (string, error) {
	keys := make([]string, len(names))
	for i, name := range names {
		keys[i] = strings.TrimSpace(r.Keys.Withheld(name))
	}
	relayed, standIns, err := r.Keys.Relay(endpoint, keys...)
	if err != nil {
		return "", new(failedf("the key in %s cannot be used: %v", strings.Join(names, ", "), err))
	}
	for i, name := range names {
		a.env = append(a.env, name+"="+standIns[i])
	}
	a.relayed = true
	return relayed, nil
}

// reach adds those of the texts that are URLs to the Endpoints.
func (a *Access) reach(texts ...string) {
	for _, text := range texts {
		address, err := url.Parse(strings.TrimSpace(text))
		if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
			continue
		}
		if origin := address.Scheme + "://" + address.Host; !slices.Contains(a.Endpoints, origin) {
			a.Endpoints = append(a.Endpoints, origin)
		}
	}
}

// networkVariables say how a tool reaches the network. The sandbox and the relay go by them too.
var networkVariables = []string{
	"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy", "NO_PROXY", "no_proxy",
	"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS",
}

// adopt makes variables of those that a tool would take from its user's settings.
func (a *Access) adopt(setting func(name string) string) {
	for _, name := range networkVariables {
		if value := setting(name); value != "" {
			a.env = append(a.env, name+"="+value)
		}
	}
}

func always(string) bool { return true }
