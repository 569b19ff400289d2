package adapter

import (
	_ "embed"
	"encoding/json"
	"net/url"
	"os"
	"path/filepath"
	"slices"
)

// This file gives a family's tool Heddle's plugin, which is made of the parts that a launch needs.

var (
	//go:embed family_plugin.js
	pluginStart []byte
	//go:embed family_usage.js
	usagePlugin []byte
	//go:embed family_conversation.js
	conversationPlugin []byte
)

// addPlugin adds the plugin to a config, if there is a use for it, and returns the variables that go with it.
func (f family) addPlugin(r Request, s sources, billing Billing, config *object) ([]string, error) {
	var parts []byte
	if billing.Direct {
		parts = append(parts, usagePlugin...)
	}
	if r.Conversation != nil {
		parts = append(parts, conversationPlugin...)
	}
	if parts == nil {
		return nil, nil
	}
	file := filepath.Join(r.TempDir, ".heddle-plugin.js")
	if err := os.WriteFile(file, slices.Concat(pluginStart, parts), 0o600); err != nil {
		return nil, err
	}
	address := url.URL{Scheme: "file", Path: file}
	plugins, err := json.Marshal(append(valueAt[[]any](*config, "plugin"), address.String()))
	if err != nil {
		return nil, err
	}
	config.put("plugin", plugins)
	// With any plugin, the tool waits until npm has installed a package that this one has no use for.
	if r.isSet("npm_config_offline") || f.hasOwnCode(r, s) {
		return nil, nil
	}
	return []string{"npm_config_offline=true", "HEDDLE_NPM_OFFLINE=1"}, nil
}

// hasOwnCode reports whether the user or the project has plugins or tools, which may need npm.
func (f family) hasOwnCode(r Request, s sources) bool {
	for _, dir := range slices.Concat(f.userFolders(r.value), inFolder(r.Dir, f.configFolders...)) {
		if slices.ContainsFunc(inFolder(dir, "plugin", "plugins", "tool", "tools"), exists) {
			return true
		}
	}
	return len(s.plugins) > 0 || s.all.get("plugin") != nil
}
