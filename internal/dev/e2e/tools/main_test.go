//go:build tools

package tools

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

var toolsDir = flag.String("agent-tools", "", "the absolute path of the folder that has the tools' programs")

var (
	family     = []string{"opencode", "kilo"}
	agentTools = []string{"opencode", "kilo", "claude", "codex"}
)

// Every user's config has these two models.
const defaultModel, otherModel = "usual", "chosen"

func TestMain(m *testing.M) {
	flag.Parse()
	for _, tool := range agentTools {
		if _, err := exec.LookPath(filepath.Join(*toolsDir, tool)); err != nil || !filepath.IsAbs(*toolsDir) {
			fmt.Fprintf(os.Stderr, "-agent-tools %q does not have %s; `make test-tools` installs it and runs these tests\n", *toolsDir, tool)
			os.Exit(1)
		}
	}
	status := rig.Main(m)
	os.RemoveAll(openToolsDir)
	os.Exit(status)
}

func install(h *rig.Host, tool string) {
	h.Install(filepath.Join(*toolsDir, tool))
	if tool == "kilo" || tool == "codex" {
		h.Install("node")
	}
}

// equip gives a host one tool, and its user a config for it whose API key is keyOf the host.
func equip(t *testing.T, h *rig.Host, tool string, server *model.Server, models ...string) {
	t.Helper()
	install(h, tool)
	switch tool {
	case "claude":
		rig.WriteFile(t, filepath.Join(h.Home, ".claude", "settings.json"), server.ClaudeSettings(keyOf(h)))
	case "codex":
		rig.WriteFile(t, filepath.Join(h.Home, ".codex", "config.toml"), server.CodexConfig(keyOf(h), models[0]))
	default:
		rig.WriteFile(t, filepath.Join(h.Home, ".config", tool, tool+".json"), server.Config(keyOf(h), models...))
	}
}

// nameIn returns what a tool calls one of the scripted models.
func nameIn(tool, name string) string {
	if slices.Contains(family, tool) {
		return model.Provider + "/" + name
	}
	return name
}

func keyOf(h *rig.Host) string { return "key-of-" + h.Name }

// offline keeps the tools from the network. What they try nonetheless goes to
// the scripted model as their proxy, which refuses it.
func offline(server *model.Server) []string {
	env := []string{"npm_config_offline=true", "HTTP_PROXY=" + server.URL, "HTTPS_PROXY=" + server.URL, "NO_PROXY=127.0.0.1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"}
	for _, prefix := range []string{"OPENCODE_", "KILO_"} {
		env = append(env, prefix+"DISABLE_MODELS_FETCH=1", prefix+"DISABLE_LSP_DOWNLOAD=1")
	}
	return env
}

// laptop returns a machine that has the tools, no controller and no login.
func laptop(t *testing.T, site *rig.Site, server *model.Server, tools ...string) *rig.Host {
	t.Helper()
	h := site.Host("laptop")
	h.Env = append(h.Env, offline(server)...)
	for _, tool := range tools {
		equip(t, h, tool, server, defaultModel, otherModel)
	}
	return h
}

// fleet starts a controller and a runner for each tool, and returns a user who is logged in.
func fleet(t *testing.T, site *rig.Site, server *model.Server, hosts map[string]*rig.Host, models ...string) *rig.Host {
	t.Helper()
	controller := site.Host("controller").StartController("127.0.0.1:0")
	flags := []string{"--slots", "4"}
	for _, variable := range offline(server) {
		flags = append(flags, "--env", variable)
	}
	for tool, h := range hosts {
		equip(t, h, tool, server, models...)
		controller.Join(h, controller.Token("runner"), flags...)
		offered := controller.Host.Runner(h.Name).GetTools()
		if len(offered) != 1 || offered[0].GetName() != tool || offered[0].GetVersion() == "" {
			t.Fatalf("%s offers %v, want only %s, with its version", h.Name, offered, tool)
		}
	}
	user := site.Host("user")
	user.Heddle("login", controller.Token("user"))
	return user
}

func forEachTool(t *testing.T, test func(t *testing.T, tool string)) { forEachOf(t, agentTools, test) }

func forEachOf(t *testing.T, tools []string, test func(t *testing.T, tool string)) {
	t.Parallel()
	for _, tool := range tools {
		t.Run(tool, func(t *testing.T) {
			t.Parallel()
			test(t, tool)
		})
	}
}
