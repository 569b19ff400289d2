package adapter

func init() { register(opencode.name, opencode) }

var opencode = family{
	name:               "opencode",
	prefix:             "OPENCODE_",
	configNames:        []string{"opencode.json", "opencode.jsonc"},
	configFolders:      []string{".opencode"},
	plugins:            []string{"@opencode-ai/plugin"},
	loadsPluginsAnyway: true,
	defaultAgent:       []string{"build"},
	installDir:         ".opencode/bin",
}
