package adapter

func init() { register(kilo.name, kilo) }

// kilo is a fork of opencode, and also reads that tool's project files.
var kilo = family{
	name:             "kilo",
	prefix:           "KILO_",
	configNames:      []string{"kilo.json", "kilo.jsonc", "opencode.json", "opencode.jsonc"},
	configFolders:    []string{".kilo", ".kilocode", ".opencode"},
	ruleFiles:        []string{".kilocodeignore", ".kilocoderules", ".kilo/rules", ".kilocode/rules"},
	plugins:          []string{"@kilocode/plugin", "@opencode-ai/plugin"},
	serverFiles:      []string{".kilocode/mcp.json", ".kilo/mcp.json"},
	distrustsProject: true,
	defaultAgent:     []string{"build", "code"},
	olderLogins:      []string{".kilocode/cli"},
	// A running daemon would do the work, outside the supervised tree.
	forced: []string{"KILO_NO_DAEMON=1"},
	defaults: []string{
		// Otherwise it retries a refused connection for ever, in silence.
		"KILO_SESSION_RETRY_LIMIT=5",
		"KILO_TELEMETRY_LEVEL=off",
		"KILO_DISABLE_SESSION_INGEST=1",
		"KILO_DISABLE_PRESENCE=1",
	},
}
