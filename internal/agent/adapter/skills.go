package adapter

import (
	"strings"

	"github.com/heddle-run/heddle/internal/agent/skillserver"
)

// SkillRoute is how skills reach a tool's agent.
type SkillRoute uint8

const (
	// SkillsInPrompt is for a tool that is not known to speak MCP.
	SkillsInPrompt SkillRoute = iota
	// SkillsByBridge starts a process, which is not worth it when there are no skills.
	SkillsByBridge
	// SkillsBySocket is for an agent that dials the Request's SkillSocket itself.
	SkillsBySocket
)

// skillBridge returns the bridge's program and arguments, each a JSON string,
// which is a TOML string too. Without one, the tool runs without skills.
func (r Request) skillBridge() (program, args string, ok bool) {
	words, err := skillserver.BridgeCommand(r.SkillSocket)
	if r.SkillSocket == "" || err != nil {
		return "", "", false
	}
	for i, word := range words {
		words[i] = quoted(word)
	}
	return words[0], strings.Join(words[1:], ","), true
}
