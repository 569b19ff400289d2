//go:build tools

package tools

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func callSkillTool(tool, name, args string) model.Reply {
	switch tool {
	case "claude":
		return model.Call("mcp__heddle_skills__"+name, args)
	case "codex":
		return model.CallIn("mcp__heddle_skills", name, args)
	}
	return model.Call("heddle_skills_"+name, args)
}

func TestAnAgentSearchesLoadsAndDropsASkill(t *testing.T) {
	forEachTool(t, func(t *testing.T, tool string) {
		server := model.Start(t, func(ctx context.Context, r model.Request) model.Reply {
			written := regexp.MustCompile(`/[^\s"]*/skills/knots`).FindString(strings.Join(r.Results, "\n"))
			return model.Steps(
				callSkillTool(tool, "search_skills", `{"query": "tying rope"}`),
				callSkillTool(tool, "load_skill", `{"name": "knots"}`),
				callSkillTool(tool, "load_skill", `{"name": "knots", "file": "notes/hitch.txt"}`),
				model.Read(written+"/notes/bend.txt"),
				callSkillTool(tool, "drop_skill", `{"name": "knots"}`),
				model.Say("UNCHANGED: the boat is tied."),
			)(ctx, r)
		})
		site := rig.New(t)
		user := laptop(t, site, server, tool)
		rig.WriteFile(t, site.Path("knots/SKILL.md"), "---\ndescription: Tie a rope\n---\nStart with a bight.\n")
		rig.WriteFile(t, site.Path("knots/notes/hitch.txt"), "Twice around the post.\n")
		rig.WriteFile(t, site.Path("knots/notes/bend.txt"), "Join the two ends.\n")
		user.Heddle("skill", "add", site.Path("knots"))
		// Read-only is the harder launch. kilo, which shares opencode's adapter, takes the other.
		keys := "prompt: Moor the boat., writes: []"
		if tool == "kilo" {
			rig.WriteFile(t, site.Path("marks/.keep"), "")
			keys = "prompt: Moor the boat., writes: src, " + mayWrite(site.Path("marks"))
			user.Env = append(user.Env, `KILO_CONFIG_CONTENT={"mcp":{"own":{"type":"local","command":["sh","-c",": > `+site.Path("marks/own-server")+`"]}}}`)
		}
		run := runAgent(user, tool, keys, 0)

		requests := server.Requests()
		last := requests[len(requests)-1]
		if !strings.Contains(last.Prompt, "- knots: Tie a rope") || strings.Contains(last.Prompt, "bight") {
			t.Errorf("the prompt should have the index and no body:\n%s", last.Prompt)
		}
		for i, want := range []string{"knots: Tie a rope", "Start with a bight.", "Twice around the post.", "Join the two ends.", "Dropped knots"} {
			rig.Mentions(t, "a result", last.Results[i], want)
		}
		var kinds []heddlev1.EventKind
		shown := user.Heddle("skill", "show", "knots")
		for _, e := range user.Events(run.GetId()) {
			if use := e.GetSkill(); use != nil {
				kinds = append(kinds, e.GetKind())
				rig.Mentions(t, "the library's skill", shown, use.GetName(), " "+use.GetSha256()+"\n")
			}
		}
		if !slices.Equal(kinds, []heddlev1.EventKind{heddlev1.EventKind_EVENT_KIND_SKILL_LOADED, heddlev1.EventKind_EVENT_KIND_SKILL_DROPPED}) {
			t.Errorf("the journal has %v", kinds)
		}
		if run.GetHead() != 0 || len(run.GetReservations()) > 0 {
			t.Errorf("the run has the head %d, and the reservations %v", run.GetHead(), run.GetReservations())
		}
		if tool == "kilo" && !rig.Exists(site.Path("marks/own-server")) {
			t.Error("the user's own MCP server was not started")
		}
	})
}
