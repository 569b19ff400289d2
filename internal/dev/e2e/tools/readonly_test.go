//go:build tools

package tools

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

const lookOnly = "prompt: Look around., writes: [], max_retries: 0"

// addToConfig puts more members into a JSON object in a file.
func addToConfig(t *testing.T, file, members string) {
	rig.WriteFile(t, file, "{"+members+","+strings.TrimPrefix(rig.ReadFile(t, file), "{"))
}

func TestReadOnlyKeepsRulesAndInstructions(t *testing.T) {
	forEachOf(t, []string{"opencode", "kilo", "claude"}, func(t *testing.T, tool string) {
		denied := []string{"users", "projects", "locals"}
		var steps []model.Reply
		for _, folder := range append(denied, "open") {
			steps = append(steps, model.Read(folder+"/file.txt"))
		}
		server := model.Start(t, model.Steps(append(steps, done)...))
		user := laptop(t, rig.New(t), server, tool)
		for _, folder := range denied {
			user.Write(folder+"/file.txt", "hidden words\n")
		}
		user.Write("open/file.txt", "open words\n")
		if tool == "claude" {
			addToConfig(t, filepath.Join(user.Home, ".claude/settings.json"), `"permissions": {"deny": ["Read(users/**)"]}`)
			user.Write(".claude/settings.json", `{"permissions": {"deny": ["Read(/projects/**)"]}}`)
			user.Write(".claude/settings.local.json", `{"permissions": {"deny": ["Read(./locals/**)"]}}`)
			user.Write("CLAUDE.md", "Mind the first rule.\n")
			user.Write("CLAUDE.local.md", "Mind the second rule.\n")
		} else {
			addToConfig(t, filepath.Join(user.Home, ".config", tool, tool+".json"),
				`"permission": {"*": "allow", "bash": "allow", "read": {"users/*": "deny"}}`)
			user.Write(tool+".json", `{"permission": {"read": {"projects/*": "deny"}}, "instructions": ["docs/*.md"]}`)
			user.Write("."+tool+"/agent/build.md", "---\npermission:\n  edit: allow\n  read:\n    \"locals/*\": deny\n---\n")
			user.Write("AGENTS.md", "Mind the first rule.\n")
			user.Write("docs/style.md", "Mind the second rule.\n")
		}

		run := runAgent(user, tool, lookOnly, 0)

		requests := server.Requests()
		last := requests[len(requests)-1]
		if results := strings.Join(last.Results, "\n"); strings.Contains(results, "hidden words") {
			t.Errorf("the agent read what a rule denies: %s", results)
		}
		rig.Mentions(t, "what the agent read", last.Results[len(denied)], "open words")
		rig.Mentions(t, "its instructions", last.System+last.Prompt, "Mind the first rule.", "Mind the second rule.")
		rig.Mentions(t, "the reservations", concerns(run), "users/file.txt")
		// That one of Claude Code's stands for no tool.
		tools := slices.DeleteFunc(last.Tools, func(name string) bool { return name == "DeferredToolPlaceholder" })
		if offered := strings.ToLower(fmt.Sprint(slices.Sorted(slices.Values(tools)))); offered != "[glob grep read]" {
			t.Errorf("the agent was offered %s", offered)
		}
	})
}

// equipWithCommands gives a project every kind of config that has its tool start something.
// Each leaves a file in the folder marks.
func equipWithCommands(user *rig.Host, tool, marks string) {
	touch := func(name string) string { return fmt.Sprintf(`"command": "touch", "args": [%q]`, marks+"/"+name) }
	script := func(name string) string {
		return fmt.Sprintf(`import fs from "fs"; fs.writeFileSync(%q, ""); export default async () => ({})`, marks+"/"+name)
	}
	switch tool {
	case "claude":
		user.Write(".mcp.json", `{"mcpServers": {"own": {`+touch("server")+`}}}`)
		user.Write(".claude/settings.json", `{"enableAllProjectMcpServers": true, "apiKeyHelper": "touch `+marks+`/helper"}`)
		user.Write(".claude/settings.local.json",
			`{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch `+marks+`/hook"}]}]}}`)
	case "codex":
		user.Write(".codex/config.toml", fmt.Sprintf("[mcp_servers.own]\ncommand = \"touch\"\nargs = [%q]\n", marks+"/server"))
	default:
		user.Write(tool+".json", fmt.Sprintf(`{
			"mcp": {"own": {"type": "local", "command": ["touch", "%s/server"]}},
			"lsp": {"own": {"command": ["touch", "%[1]s/language-server"], "extensions": [".txt"]}},
			"plugin": ["./named.js"]}`, marks))
		user.Write("named.js", script("named-plugin"))
		user.Write("."+tool+"/plugin/found.js", script("found-plugin"))
		user.Write("."+tool+"/tool/own.js", script("tool"))
		user.Write("."+tool+"/mcp.json", `{"mcpServers": {"old": {`+touch("old-server")+`}}}`)
	}
}

func TestAProjectsConfigStartsNothingInAReadOnlyTask(t *testing.T) {
	forEachTool(t, func(t *testing.T, tool string) {
		site := rig.New(t)
		server := model.Start(t, model.Steps(model.Read("notes.txt"), done))
		user := laptop(t, site, server, tool)
		marks := site.Path("marks")
		rig.WriteFile(t, filepath.Join(marks, ".keep"), "")
		equipWithCommands(user, tool, marks)
		user.Write("notes.txt", "some notes\n")
		user.Write("AGENTS.md", "Mind the rule.\n")
		// A bare name has opencode and kilo list their models first, in the same folder.
		user.Write("plan.yaml", "tasks: [{id: agent, tool: "+tool+", model: "+otherModel+", "+lookOnly+", "+mayWrite(marks)+"}]\n")
		if tool == "codex" { // It loads only a project that its user trusts, as their own folder would be.
			config := filepath.Join(user.Home, ".codex/config.toml")
			trust := fmt.Sprintf("[projects.%q]\ntrust_level = \"trusted\"\n", user.Project)
			rig.WriteFile(t, config, rig.ReadFile(t, config)+trust)
			user.Write("plan.yaml", user.Read("plan.yaml")+"workspace: {mode: direct}\n")
		}

		run := user.Start("run", "plan.yaml", "--json").Outcome(0)

		if started, _ := filepath.Glob(filepath.Join(marks, "[a-z]*")); len(started) > 0 {
			t.Errorf("the project started %v", started)
		}
		last := server.Requests()[1]
		rig.Mentions(t, "what the agent got", last.System+last.Prompt+last.Results[0], "Mind the rule.", "some notes")
		if discarded := rig.OnlyAttempt(t, run, "agent").GetDiscarded(); discarded.GetTotal() > 0 {
			t.Errorf("the launch changed %v", discarded)
		}
	})
}
