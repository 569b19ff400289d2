// Package login owns a tool's private files while the tool is confined: the copies that its
// launch gets, and the refreshed tokens that go back to the host.
//
// A refresh token works once. So one that a launch has redeemed must be replaced on the host
// and in every other launch, and two launches must not redeem it at the same time.
package login

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
)

const (
	// dueBefore is how long before its end a tool may refresh a token of its own accord.
	dueBefore = 6 * time.Minute
	// soonBefore is how long before its end one launch is made to refresh it, ahead of the others.
	soonBefore = 20 * time.Minute

	maxTokenBytes = 16 << 10
)

// File is one that only its own tool may read.
type File struct {
	Path string
	// Tokens is empty for a file of which nothing goes back to the host.
	Tokens []Tokens
}

// Tokens says where a JSON file keeps OAuth tokens.
type Tokens struct {
	// In is the path of the object that has them. With Each, every member of that is one.
	In   []string
	Each bool
	// The rest name its fields, with "/" between levels. Only Access and Refresh are required.
	Access, Refresh, ID, Account string
	// Expires counts in Unit since 1970. Without it, the access token is a JWT that tells.
	Expires string
	Unit    time.Duration
	// Stamp is another time that changes with each refresh.
	Stamp string
	// InUse, if set, reports whether a launch will refresh the named object's token once that is
	// due. Launches take turns at those.
	InUse func(name string) bool
}

// document is a JSON object.
type document map[string]any

// parse returns nil for anything else.
func parse(text []byte) document {
	var d document
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&d) != nil {
		return nil
	}
	return d
}

func (d document) encode() []byte {
	text, _ := json.MarshalIndent(d, "", "  ") // It holds only what was decoded, and strings.
	return text
}

func (d document) child(path ...string) document {
	for _, name := range path {
		d, _ = d[name].(map[string]any)
	}
	return d
}

// grant is the tokens of one account at one provider, as part of a document.
type grant struct {
	format Tokens
	path   []string
	fields document
}

// grants returns those in d that can be refreshed.
func (f File) grants(d document) []grant {
	var all []grant
	for _, format := range f.Tokens {
		paths := [][]string{format.In}
		if format.Each {
			paths = nil
			for _, name := range slices.Sorted(maps.Keys(d.child(format.In...))) {
				paths = append(paths, append(slices.Clone(format.In), name))
			}
		}
		for _, path := range paths {
			if g := (grant{format: format, path: path}).in(d); g.refresh() != "" {
				all = append(all, g)
			}
		}
	}
	return all
}

// in returns what another document has in the same place.
func (g grant) in(d document) grant {
	g.fields = d.child(g.path...)
	return g
}

func (g grant) locate(field string) (parent document, name string) {
	if field == "" {
		return nil, ""
	}
	path := strings.Split(field, "/")
	return g.fields.child(path[:len(path)-1]...), path[len(path)-1]
}

func (g grant) get(field string) any {
	parent, name := g.locate(field)
	return parent[name]
}

func (g grant) set(field string, value any) {
	if parent, name := g.locate(field); parent != nil && value != nil {
		parent[name] = value
	}
}

func (g grant) text(field string) string {
	text, _ := g.get(field).(string)
	return text
}

func (g grant) access() string  { return g.text(g.format.Access) }
func (g grant) refresh() string { return g.text(g.format.Refresh) }

func (g grant) sameTokens(other grant) bool {
	return g.access() == other.access() && g.refresh() == other.refresh()
}

func (g grant) inUse() bool {
	return g.format.InUse != nil && len(g.path) > 0 && g.format.InUse(g.path[len(g.path)-1])
}

// expires is zero if that is not known.
func (g grant) expires() time.Time {
	number, unit := claims(g.access())["exp"], time.Second
	if g.format.Expires != "" {
		number, unit = g.get(g.format.Expires), g.format.Unit
	}
	text, _ := number.(json.Number)
	count, err := text.Float64()
	if err != nil {
		return time.Time{}
	}
	return time.UnixMilli(int64(count * float64(unit.Milliseconds())))
}

func (g grant) endsWithin(d time.Duration, now time.Time) bool {
	end := g.expires()
	return !end.IsZero() && end.Before(now.Add(d))
}

// claims returns what a token says of itself, if it is a JWT.
func claims(token string) document {
	parts := strings.Split(token, ".")
	if len(parts) != 3 {
		return nil
	}
	payload, _ := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	return parse(payload)
}

// account returns each thing that tells whose tokens they are, or "" in its place.
func (g grant) account() []string {
	marks := []string{g.text(g.format.Account)}
	for _, token := range []string{g.access(), g.text(g.format.ID)} {
		all := claims(token)
		user, _ := all["sub"].(string)
		workspace, _ := all.child("https://api.openai.com/auth")["chatgpt_account_id"].(string)
		marks = append(marks, user, workspace)
	}
	return marks
}

// isRefreshOf reports whether g, which a task may have written, can be what a refresh made of old.
func (g grant) isRefreshOf(old grant, now time.Time) bool {
	if g.sameTokens(old) || !isToken(g.access()) || !isToken(g.refresh()) || g.expires().Before(old.expires()) {
		return false
	}
	if id := g.get(g.format.ID); id != nil && !isToken(g.text(g.format.ID)) {
		return false
	}
	identified, marks := false, g.account()
	for i, mark := range old.account() {
		if mark != "" && mark != marks[i] {
			return false
		}
		identified = identified || mark != ""
	}
	// Tokens that do not say whose they are count only when a refresh was to be expected.
	return identified || old.expires().IsZero() || old.endsWithin(soonBefore, now)
}

func isToken(text string) bool {
	return text != "" && len(text) <= maxTokenBytes && !strings.ContainsFunc(text, unicode.IsControl)
}

// take copies what a refresh changes, and nothing else.
func (g grant) take(fresh grant) {
	for _, field := range []string{g.format.Access, g.format.Refresh, g.format.ID} {
		g.set(field, fresh.get(field))
	}
	for _, field := range []string{g.format.Expires, g.format.Stamp} {
		_, isNumber := fresh.get(field).(json.Number)
		if _, err := time.Parse(time.RFC3339, fresh.text(field)); isNumber || err == nil {
			g.set(field, fresh.get(field))
		}
	}
}
