package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/dev/e2e/model"
)

func greetingScript(ctx context.Context, r model.Request) model.Reply {
	const plan = "```yaml\ntasks:\n  - {id: greet, prompt: Translate hello.txt., writes: hello.txt, verify: grep -q Bonjour hello.txt}\n```"
	read := model.Call("read", `{"path":"hello.txt"}`)
	switch {
	case strings.Contains(r.Prompt, "Break the objective"):
		return model.Steps(read, model.Say(plan))(ctx, r)
	case strings.Contains(r.Prompt, "Translate hello.txt."):
		return model.Steps(read, model.Call("write", `{"path":"hello.txt","content":"Bonjour\n"}`), model.Say("Translated."))(ctx, r)
	}
	return model.Say("OK")
}

func TestEachProvidersUserGetsFromSetupToAChange(t *testing.T) {
	t.Parallel()
	const number = "Enter a number"
	known := roster.WellKnown(func(string) string { return "" })
	for _, service := range append(slices.Clone(model.Hosted), model.Ollama) {
		t.Run(service.Name, func(t *testing.T) {
			t.Parallel()
			server, inHome, project := model.StartAs(t, service, greetingScript), laptop(t), t.TempDir()
			must(t, os.WriteFile(filepath.Join(project, "hello.txt"), []byte("Hello\n"), 0o600))
			// A real Ollama may have the usual port.
			var env []string
			choosing := []string{number, fmt.Sprintln(len(known) + 1), "Its base URL", server.URL + service.Base + "\n", "The key for", "\r"}
			if service.Host != "" {
				env = server.Proxy(t)
				i := slices.IndexFunc(known, func(p roster.Provider) bool { return p.Name == service.Name })
				choosing = []string{number, fmt.Sprintln(i + 1), "The key for", model.Key + "\r"}
			}
			heddle := func(args ...string) *exec.Cmd {
				cmd := inHome(args...)
				cmd.Dir = project
				cmd.Env = slices.Concat(cmd.Env, env, []string{"PATH=" + filepath.Dir(cmd.Path) + ":/usr/bin:/bin"})
				return cmd
			}

			s := sit(t, heddle("setup"), "TERM=dumb")
			s.answer(choosing...)
			s.answer("lists 1 model", "", number, "1\n", "Which model", "", number, "1\n", "It answers.", "",
				"Are those right?", "y\n", "What next?", "", number, "1\n", "starter skills", "n\n", "heddle draft", "")
			s.ends(0)
			findings, _ := heddle("doctor").CombinedOutput() // It also judges this machine.
			want := "lists " + service.Model
			if service.Host == "" {
				want = "OLLAMA_CONTEXT_LENGTH"
			}
			if !strings.Contains(string(findings), want) || service.Host == "" && !strings.Contains(s.text(), want) {
				t.Errorf("%q is missing:\n%s\n%s", want, s.text(), findings)
			}
			prints(t, heddle("draft", "Greet in French."), "heddle.yaml")
			prints(t, heddle("run", "--apply"), "succeeded")

			if got, _ := os.ReadFile(filepath.Join(project, "hello.txt")); string(got) != "Bonjour\n" {
				t.Errorf("hello.txt holds %q", got)
			}
			for _, refusal := range server.Refusals() {
				// That is how the limit is learnt.
				if !strings.HasPrefix(refusal, "max_tokens") {
					t.Errorf("the provider refused a request: %s", refusal)
				}
			}
		})
	}
}
