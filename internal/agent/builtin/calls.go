package builtin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/builtin/internal/toolbox"
	"github.com/heddle-run/heddle/internal/agent/chat"
	"github.com/heddle-run/heddle/internal/text/words"
)

// maxSubject is how much of a call's main argument an event shows.
const maxSubject = 2000

// act runs a turn's calls in order and records them with their results. It
// returns the last call's fault if none of them was well formed.
func (a *Agent) act(ctx context.Context, turn chat.Completion, stepsLeft int) (fault error) {
	a.history.add(turn.Message) // It shares the calls, which are mended below.
	useful := false
	for i := range turn.Message.Calls {
		if ctx.Err() != nil {
			return nil
		}
		call := &turn.Message.Calls[i]
		tool, args, err := a.understand(call)
		started := Event{Type: CallStarted, Tool: call.Name}
		if len(tool.Params) > 0 {
			started.Text = toolbox.Cut(a.secrets.Hide(args.Text[tool.Params[0].Name]), maxSubject)
		}
		a.save()
		a.emit(started)

		var result string
		if err == nil {
			useful = true
			result, err = tool.Run(ctx, args)
		} else {
			fault = err
			if turn.Finish == chat.CutOff {
				err = fmt.Errorf("%w. Your reply was cut off at the output limit, so work in smaller pieces", err)
			}
		}
		if err != nil {
			result = "Error: " + err.Error()
		}
		result = strings.ToValidUTF8(a.secrets.Hide(cmp.Or(result, "[nothing]")), "\uFFFD")
		_, refused := errors.AsType[toolbox.Refusal](err)
		a.emit(Event{Type: CallEnded, Tool: call.Name, Text: result, Failed: err != nil, Refused: refused})
		if stepsLeft <= warnSteps {
			result += fmt.Sprintf("\n[Only %s left: give your final answer.]", words.Count(stepsLeft, "turn"))
		}
		recorded := a.history.add(chat.Message{Role: chat.ToolResult, CallID: call.ID, Content: result})
		if err == nil && tool.Name == loadSkill {
			recorded.skill, recorded.body = skillName(args), args.Text["file"] == ""
		} else if err == nil && tool.Name == dropSkill {
			a.history.drop(skillName(args))
		}
	}
	if useful {
		return nil
	}
	return fault
}

// understand finds what a call means. It also mends the call, because strict
// servers refuse a history with an odd name, or arguments that are no JSON object.
func (a *Agent) understand(call *chat.Call) (toolbox.Tool, toolbox.Args, error) {
	object, err := toolbox.Object(call.Arguments)
	call.Arguments = cmp.Or(object, "{}")
	tool, known := toolbox.Find(a.tools, call.Name)
	if !known {
		err := a.noSuchTool(call.Name)
		call.Name = cmp.Or(toolbox.Cut(strings.Map(nameRune, call.Name), 64), "unnamed")
		return tool, toolbox.Args{}, err
	}
	call.Name = tool.Name
	var args toolbox.Args
	if err == nil {
		args, err = tool.Parse(object)
	}
	if err != nil {
		var names []string
		for _, p := range tool.Params {
			names = append(names, p.Name)
		}
		err = fmt.Errorf("%w; %s takes a JSON object with %s", err, tool.Name, strings.Join(names, ", "))
	}
	return tool, args, err
}

func nameRune(r rune) rune {
	if r == '-' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' {
		return r
	}
	return '_'
}

func (a *Agent) noSuchTool(name string) error {
	if len(a.tools) == 0 {
		return errors.New("there are no tools here; answer in text")
	}
	var names []string
	for _, tool := range a.tools {
		names = append(names, tool.Name)
	}
	offer := "the tools are " + strings.Join(names, ", ")
	if a.config.ReadOnly {
		offer = "this task is read-only, and " + offer
	}
	return fmt.Errorf("there is no tool %q; %s", toolbox.Cut(name, 64), offer)
}

// paragraphs joins the texts that are not empty. It closes a code block that one
// of them leaves open, since a gap note inside it would pass for a quotation.
func paragraphs(texts ...string) string {
	var kept []string
	for _, text := range texts {
		open := false
		for line := range strings.Lines(text) {
			open = open != strings.HasPrefix(strings.TrimSpace(line), "```")
		}
		text = strings.TrimSpace(text)
		if open {
			text += "\n```"
		}
		if text != "" {
			kept = append(kept, text)
		}
	}
	return strings.Join(kept, "\n\n")
}

func (a *Agent) gapTool() toolbox.Tool {
	oneLine := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	return toolbox.Tool{
		Name: "report_gap",
		Description: "End the task with a note of what it needs and you cannot get, in place of inventing it. " +
			"The work that you have done is kept.",
		Params: []toolbox.Param{
			{
				Name: "missing", Required: true, Description: "What was missing.",
				Aliases: []string{"gap", "what", "concern", "reason", "note"},
			},
			{Name: "suggestion", Description: "What would help."},
			{Name: "answer", Description: "Your final answer, as far as you got.", Aliases: []string{"summary"}},
		},
		Run: func(_ context.Context, args toolbox.Args) (string, error) {
			missing := oneLine(args.Text["missing"])
			if missing == "" {
				return "", errors.New(`"missing" must say what was missing`)
			}
			a.gap = paragraphs(a.gap, args.Text["answer"], "GAP: "+missing)
			if suggestion := oneLine(args.Text["suggestion"]); suggestion != "" {
				a.gap += "\nSUGGESTION: " + suggestion
			}
			return "Noted.", nil
		},
	}
}
