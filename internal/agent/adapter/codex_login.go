package adapter

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/internal/agent/login"
	"github.com/heddle-run/heddle/internal/base/lazy"
)

const (
	codexKeyVariable     = "CODEX_API_KEY"
	codexRefreshVariable = "CODEX_REFRESH_TOKEN_URL_OVERRIDE"
	openAIKeyVariable    = "OPENAI_API_KEY"
	openAIAPI            = "https://api.openai.com/v1"
	openAITokenURL       = "https://auth.openai.com/oauth/token"
	chatGPT              = "https://chatgpt.com"
)

// codexLocalPorts are those of the providers that it knows without a config.
var codexLocalPorts = map[string]string{"ollama": "11434", "lmstudio": "1234"}

// tomlBareKey matches a name that can be part of the path in a -c setting.
var tomlBareKey = lazy.Regexp(`^[\w-]+$`)

func codexHome(getenv func(string) string) string {
	return cmp.Or(getenv("CODEX_HOME"), filepath.Join(getenv("HOME"), ".codex"))
}

func codexLogin(home string) login.File {
	return login.File{Path: filepath.Join(home, "auth.json"), Tokens: []login.Tokens{{
		Access: "tokens/access_token", Refresh: "tokens/refresh_token", ID: "tokens/id_token",
		Account: "tokens/account_id", Stamp: "last_refresh",
	}}}
}

func codexPlaces(getenv func(string) string) toolPlaces {
	home := codexHome(getenv)
	servers := login.File{Path: filepath.Join(home, ".credentials.json"), Tokens: []login.Tokens{{
		Each: true, Access: "access_token", Refresh: "refresh_token", Expires: "expires_at", Unit: time.Millisecond,
	}}}
	settings := slices.Concat(inFolder(home, "config.toml", ".env"), expand(filepath.Join(home, "*.config.toml")))
	places := toolPlaces{
		folders: []string{home},
		private: append(settingsFiles(settings...), codexLogin(home), servers),
		history: inFolder(home,
			"sessions", "archived_sessions", "history.jsonl", "session_index.jsonl", "shell_snapshots", "log",
			"memories", "secrets", "*.sqlite*"),
	}
	if databases := getenv("CODEX_SQLITE_HOME"); databases != "" {
		places.folders = append(places.folders, databases)
		places.history = append(places.history, filepath.Join(databases, "*.sqlite*"))
	}
	return places
}

// readCodexConfig returns what the machine's, the user's and the command line's settings come to.
// A project's own config cannot choose a provider.
func readCodexConfig(r Request, args commandLine) object {
	home := codexHome(r.value)
	config := parseTOML(readAnywhere("/etc/codex/config.toml"))
	config.merge(parseTOML(readAnywhere(filepath.Join(home, "config.toml"))))
	if profile, chosen := args.value("-p", "--profile"); chosen {
		config.merge(parseTOML(readAnywhere(filepath.Join(home, profile+".config.toml"))))
	}
	for _, setting := range args.values("-c", "--config") {
		parsed := parseTOML([]byte(setting))
		if key, value, _ := strings.Cut(setting, "="); parsed == nil {
			parsed = parseTOML([]byte(key + "=" + quoted(value))) // As the tool takes what is no TOML.
		}
		config.merge(parsed)
	}
	return config
}

// readDotEnv knows only plain values, with or without quotes.
func readDotEnv(file string) func(name string) string {
	var variables []string
	for line := range strings.Lines(string(readAnywhere(file))) {
		name, value, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
		variables = append(variables, name+"="+strings.Trim(value, `"'`))
	}
	return func(name string) string { return environ.Lookup(variables, name) }
}

// parseTOML returns nothing for a broken file, which the tool reports itself.
func parseTOML(text []byte) object {
	var values map[string]any
	if toml.Unmarshal(text, &values) != nil {
		return nil
	}
	encoded, _ := json.Marshal(values)
	parsed, _ := parseObject(encoded)
	return parsed
}

func codexLoginVariables(r Request) []string {
	names := []string{codexKeyVariable, openAIKeyVariable, "CODEX_ACCESS_TOKEN"}
	providers := readCodexConfig(r, nil).child("model_providers")
	for _, provider := range providers {
		if name := valueAt[string](providers, provider.name, "env_key"); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// codexAccess gets the tool to its producer, or else to its user's provider.
func (r Request) codexAccess(args *commandLine) (Access, error) {
	access := Access{Files: codexPlaces(r.value).private}
	access.adopt(readDotEnv(filepath.Join(codexHome(r.value), ".env")))
	// It refreshes a login that is due even when it has no use for it.
	broker, err := r.Keys.Broker(codexLogin(codexHome(r.value)), cmp.Or(r.whole(codexRefreshVariable), openAITokenURL))
	if err != nil {
		return access, err
	}
	if broker != "" {
		access.env = append(access.env, codexRefreshVariable+"="+broker)
	}
	if r.Producer != nil {
		args.add(r.codexEndpoint()...)
		return access, nil
	}

	config := readCodexConfig(r, *args)
	name := cmp.Or(valueAt[string](config, "model_provider"), "openai")
	if args.has("--oss") {
		local, _ := args.value("--local-provider")
		name = cmp.Or(local, valueAt[string](config, "oss_provider"), "ollama")
	}
	switch {
	case name == "openai":
		err = r.codexOpenAI(config, args, &access)
	case codexLocalPorts[name] != "":
		port := cmp.Or(r.value("CODEX_OSS_PORT"), codexLocalPorts[name])
		access.reach(cmp.Or(r.value("CODEX_OSS_BASE_URL"), "http://localhost:"+port))
	case name == "amazon-bedrock":
		region := cmp.Or(valueAt[string](config, "model_providers", name, "aws", "region"), r.value("AWS_REGION"))
		access.reach(append(bedrockURLs(region), "https://bedrock-mantle."+region+".api.aws")...)
		access.pass(r, awsKeyVariables...)
	default:
		err = r.codexProvider(name, config.child("model_providers", name), args, &access)
	}
	return access, err
}

// codexOpenAI is for the provider that is built in.
func (r Request) codexOpenAI(config object, args *commandLine, access *Access) error {
	endpoint := cmp.Or(valueAt[string](config, "openai_base_url"), r.whole("OPENAI_BASE_URL"), openAIAPI)
	access.reach(endpoint, cmp.Or(valueAt[string](config, "chatgpt_base_url"), chatGPT))
	access.pass(r, "CODEX_ACCESS_TOKEN")

	// A key outranks the login only where it was set for this tool's sake.
	loggedIn := exists(codexLogin(codexHome(r.value)).Path) || r.whole("CODEX_ACCESS_TOKEN") != "" ||
		!slices.Contains([]string{"", "file"}, valueAt[string](config, "cli_auth_credentials_store"))
	keys := slices.DeleteFunc(r.withheld(codexKeyVariable, openAIKeyVariable), func(name string) bool {
		return loggedIn && (name == openAIKeyVariable || r.Keys.IsProducers(name))
	})
	if len(keys) == 0 || r.value(codexKeyVariable) != "" {
		return nil
	}
	relayed, err := access.relay(r, endpoint, keys[0])
	if err != nil {
		return err
	}
	// `codex exec` reads no other variable.
	access.env = append(access.env, codexKeyVariable+"="+environ.Lookup(access.env, keys[0]))
	args.add("-c", "openai_base_url="+quoted(relayed))
	return nil
}

// codexProvider is for one that its user has declared.
func (r Request) codexProvider(name string, provider object, args *commandLine, access *Access) error {
	endpoint := cmp.Or(valueAt[string](provider, "base_url"), openAIAPI)
	access.reach(endpoint)
	if valueAt[bool](provider, "requires_openai_auth") {
		access.reach(chatGPT)
		access.pass(r, codexKeyVariable)
	}
	headers := provider.child("env_http_headers")
	for _, header := range headers {
		access.pass(r, valueAt[string](headers, header.name))
	}
	key := r.withheld(valueAt[string](provider, "env_key"))
	if len(key) == 0 || !tomlBareKey().MatchString(name) {
		access.pass(r, key...)
		return nil
	}
	relayed, err := access.relay(r, endpoint, key...)
	args.add("-c", "model_providers."+name+".base_url="+quoted(relayed))
	return err
}
