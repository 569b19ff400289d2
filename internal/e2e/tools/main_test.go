//go:build tools

package tools

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/heddle-run/heddle/internal/e2e/model"
	"github.com/heddle-run/heddle/internal/e2e/rig"
)

var toolsDir = flag.String("agent-tools", "", "the absolute path of the folder that has the opencode and kilo programs")

var agentTools = []string{"opencode", "kilo"}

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
	os.Exit(rig.Main(m))
}

// equip gives a host one tool, and its user a config for it whose API key is keyOf the host.
func equip(t *testing.T, h *rig.Host, tool string, server *model.Server) {
	t.Helper()
	h.Install(filepath.Join(*toolsDir, tool))
	if tool == "kilo" {
		h.Install("node")
	}
	rig.WriteFile(t, filepath.Join(h.Home, ".config", tool, tool+".json"), server.Config(keyOf(h), defaultModel, otherModel))
}

func keyOf(h *rig.Host) string { return "key-of-" + h.Name }

// offline keeps the tools from the network. What they try nonetheless goes to
// the scripted model as their proxy, which refuses it.
func offline(server *model.Server) []string {
	env := []string{"npm_config_offline=true", "HTTP_PROXY=" + server.URL, "HTTPS_PROXY=" + server.URL, "NO_PROXY=127.0.0.1"}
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
		equip(t, h, tool, server)
	}
	return h
}

func forEachTool(t *testing.T, test func(t *testing.T, tool string)) {
	t.Parallel()
	for _, tool := range agentTools {
		t.Run(tool, func(t *testing.T) {
			t.Parallel()
			test(t, tool)
		})
	}
}
