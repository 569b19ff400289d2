package home

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/text/words"
)

// ACPVariable is a laptop's `runner --acp`.
const ACPVariable = "HEDDLE_ACP"

// ACPCommands returns the commands in ACPVariable, by their tools' names.
func ACPCommands() map[string]string {
	commands := map[string]string{}
	for _, entry := range words.SplitList(os.Getenv(ACPVariable)) {
		name, command, _ := strings.Cut(entry, "=")
		commands[name] = command
	}
	return commands
}

// ACPCommandsOf returns those of the named tools.
func ACPCommandsOf(tools []string) map[string]string {
	commands := ACPCommands()
	maps.DeleteFunc(commands, func(name, _ string) bool { return !slices.Contains(tools, name) })
	return commands
}

// ACPAgent returns the tool of that name in ACPVariable, or nil if there is none.
func ACPAgent(name string) (*adapter.ACPAgent, error) {
	command, declared := ACPCommands()[name]
	if !declared {
		return nil, nil
	}
	agent, err := adapter.NewACPAgent(name, command)
	if err != nil {
		return nil, fmt.Errorf("%s, for %.63q: %w", ACPVariable, name, err)
	}
	if !onPath(agent.Program) {
		return nil, fmt.Errorf("%s gives %s the program %s, which is not on this machine's PATH; "+
			"install it, or write its whole path", ACPVariable, name, agent.Program)
	}
	return agent, nil
}
