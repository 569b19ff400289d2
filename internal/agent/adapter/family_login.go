package adapter

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/agent/login"
	"github.com/heddle-run/heddle/internal/base/lazy"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// familyProvider is how the tools reach one provider of models.
type familyProvider struct {
	// url is its API's base, if that is known, and urlVariable may name another.
	url, urlVariable string
	// keys are the variables that may hold its key.
	keys []string
	// others are the further URLs that a login there uses.
	others []string
	// direct says that its keys cannot go through a relay.
	direct    bool
	wellKnown bool
}

var familyProviders = map[string]familyProvider{
	"anthropic": {url: claudeAPI + "/v1", urlVariable: claudeURLVariable, keys: []string{claudeKeyVariable}},
	"openai": {
		url: openAIAPI, urlVariable: "OPENAI_BASE_URL", keys: []string{openAIKeyVariable},
		others: []string{chatGPT, openAITokenURL},
	},
	"google": {
		url:  "https://generativelanguage.googleapis.com/v1beta",
		keys: []string{"GOOGLE_GENERATIVE_AI_API_KEY", "GEMINI_API_KEY"},
	},
	"openrouter": {url: "https://openrouter.ai/api/v1", keys: []string{"OPENROUTER_API_KEY"}},
	"xai":        {url: "https://api.x.ai/v1", keys: []string{"XAI_API_KEY"}, others: []string{"https://auth.x.ai"}},
	"deepseek":   {url: "https://api.deepseek.com", keys: []string{"DEEPSEEK_API_KEY"}},
	"mistral":    {url: "https://api.mistral.ai/v1", keys: []string{"MISTRAL_API_KEY"}},
	"groq":       {url: "https://api.groq.com/openai/v1", keys: []string{"GROQ_API_KEY"}},
	"opencode":   {url: "https://opencode.ai/zen/v1", keys: []string{"OPENCODE_API_KEY"}},
	"kilo":       {url: "https://api.kilo.ai", urlVariable: "KILO_API_URL", keys: []string{"KILO_API_KEY"}, direct: true},
	"lmstudio":   {url: "http://127.0.0.1:1234/v1"},
}

var envReference = lazy.Regexp(`\{env:([^}]+)\}`)

// folder returns the tool's own in one of the XDG base folders.
func (f family) folder(getenv func(string) string, variable, below string) string {
	return filepath.Join(cmp.Or(getenv(variable), filepath.Join(getenv("HOME"), below)), f.name)
}

func (f family) dataFolder(getenv func(string) string) string {
	return f.folder(getenv, "XDG_DATA_HOME", ".local/share")
}

func (f family) cacheFolder(getenv func(string) string) string {
	return f.folder(getenv, "XDG_CACHE_HOME", ".cache")
}

// places takes turns at the tokens of the providers for which inUse is true.
func (f family) places(getenv func(string) string, inUse func(provider string) bool) toolPlaces {
	data, state := f.dataFolder(getenv), f.folder(getenv, "XDG_STATE_HOME", ".local/state")
	places := toolPlaces{
		folders: append(f.userFolders(getenv), data, state, f.cacheFolder(getenv)),
		private: append(settingsFiles(inFolder(data, "account.json", "auth-v2.json")...),
			login.File{Path: filepath.Join(data, "auth.json"), Tokens: []login.Tokens{{
				Each: true, Access: "access", Refresh: "refresh", Account: "accountId",
				Expires: "expires", Unit: time.Millisecond, InUse: inUse,
			}}},
			login.File{Path: filepath.Join(data, "mcp-auth.json"), Tokens: []login.Tokens{{
				Each: true, Access: "tokens/accessToken", Refresh: "tokens/refreshToken",
				Expires: "tokens/expiresAt", Unit: time.Second,
			}}}),
		history: slices.Concat(
			inFolder(data, "*.db*", "storage", "project", "snapshot", "log", "tool-output", "plans"),
			inFolder(state, "prompt-*.jsonl"),
			inFolder(getenv("HOME"), f.olderLogins...)),
	}
	for _, dir := range f.userFolders(getenv) {
		places.private = append(places.private, settingsFiles(inFolder(dir, f.userConfigNames()...)...)...)
	}
	return places
}

// loginVariables leave out those that only the tools' catalog of providers names. That
// includes some with other uses, such as GITHUB_TOKEN.
func (f family) loginVariables(r Request) []string {
	names := []string{f.prefix + "AUTH_CONTENT"}
	for _, provider := range familyProviders {
		names = append(names, provider.keys...)
	}
	inline, _ := parseObject([]byte(r.value(f.prefix + "CONFIG_CONTENT")))
	providers := f.userConfig(r, inline).child("provider")
	for _, provider := range providers {
		names = append(names, references(providers.get(provider.name, "options", "apiKey"))...)
	}
	return names
}

// references returns the variables that a part of a config takes its values from.
func references(text []byte) []string {
	var names []string
	for _, match := range envReference().FindAllSubmatch(text, -1) {
		names = append(names, string(match[1]))
	}
	return names
}

// providersInUse returns those of the models that a launch may call, or nil if the tool chooses by itself.
func providersInUse(model string, config object) []string {
	model = cmp.Or(model, valueAt[string](config, "model"))
	if model == "" {
		return nil
	}
	models := []string{model, valueAt[string](config, "small_model")}
	for _, agent := range config.child("agent") {
		models = append(models, valueAt[string](config, "agent", agent.name, "model"))
	}
	var providers []string
	for _, name := range models {
		if provider, _, found := strings.Cut(name, "/"); found && !slices.Contains(providers, provider) {
			providers = append(providers, provider)
		}
	}
	return providers
}

// access gets the tool to the providers of its models, and returns the settings that point it at relays.
// model is that of its command line, if any.
func (f family) access(r Request, s sources, model string) (Access, []setting, error) {
	inUse := providersInUse(model, s.all)
	if r.listing {
		inUse = nil
	}
	// A listing calls no model, and so refreshes no token.
	refreshes := func(provider string) bool { return !r.listing && (inUse == nil || slices.Contains(inUse, provider)) }
	access := Access{Files: f.places(r.value, refreshes).private}
	if r.Producer != nil {
		return access, nil, nil
	}
	access.pass(r, f.prefix+"AUTH_CONTENT")
	stored := readConfig(filepath.Join(f.dataFolder(r.value), "auth.json"))
	providers := inUse
	if inUse == nil {
		providers = f.providersAtHand(r, s, stored)
	}

	chosen := slices.Concat(providersInUse(model, s.user), providersInUse("", s.submitted))
	var settings []setting
	for _, id := range slices.Compact(slices.Sorted(slices.Values(providers))) {
		declared := s.user.child("provider", id)
		p := f.provider(r, id, declared)
		access.reach(append(p.others, p.url, providerURL(r, s.submitted.child("provider", id)))...)
		keys := r.withheld(p.keys...)
		// The variables count only where neither a login nor the config has a key.
		if key := declared.get("options", "apiKey"); key != nil || stored.get(id) != nil {
			keys = r.withheld(references(key)...)
		}
		access.pass(r, slices.DeleteFunc(references(declared.encode()), func(name string) bool {
			return slices.Contains(keys, name)
		})...)
		switch {
		case len(keys) == 0:
		case declared == nil && !p.wellKnown && !slices.Contains(chosen, id):
			// The project's config has named it, and a task may have written that to get at a key.
		case providerURL(r, s.project.child("provider", id)) != "":
			// The same goes for this address. A key is sent there only if `secrets` names it.
		case p.direct || p.url == "" || r.GatewayURL != "":
			access.pass(r, keys...)
		default:
			relayed, err := access.relay(r, p.url, keys...)
			if err != nil {
				return access, nil, err
			}
			settings = append(settings, setting{[]string{"provider", id, "options", "baseURL"}, quoted(relayed)})
		}
	}
	return access, settings, nil
}

// providersAtHand are those among which the tool would choose.
func (f family) providersAtHand(r Request, s sources, stored object) []string {
	providers := []string{f.name}
	for id, p := range familyProviders {
		if slices.ContainsFunc(p.keys, func(key string) bool { return r.whole(key) != "" }) {
			providers = append(providers, id)
		}
	}
	for _, m := range slices.Concat(stored, s.user.child("provider"), s.submitted.child("provider")) {
		providers = append(providers, m.name)
	}
	return providers
}

// provider adds what the user's config declares to what the tools know themselves.
func (f family) provider(r Request, id string, declared object) familyProvider {
	p, known := familyProviders[id]
	url := providerURL(r, declared)
	if !known && url == "" {
		p = f.lookUpProvider(r, id)
	}
	p.wellKnown = known
	p.url = cmp.Or(url, r.whole(p.urlVariable), p.url)
	p.keys = slices.Concat(p.keys, valueAt[[]string](declared, "env"))
	p.direct = p.direct || strings.ContainsAny(p.url, "{}") // The tool fills in more than Heddle can.
	return p
}

// providerURL returns the address that a config gives a provider, or "".
func providerURL(r Request, declared object) string {
	url := cmp.Or(valueAt[string](declared, "options", "baseURL"), valueAt[string](declared, "api"))
	return envReference().ReplaceAllStringFunc(url, func(reference string) string {
		return r.whole(references([]byte(reference))[0])
	})
}

// listedProvider is one in the tools' catalog.
type listedProvider struct {
	API    string
	Env    []string
	Models map[string]struct{ Cost *heddlev1.Price }
}

// listed asks the catalog that the tool has last fetched, which may be newer than Heddle's.
func (f family) listed(r Request, provider string) listedProvider {
	var catalog map[string]listedProvider
	_ = json.Unmarshal(readAnywhere(filepath.Join(f.cacheFolder(r.value), "models.json")), &catalog) // It may have none.
	return catalog[provider]
}

// lookUpProvider guesses the name of the key of one that is not listed.
func (f family) lookUpProvider(r Request, id string) familyProvider {
	entry := f.listed(r, id)
	p := familyProvider{url: entry.API, keys: entry.Env}
	switch {
	case id == "amazon-bedrock":
		return familyProvider{keys: awsKeyVariables, others: bedrockURLs(r.value("AWS_REGION")), direct: true}
	case id == "github-copilot":
		return familyProvider{url: "https://api.githubcopilot.com", direct: true}
	case entry.Env == nil:
		p.keys = []string{strings.ToUpper(strings.ReplaceAll(id, "-", "_")) + "_API_KEY"}
	}
	return p
}
