package adapter

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/agent/login"
)

const (
	claudeAPI         = "https://api.anthropic.com"
	claudeTokenServer = "https://platform.claude.com"
	claudeURLVariable = "ANTHROPIC_BASE_URL"
	claudeKeyVariable = "ANTHROPIC_API_KEY"
)

var claudeKeyVariables = []string{claudeKeyVariable, "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"}

// claudeCloud is a provider other than Anthropic. The tool signs its own calls to those.
type claudeCloud struct {
	// chosenBy is the variable that turns it on.
	chosenBy, urlVariable string
	keys                  []string
	urls                  func(setting func(string) string) []string
}

var claudeClouds = []claudeCloud{
	{"CLAUDE_CODE_USE_BEDROCK", "ANTHROPIC_BEDROCK_BASE_URL", awsKeyVariables, func(setting func(string) string) []string {
		return bedrockURLs(setting("AWS_REGION"))
	}},
	{"CLAUDE_CODE_USE_VERTEX", "ANTHROPIC_VERTEX_BASE_URL", nil, func(setting func(string) string) []string {
		region := cmp.Or(setting("CLOUD_ML_REGION"), "us-east5")
		host := strings.TrimPrefix(region+"-aiplatform.googleapis.com", "global-")
		return []string{"https://" + host, "https://oauth2.googleapis.com"}
	}},
	{"CLAUDE_CODE_USE_FOUNDRY", "ANTHROPIC_FOUNDRY_BASE_URL", []string{"ANTHROPIC_FOUNDRY_API_KEY"},
		func(setting func(string) string) []string {
			return []string{"https://" + setting("ANTHROPIC_FOUNDRY_RESOURCE") + ".services.ai.azure.com"}
		}},
}

var awsKeyVariables = []string{"AWS_BEARER_TOKEN_BEDROCK", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"}

func bedrockURLs(region string) []string {
	domain := cmp.Or(region, "us-east-1") + ".amazonaws.com"
	return []string{"https://bedrock-runtime." + domain, "https://bedrock." + domain}
}

// claudeFiles are those of its user.
type claudeFiles struct{ dir, state, settings, credentials string }

func claudeFilesOf(getenv func(string) string) claudeFiles {
	dir := cmp.Or(getenv("CLAUDE_CONFIG_DIR"), filepath.Join(getenv("HOME"), ".claude"))
	return claudeFiles{
		dir:         dir,
		state:       filepath.Join(cmp.Or(getenv("CLAUDE_CONFIG_DIR"), getenv("HOME")), ".claude.json"),
		settings:    filepath.Join(dir, "settings.json"),
		credentials: filepath.Join(dir, ".credentials.json"),
	}
}

func claudePlaces(getenv func(string) string) toolPlaces {
	files := claudeFilesOf(getenv)
	own := login.Tokens{
		In: []string{"claudeAiOauth"}, Access: "accessToken", Refresh: "refreshToken",
		Expires: "expiresAt", Unit: time.Millisecond, Stamp: "refreshTokenExpiresAt", InUse: always,
	}
	servers := login.Tokens{
		In: []string{"mcpOAuth"}, Each: true, Access: "accessToken", Refresh: "refreshToken",
		Expires: "expiresAt", Unit: time.Millisecond,
	}
	return toolPlaces{
		folders: []string{files.dir},
		private: append(settingsFiles(files.state, files.settings, filepath.Join(files.dir, "settings.local.json")),
			login.File{Path: files.credentials, Tokens: []login.Tokens{own, servers}}),
		history: append(inFolder(files.dir,
			"projects", "history.jsonl", "sessions", "session-env", "shell-snapshots", "file-history", "paste-cache",
			"todos", "plans", "debug", "backups", "ide", ".credentials.json.*",
		), files.state+".backup*"),
	}
}

// claudeUser is what the user's settings and variables come to.
type claudeUser struct {
	request  Request
	files    claudeFiles
	settings object
}

func readClaudeUser(r Request) claudeUser {
	files := claudeFilesOf(r.value)
	return claudeUser{request: r, files: files, settings: readConfig(files.settings)}
}

func (u claudeUser) inSettings(name string) string { return valueAt[string](u.settings, "env", name) }

func (u claudeUser) sets(name string) bool { return u.inSettings(name) != "" }

func (u claudeUser) setting(name string) string {
	return cmp.Or(u.inSettings(name), u.request.whole(name))
}

func (u claudeUser) cloud() (_ claudeCloud, chosen bool) {
	for _, cloud := range claudeClouds {
		if !slices.Contains([]string{"", "0", "false"}, u.setting(cloud.chosenBy)) {
			return cloud, true
		}
	}
	return claudeCloud{}, false
}

// isLoggedIn reports whether it has a way in other than the key's variable.
func (u claudeUser) isLoggedIn() bool {
	if readConfig(u.files.credentials).get("claudeAiOauth") != nil || u.settings.get("apiKeyHelper") != nil ||
		u.setting("CLAUDE_CODE_OAUTH_TOKEN") != "" || u.setting("ANTHROPIC_AUTH_TOKEN") != "" {
		return true
	}
	state := readConfig(u.files.state) // On macOS the tokens themselves are in the keychain.
	return state.get("oauthAccount") != nil || state.get("primaryApiKey") != nil
}

func claudeLoginVariables(r Request) []string {
	cloud, _ := readClaudeUser(r).cloud()
	return slices.Concat(claudeKeyVariables, cloud.keys)
}

// claudeAccess gets the tool to its producer, or else to its user's provider.
func (r Request) claudeAccess(args *commandLine) (Access, error) {
	access := Access{Files: claudePlaces(r.value).private}
	user := readClaudeUser(r)
	access.adopt(user.inSettings)
	if r.Producer != nil {
		return access, user.useProducer(args)
	}
	if cloud, chosen := user.cloud(); chosen {
		access.reach(append(cloud.urls(user.setting), user.setting(cloud.urlVariable))...)
		access.pass(r, cloud.keys...)
		return access, nil
	}
	endpoint := cmp.Or(user.setting(claudeURLVariable), claudeAPI)
	access.reach(endpoint, claudeAPI, claudeTokenServer)
	for _, name := range []string{"settings.json", "settings.local.json"} {
		access.reach(valueAt[string](r.submittersConfig(".claude/"+name), "env", claudeURLVariable))
	}

	keys := slices.DeleteFunc(r.withheld(claudeKeyVariables...), func(name string) bool {
		// The tool would prefer a producer's key to its subscription, and the user would pay by the token.
		return user.sets(name) || name == claudeKeyVariable && r.Keys.IsProducers(name) && user.isLoggedIn()
	})
	// Its settings outrank variables, and only one more file of them can be given.
	if len(keys) == 0 || args.has("--settings") {
		access.pass(r, append(keys, claudeURLVariable)...)
		return access, nil
	}
	relayed, err := access.relay(r, endpoint, keys...)
	if err != nil {
		return access, err
	}
	access.env = append(access.env, claudeURLVariable+"="+relayed)
	if slices.ContainsFunc([]string{claudeURLVariable, "NO_PROXY", "no_proxy"}, user.sets) {
		err = user.override(args, map[string]string{claudeURLVariable: relayed})
	}
	return access, err
}

// useProducer needs a server that speaks Anthropic's Messages API too. It
// takes a settings file, since the user's and the project's outrank variables.
func (u claudeUser) useProducer(args *commandLine) error {
	r := u.request
	if args.has("--settings") {
		return new(failedf("launch_command has --settings, so claude cannot be pointed at producer %s; remove it, "+
			"or name a model", r.Producer.GetName()))
	}
	key := cmp.Or(r.Key, "none")
	env := map[string]string{
		claudeURLVariable: strings.TrimSuffix(r.Producer.GetBaseUrl(), "/v1"), // It adds that itself.
		// Both are replaced, so that a key of the user's own cannot go to this server.
		claudeKeyVariable: key, "ANTHROPIC_AUTH_TOKEN": key,
		"ANTHROPIC_DEFAULT_HAIKU_MODEL": r.Model,
	}
	for _, cloud := range claudeClouds {
		env[cloud.chosenBy] = ""
	}
	return u.override(args, env)
}

// override gives the tool variables that point it at a relay, whatever its settings say.
func (u claudeUser) override(args *commandLine, env map[string]string) error {
	for _, name := range []string{"NO_PROXY", "no_proxy"} {
		if u.sets(name) && u.inSettings(name) != "*" {
			env[name] = u.inSettings(name) + ",127.0.0.1"
		}
	}
	settings, err := json.Marshal(map[string]map[string]string{"env": env})
	if err != nil {
		return err
	}
	file := filepath.Join(u.request.TempDir, "heddle-settings.json")
	args.add("--settings", file)
	return os.WriteFile(file, settings, 0o600)
}
