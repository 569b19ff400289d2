package roster

import (
	"cmp"
	_ "embed"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

//go:embed providers.csv
var providerTable string

// Provider is an endpoint, and the variable of its key if it takes one.
type Provider struct {
	Name, Title, BaseURL, KeyEnv string
	// API is unset for one that is not well known.
	API           heddlev1.ModelApi
	modelPrefixes []string
}

// Providers are the well-known ones.
type Providers []Provider

// WellKnown returns them, at the addresses that the environment gives.
func WellKnown(getenv func(string) string) (all Providers) {
	for _, row := range rowsOf(providerTable) {
		api, _ := words.Parse[heddlev1.ModelApi](row[6]) // A test reads every row.
		all = append(all, Provider{
			Name: row[0], Title: row[1], BaseURL: cmp.Or(getenv(row[3]), row[2]), KeyEnv: row[4],
			API: api, modelPrefixes: strings.Fields(row[5]),
		})
	}
	return all
}

// usualProviders are at their usual addresses, which are the same on every host.
var usualProviders = sync.OnceValue(func() Providers { return WellKnown(func(string) string { return "" }) })

// APIOf returns the API that a producer speaks. Ask before its address is replaced by a relay's.
func APIOf(p *heddlev1.Producer) heddlev1.ModelApi {
	known, _ := usualProviders().find(func(known Provider) bool { return known.BaseURL == p.GetBaseUrl() })
	return cmp.Or(p.GetApi(), known.API, heddlev1.ModelApi_MODEL_API_CHAT)
}

func (all Providers) find(matches func(Provider) bool) (Provider, bool) {
	if i := slices.IndexFunc(all, matches); i >= 0 {
		return all[i], true
	}
	return Provider{}, false
}

// Names lists what Named takes.
func (all Providers) Names() (names []string) {
	for _, p := range all {
		names = append(names, p.Name)
	}
	return names
}

// Named finds a provider whatever the letter case and punctuation.
func (all Providers) Named(name string) (Provider, bool) {
	letters := func(text string) string { return strings.Join(Words(text), "") }
	return all.find(func(p Provider) bool { return letters(p.Name) == letters(name) })
}

// At returns the provider at an address, or else one that is called by its host.
func (all Providers) At(baseURL string) Provider {
	address, _ := CleanBaseURL(baseURL)
	known, found := all.find(func(p Provider) bool { return p.BaseURL == address })
	if parsed, err := url.Parse(address); !found && err == nil {
		known.Title = parsed.Host
	}
	known.BaseURL = baseURL
	return known
}

// serving guesses who serves a model, and returns the id that it takes there.
func (all Providers) serving(model string) (_ Provider, id string, found bool) {
	makes := func(p Provider, id string) bool {
		return slices.ContainsFunc(p.modelPrefixes, func(prefix string) bool {
			return strings.HasPrefix(strings.ToLower(id), prefix) && namesFamily(strings.ToLower(id), prefix)
		})
	}
	named := func(name string) (Provider, string, bool) {
		p, found := all.Named(name)
		return p, model, found
	}
	if strings.Contains(model, "/") && strings.HasSuffix(model, ":free") && !strings.HasPrefix(model, "openrouter") {
		return named("openrouter")
	}
	if i := strings.IndexAny(model, "/:"); i > 0 {
		// A maker's name before an open model, as in openai/gpt-oss-20b, does not say who serves it.
		if p, found := all.Named(model[:i]); found && (len(p.modelPrefixes) == 0 || makes(p, model[i+1:])) {
			return p, model[i+1:], true
		}
	}
	if strings.Contains(model, "/") {
		return Provider{}, model, false
	}
	if strings.Count(model, ":") == 1 && !strings.HasPrefix(model, "ft:") {
		return named("ollama")
	}
	p, found := all.find(func(p Provider) bool { return makes(p, model) })
	return p, model, found
}

// CleanBaseURL checks an address, and returns it as the roster would keep it.
func CleanBaseURL(text string) (string, error) {
	p, _ := Complete(&heddlev1.Producer{BaseUrl: text})
	return p.GetBaseUrl(), checkBaseURL(p.GetBaseUrl())
}

// KeyEnvFor makes up a variable for the key of an address.
func KeyEnvFor(baseURL string) string {
	const maxHostBytes, maxPartBytes = 32, 16
	var host string
	if parsed, err := url.Parse(baseURL); err == nil {
		host = strings.TrimPrefix(parsed.Host, "api.")
	}
	parts := strings.FieldsFunc(host, func(r rune) bool { return r > unicode.MaxASCII || !isWordPart(r) })
	for i, part := range parts {
		parts[i] = part[:min(len(part), maxPartBytes)] // A longer one would look like a key.
	}
	host = strings.ToUpper(strings.Join(parts, "_"))
	host = host[:min(len(host), maxHostBytes)]
	if host == "" || unicode.IsDigit(rune(host[0])) {
		host = "HOST_" + host
	}
	return host + "_API_KEY"
}

// NameFor derives a name for a model's producer that none of the others has.
func NameFor(model string, others []*heddlev1.Producer) string {
	const maxStemRunes = 40
	parts := strings.FieldsFunc(strings.ToLower(lastSegment(model)), func(r rune) bool {
		return r > unicode.MaxASCII || !isWordPart(r) && r != '.'
	})
	stem := cmp.Or(strings.Trim(fmt.Sprintf("%.*s", maxStemRunes, strings.Join(parts, "-")), ".-"), "producer")
	name := stem
	hasName := func(p *heddlev1.Producer) bool { return strings.EqualFold(p.GetName(), name) }
	for n := 2; slices.ContainsFunc(others, hasName); n++ {
		name = fmt.Sprint(stem, "-", n)
	}
	return name
}

// Lists reports whether an endpoint's listing has a model. Google puts "models/"
// before an id, Ollama ":latest" after one, and Anthropic a date.
func Lists(listing []string, model string) bool {
	return slices.ContainsFunc(listing, func(id string) bool {
		date, extends := strings.CutPrefix(id, model+"-")
		dated := extends && len(date) == len("20251001") && strings.Trim(date, "0123456789") == ""
		return id == model || dated || id == "models/"+model || id == model+":latest"
	})
}

// looksLikeKey spots the long random run that a key has and a name has not.
func looksLikeKey(name string) bool {
	const randomRun = 20
	return slices.ContainsFunc(strings.Split(name, "_"), func(part string) bool {
		return len(part) >= randomRun &&
			(strings.ContainsFunc(part, unicode.IsDigit) || strings.ContainsFunc(part, unicode.IsLower))
	})
}
