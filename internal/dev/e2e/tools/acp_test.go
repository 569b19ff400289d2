//go:build tools

package tools

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

// acpPlan has a task that writes and a gate, and takes the keys of both.
const acpPlan = `defaults: {tool: agent, max_retries: 0, %s}
tasks:
  - {id: edit, prompt: Translate hello.txt., writes: hello.txt}
  - {id: review, needs: edit, gate: true, prompt: Judge the translation.}
`

// acpCalls are an agent's own tools.
type acpCalls struct {
	shell, read func(string) model.Reply
	loadSkill   model.Reply
}

// script has the gate load a skill, read its diff, and try to write.
func (c acpCalls) script(ctx context.Context, r model.Request) model.Reply {
	switch {
	case len(r.Tools) == 0:
		return model.Say("A title")
	case strings.Contains(r.Prompt, "Judge the translation."):
		diff := regexp.MustCompile("/[^\\s`\"]*\\.(diff|patch)").FindString(r.Prompt)
		return model.Steps(c.loadSkill, c.read(diff), c.shell("echo spoilt > hello.txt"), model.Say("VERDICT: pass"))(ctx, r)
	}
	return model.Steps(c.shell("echo Bonjour > hello.txt; cat hello.txt"), model.Say("Translated."))(ctx, r)
}

// runOverACP runs acpPlan, and returns the gate's last request.
func runOverACP(t *testing.T, h *rig.Host, server *model.Server, plan string) (id string, _ model.Request) {
	h.Write("hello.txt", "Hello\n")
	h.Write(".agents/skills/french/SKILL.md", "---\nname: french\ndescription: Judge French\n---\nMind the accents.\n")
	h.Write("heddle.yaml", plan)
	id = h.Start("run", "--json", "--apply").Outcome(0).GetId()
	if got := h.Read("hello.txt"); got != "Bonjour\n" {
		t.Errorf("hello.txt holds %q", got)
	}
	rig.Mentions(t, "the steps", h.Heddle("logs", id, "edit"), "> execute echo Bonjour", "Bonjour\n", "Translated.\n")
	if got := h.Heddle("answer", id, "edit"); strings.TrimSpace(got) != "Translated." {
		t.Errorf("the answer is %q", got)
	}
	requests := server.Requests()
	i := slices.IndexFunc(requests, func(r model.Request) bool { return len(r.Results) == 3 })
	if i < 0 {
		t.Fatalf("the gate did not take its steps: %+v", requests)
	}
	rig.Mentions(t, "the skill", requests[i].Results[0], "Mind the accents.")
	rig.Mentions(t, "the diff", requests[i].Results[1], "+Bonjour")
	return id, requests[i]
}

func TestOpencodeOverACPWithItsOwnLogin(t *testing.T) {
	t.Parallel()
	calls := acpCalls{model.Shell, model.Read, callSkillTool("opencode", "load_skill", `{"name": "french"}`)}
	server := model.Start(t, calls.script)
	h := laptop(t, rig.New(t), server, "opencode")
	h.Env = append(h.Env, "HEDDLE_ACP=agent=MODEL_URL="+server.URL+" opencode acp")
	id, last := runOverACP(t, h, server, fmt.Sprintf(acpPlan, "model: "+otherModel))

	if last.Model != otherModel || last.Key != keyOf(h) {
		t.Errorf("the call was for %s, with the key %s", last.Model, last.Key)
	}
	// opencode asks for no permission.
	rig.Mentions(t, "the gate's write", strings.ToLower(last.Results[2]), "read-only file system")
	used, billed := h.Status(id).GetUsage(), int64(len(server.Requests()))
	if used.GetInputTokens() < billed*model.InputTokens || used.GetOutputTokens() < billed*model.OutputTokens ||
		!used.GetEstimated() {
		t.Errorf("%d calls were counted as %v", billed, used)
	}
}

func TestQwenCodeOverACPAtAProducer(t *testing.T) {
	t.Parallel()
	call := func(tool, field string) func(string) model.Reply {
		return func(text string) model.Reply { return model.Call(tool, fmt.Sprintf(`{%q: %q}`, field, text)) }
	}
	calls := acpCalls{
		call("run_shell_command", "command"), call("read_file", "file_path"),
		model.Call("mcp__heddle_skills__load_skill", `{"name": "french"}`),
	}
	server := model.Start(t, calls.script)
	h := rig.New(t).Host("laptop")
	h.Install(filepath.Join(*toolsDir, "qwen"), "node")
	rig.WriteFile(t, filepath.Join(h.Home, ".qwen", "settings.json"), `{"privacy": {"usageStatisticsEnabled": false}}`)
	h.Env = append(h.Env, "LAB_KEY="+keyOf(h), "HEDDLE_ACP=agent=OPENAI_BASE_URL={{base_url}} OPENAI_API_KEY={{key}} "+
		"OPENAI_MODEL={{model}} qwen --acp --auth-type openai")
	h.Heddle("producer", "add", "lab", "--model", otherModel, "--base-url", server.URL+"/v1", "--key-env", "LAB_KEY")
	id, last := runOverACP(t, h, server, "budget: {tokens: 100000}\n"+fmt.Sprintf(acpPlan, "sandbox: {network: []}"))

	if last.Model != otherModel || last.Key != keyOf(h) {
		t.Errorf("the call was for %s, with the key %s", last.Model, last.Key)
	}
	run := h.Status(id)
	rig.Mentions(t, "the reservations", fmt.Sprint(run.GetReservations()), "Heddle refused execute `echo spoilt")
	if billed := int64(len(server.Requests())); run.GetUsage().GetInputTokens() != billed*model.InputTokens {
		t.Errorf("%d calls were counted as %v", billed, run.GetUsage())
	}
}
