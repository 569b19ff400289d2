//go:build live

// Package live runs one small task through the real binary, against an endpoint that its user names.
package live

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

const help = `make test-live runs one small task against a real endpoint, which may cost money. Set:
  HEDDLE_LIVE_BASE_URL  such as http://127.0.0.1:11434/v1
  HEDDLE_LIVE_MODEL     the id of a model that can call tools
  HEDDLE_LIVE_KEY_ENV   the name of the variable that holds the key, if the endpoint needs one`

const plan = `tasks:
  - id: copy
    prompt: Read word.txt. Write the word that it holds to copy.txt, and nothing else.
    writes: [copy.txt]
`

var baseURL, modelID, keyEnv = os.Getenv("HEDDLE_LIVE_BASE_URL"), os.Getenv("HEDDLE_LIVE_MODEL"), os.Getenv("HEDDLE_LIVE_KEY_ENV")

func TestMain(m *testing.M) {
	switch {
	case baseURL == "" || modelID == "":
		fmt.Fprintln(os.Stderr, help)
	case keyEnv != "" && os.Getenv(keyEnv) == "":
		fmt.Fprintln(os.Stderr, "HEDDLE_LIVE_KEY_ENV names a variable that is not set; it takes the name of the key's variable, not the key")
	default:
		os.Exit(rig.Main(m))
	}
	os.Exit(1)
}

func TestOneSmallTask(t *testing.T) {
	h := rig.New(t).Host("laptop")
	for _, name := range []string{keyEnv, "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR"} {
		if value := os.Getenv(name); value != "" {
			h.Env = append(h.Env, name+"="+value)
		}
	}
	add := []string{"producer", "add", "live", "--model", modelID, "--base-url", baseURL}
	if keyEnv != "" {
		add = append(add, "--key-env", keyEnv)
	}
	h.Heddle(add...)
	h.Write("word.txt", "marmalade\n")
	h.Write("heddle.yaml", plan)

	run := h.Start("run", "--json").Outcome(0)
	attempts := rig.Task(t, run, "copy").Attempts
	t.Logf("%susage: %v", h.Heddle("logs", run.Id, "copy"), attempts[len(attempts)-1].Usage)
	h.Heddle("apply", run.Id)
	if got := h.Read("copy.txt"); strings.TrimSpace(got) != "marmalade" {
		t.Errorf("copy.txt holds %q, want the word in word.txt", got)
	}
}
