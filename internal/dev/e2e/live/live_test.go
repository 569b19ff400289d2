//go:build live

// Package live runs one small task through the real binary, at each provider whose key it is given.
package live

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/heddle-run/heddle/internal/core/price"
	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	"github.com/heddle-run/heddle/internal/text/usage"
)

const help = `make test-live runs one small task at each provider whose key is set, for under a dollar each:
%s
HEDDLE_LIVE_MODEL_NAME, such as HEDDLE_LIVE_MODEL_OPENAI, chooses a provider's model. For any other endpoint, set:
  HEDDLE_LIVE_BASE_URL  such as http://127.0.0.1:11434/v1
  HEDDLE_LIVE_MODEL     the id of a model that can call tools
  HEDDLE_LIVE_KEY_ENV   the name of the variable that holds the key, if the endpoint needs one
  HEDDLE_LIVE_API       chat, responses or messages, if it is not chat
`

// The task has three steps or more, so that reasoning has to go back, and a cache can be read.
const plan = `budget: %s
tasks:
  - id: copy
    prompt: Read notes.txt, whose last line names a word. Write that word to copy.txt, and nothing else.
    writes: [copy.txt]
    max_retries: 0
    timeout: 5m
`

// models are cheap ones.
var models = map[string]string{
	"anthropic": "claude-haiku-4-5", "openai": "gpt-5.6-luna", "google": "gemini-3-flash-preview",
	"deepseek": "deepseek-v4-flash", "openrouter": "anthropic/claude-haiku-4.5", "xai": "grok-4.5",
	"groq": "qwen/qwen3-32b", "mistral": "mistral-small-latest",
}

// target is a model to try.
type target struct {
	name, model, keyEnv string
	flags               []string
	// hosted says that it is a well-known provider's.
	hosted bool
}

// targets also describes the providers that could be tried.
func targets() (all []target, offer string) {
	for _, p := range roster.WellKnown(os.Getenv) {
		if p.KeyEnv == "" {
			continue
		}
		model := cmp.Or(os.Getenv("HEDDLE_LIVE_MODEL_"+strings.ToUpper(p.Name)), models[p.Name])
		offer += fmt.Sprintf("  %-20s  %s at %s\n", p.KeyEnv, model, p.Name)
		if os.Getenv(p.KeyEnv) != "" {
			all = append(all, target{p.Name, model, p.KeyEnv, []string{"--provider", p.Name}, true})
		}
	}
	if address := os.Getenv("HEDDLE_LIVE_BASE_URL"); address != "" {
		own := target{name: "own", model: os.Getenv("HEDDLE_LIVE_MODEL"), keyEnv: os.Getenv("HEDDLE_LIVE_KEY_ENV")}
		own.flags = []string{"--base-url", address, "--key-env", own.keyEnv}
		if api := os.Getenv("HEDDLE_LIVE_API"); api != "" {
			own.flags = append(own.flags, "--api", api)
		}
		all = append(all, own)
	}
	return all, offer
}

func TestMain(m *testing.M) {
	all, offer := targets()
	keyEnv := os.Getenv("HEDDLE_LIVE_KEY_ENV")
	switch {
	case len(all) == 0 || all[len(all)-1].model == "":
		fmt.Fprintf(os.Stderr, help, offer)
	case keyEnv != "" && os.Getenv(keyEnv) == "":
		fmt.Fprintln(os.Stderr, "HEDDLE_LIVE_KEY_ENV names a variable that is not set; it takes the name of the key's variable, not the key")
	default:
		os.Exit(rig.Main(m))
	}
	os.Exit(1)
}

func TestOneSmallTask(t *testing.T) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nPROVIDER\tMODEL\tRESULT\tTIME\tCACHED\tUSED")
	all, _ := targets()
	for _, target := range all {
		began, used, result := time.Now(), "-\t-", "ok"
		if !t.Run(target.name, func(t *testing.T) { target.try(t, &used) }) {
			result = "FAILED"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", target.name, target.model, result, time.Since(began).Round(time.Second), used)
	}
	rig.Check(t, table.Flush())
}

// try sets the table's last cells as soon as it knows them, since a failure is paid for too.
func (target target) try(t *testing.T, used *string) {
	h := rig.New(t).Host("laptop")
	for _, name := range []string{target.keyEnv, "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR"} {
		if value := os.Getenv(name); value != "" {
			h.Env = append(h.Env, name+"="+value)
		}
	}
	h.Heddle(append([]string{"producer", "add", "live", "--model", target.model}, target.flags...)...)
	notes := "The word is marmalade.\n"
	if target.hosted {
		// Some providers cache nothing below 4,096 tokens. A local window may be as small.
		notes = strings.Repeat("This line is here only to make the file longer than it would be.\n", 350) + notes
	}
	h.Write("notes.txt", notes)
	// The tokens come to under a dollar at up to $10 a million, also where the price is unknown.
	budget := "{tokens: 60000}"
	if price.Find("", target.model).Price != nil && target.hosted {
		budget = "{usd: 0.5}"
	}
	h.Write("heddle.yaml", fmt.Sprintf(plan, budget))

	process := h.Start("run", "--json")
	status := process.Wait()
	if process.Output() == "" {
		t.Fatalf("no run was started:\n%s", process.Log())
	}
	run := process.Outcome(status)
	*used = fmt.Sprintf("%d%%\t%s", 100*run.GetUsage().GetCachedTokens()/max(1, run.GetUsage().GetInputTokens()), usage.Text(run.GetUsage()))
	if status != 0 {
		t.Fatalf("the run failed:\n%s", process.Log())
	}
	t.Log(h.Heddle("logs", run.GetId(), "copy"))
	h.Heddle("apply", run.GetId())
	if got := h.Read("copy.txt"); strings.Trim(got, ". \n") != "marmalade" {
		t.Errorf("copy.txt holds %q, want the word in notes.txt", got)
	}
}
