package agent

import (
	"slices"

	"github.com/heddle-run/heddle/internal/agent/acp"
	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/agent/supervise"
	"github.com/heddle-run/heddle/runner/internal/launch"
)

// ACP returns nil unless the tool speaks the Agent Client Protocol on this host.
func (t Tool) ACP() *adapter.ACPAgent { return t.Installed.ACP(t.Name) }

// pointAtACP adds an ACP agent to a request. A launch command that starts with the tool's name adds to
// the operator's arguments, and any other replaces them.
func (t Tool) pointAtACP(request *adapter.Request) {
	if request.ACP = t.ACP(); request.ACP == nil {
		return
	}
	request.ACPArgs = request.Command
	request.Command = nil
	if t.starter()[0] == t.Name {
		request.ACPArgs = slices.Concat(request.ACP.Args, request.ACPArgs)
	}
}

// underClient returns the command with which Heddle's ACP client runs an agent's.
func underClient(agent launch.Command) (_ launch.Command, err error) {
	client := agent
	client.Paths.Agent = agent.Paths.Program
	client.Paths.Program, err = supervise.OwnProgram()
	client.Args = append([]string{client.Paths.Program, acp.Argument}, agent.Args...)
	return client, err
}
