package profile

import (
	"cmp"
	"errors"
	"fmt"
	"path"

	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/text/yamlfile"
)

// The capabilities that let a role write, and judge a gate.
const (
	CanWrite = "can_mutate_run_state"
	CanJudge = "can_approve_gate"
)

var toolName = lazy.Regexp(`^\w[\w.-]{0,127}$`)

// role reads one entry of `roles`. builtIn is the role of that name which
// always exists, or nil.
func (s section) role(f yamlfile.Field, builtIn *Role) *Role {
	if err := CheckName(f.Key); err != nil {
		s.fault(f, err)
	}
	role := cmp.Or(builtIn, &Role{Name: f.Key})
	own := s.enter(f).knowing("model", "pin", "tool", "capabilities", "observer")
	read(own, own.get("observer"), yamlfile.ParseBool) // Every role may observe.
	role.Model = own.text(own.get("model"), CheckModel)
	role.Pin = own.text(own.get("pin"), checkPin)
	own.tool(role)
	if block := own.get("capabilities"); block.Value != nil {
		// Whatever the block does not grant is denied.
		granted := own.enter(block).knowing(CanWrite, CanJudge, "can_observe_run")
		role.MayWrite, _ = read(granted, granted.get(CanWrite), yamlfile.ParseBool)
		role.MayJudge, _ = read(granted, granted.get(CanJudge), yamlfile.ParseBool)
		read(granted, granted.get("can_observe_run"), yamlfile.ParseBool)
		if role.MayWrite && role.MayJudge {
			own.fault(block, fmt.Errorf(
				"grants both %s and %s, which is self-approval: give one of them to another role", CanWrite, CanJudge))
		}
	}
	return role
}

func checkPin(model string) error {
	if _, err := yamlfile.ParseBool(model); err == nil {
		return fmt.Errorf("must be the model to pin, as in pin: provider/model, not %q", model)
	}
	return CheckModel(model)
}

func checkTool(name string) error {
	if name != "" && !toolName().MatchString(name) {
		return errors.New(
			`must be a tool's name, with only letters, digits, ".", "_" and "-"; a command goes in launch_command`)
	}
	return nil
}

func (s section) tool(role *Role) {
	f := s.get("tool")
	if f.Value != nil && f.Value.Kind == yamlfile.Scalar {
		role.Tool = s.tools.ToolName(s.text(f, checkTool))
		return
	}
	tool := s.enter(f).knowing("name", "launch_command", "args")
	command, args := tool.get("launch_command"), tool.get("args")
	role.Tool = s.tools.ToolName(tool.text(tool.get("name"), checkTool))
	role.LaunchLine = cmp.Or(command.Line, args.Line)
	role.Launch, _ = read(tool, command, SplitWords)
	if len(role.Launch) > 0 && role.Tool == "" && toolName().MatchString(path.Base(role.Launch[0])) {
		role.Tool = path.Base(role.Launch[0])
	}
	if more := tool.words(args); len(more) > 0 {
		if len(role.Launch) == 0 {
			role.Launch = []string{role.Tool}
		}
		role.Launch = append(role.Launch, more...)
	}
	if len(role.Launch) > 0 && role.Tool == "" {
		s.fault(f, errors.New("has no name: add one, as in name: opencode"))
		role.Launch = nil
	} else if err := CheckWords(role.Launch); err != nil {
		tool.fault(yamlfile.Field{Key: "launch_command", Line: role.LaunchLine}, err)
		role.Launch = nil
	}
}

// words reads a list in which each entry is one word, exactly as it was typed.
func (s section) words(f yamlfile.Field) (words []string) {
	if f.Value == nil {
		return nil
	}
	items, err := f.Value.AsList()
	if err != nil {
		s.fault(f, err)
	}
	for _, item := range items {
		word, err := item.AsText()
		if item.Kind == yamlfile.Null {
			err = errors.New(`has an empty entry; for a lone dash, write "-"`)
		}
		if err != nil {
			s.fault(yamlfile.Field{Key: f.Key, Line: item.Line}, err)
		}
		words = append(words, word)
	}
	return words
}
