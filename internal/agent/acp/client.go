package acp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/heddle-run/heddle/internal/agent/skillserver"
	"github.com/heddle-run/heddle/internal/base/version"
)

const (
	// greetingPatience ends the wait for a program that was not told to speak the protocol.
	greetingPatience = 2 * time.Minute
	hangUpPatience   = 200 * time.Millisecond
	// authRequired is the protocol's code for an agent that is not logged in.
	authRequired = -32000
)

// client takes an agent through one turn.
type client struct {
	job     Job
	agent   *process
	steps   *steps
	inbound *inbound
	conn    *sdk.Connection
}

func newClient(job Job, agent *process, steps *steps) *client {
	c := &client{job: job, agent: agent, steps: steps, inbound: newInbound(agent.stdout, steps.update)}
	c.conn = sdk.NewConnection(c.answer, agent.stdin, c.inbound)
	c.conn.SetLogger(slog.New(slog.DiscardHandler))
	return c
}

// work returns how the turn ended. The end of cancelled asks the agent to stop, and that of ctx gives it up.
func (c *client) work(ctx, cancelled context.Context) Event {
	// Before the prompt there is no turn to cancel.
	opening, giveUp := context.WithCancel(ctx)
	defer giveUp()
	defer context.AfterFunc(cancelled, giveUp)()

	agent, err := c.greet(opening)
	if err != nil {
		return c.failure(opening, NoStart, err)
	}
	session, err := sdk.SendRequest[newSession](c.conn, opening, sdk.AgentMethodSessionNew, sdk.NewSessionRequest{
		Cwd: c.job.Dir, McpServers: c.servers(),
	})
	if err != nil {
		return c.failure(opening, Reported, err)
	}
	model, err := c.chooseModel(opening, session)
	if err != nil || opening.Err() != nil {
		return c.failure(opening, NoModel, err)
	}
	c.steps.begin(session.ID, agent, model)

	defer context.AfterFunc(cancelled, func() {
		c.steps.cancel()
		// If this fails, the prompt does too.
		_ = c.conn.SendNotification(ctx, sdk.AgentMethodSessionCancel, sdk.CancelNotification{SessionId: session.ID})
	})()
	turn, err := sdk.SendRequest[sdk.PromptResponse](c.conn, ctx, sdk.AgentMethodSessionPrompt, sdk.PromptRequest{
		SessionId: session.ID, Prompt: []sdk.ContentBlock{sdk.TextBlock(c.job.Prompt)},
	})
	if err != nil {
		return c.failure(ctx, Reported, err)
	}
	return Event{Stop: turn.StopReason, Usage: tokensOf(turn.Usage)}
}

// greet returns what the agent says that it is.
func (c *client) greet(ctx context.Context) (agent sdk.Implementation, _ error) {
	ctx, cancel := context.WithTimeout(ctx, greetingPatience)
	defer cancel()
	hello, err := sdk.SendRequest[sdk.InitializeResponse](c.conn, ctx, sdk.AgentMethodInitialize, sdk.InitializeRequest{
		ProtocolVersion: sdk.ProtocolVersionNumber,
		ClientInfo:      &sdk.Implementation{Name: "heddle", Version: version.String()},
	})
	switch {
	case ctx.Err() != nil:
		return agent, fmt.Errorf("it did not answer `initialize` in %s", greetingPatience)
	case err != nil:
		return agent, err
	case hello.ProtocolVersion != sdk.ProtocolVersionNumber:
		return agent, fmt.Errorf("it speaks version %d of the protocol, and Heddle version %d",
			hello.ProtocolVersion, sdk.ProtocolVersionNumber)
	case hello.AgentInfo != nil:
		agent = *hello.AgentInfo
	}
	return agent, nil
}

func (c *client) servers() []sdk.McpServer {
	bridge := c.job.SkillBridge
	if bridge == nil {
		return []sdk.McpServer{}
	}
	return []sdk.McpServer{{Stdio: &sdk.McpServerStdio{
		Name: skillserver.Name, Command: bridge[0], Args: bridge[1:], Env: []sdk.EnvVariable{},
	}}}
}

// failure explains a request that failed. usual is the fault of an agent that is still there.
func (c *client) failure(ctx context.Context, usual Fault, err error) Event {
	refusal, answered := errors.AsType[*sdk.RequestError](err)
	switch {
	case ctx.Err() != nil:
		return Event{Stop: sdk.StopReasonCancelled}
	case answered && refusal.Code == authRequired:
		return Event{Fault: NoLogin, Text: describe(refusal)}
	case !answered:
		return Event{Fault: usual, Text: err.Error()}
	case c.inbound.overlong.Load():
		return Event{Fault: Broken, Text: fmt.Sprintf("it sent a message of more than %d MiB", maxMessage>>20)}
	case c.inbound.refused.Load() || !c.hasLostAgent():
		return Event{Fault: usual, Text: describe(refusal)}
	case usual == NoStart:
		return Event{Fault: NoStart, Text: c.agent.dismiss()}
	}
	return Event{Fault: Broken, Text: c.agent.dismiss()}
}

// hasLostAgent reports whether the agent is gone. A write to it may fail just before that shows.
func (c *client) hasLostAgent() bool {
	select {
	case <-c.conn.Done():
		return true
	case <-time.After(hangUpPatience):
		return false
	}
}

// describe returns an error's message with the texts in its data. As JSON inside an event's, a secret
// in them would be escaped twice, and so not masked.
func describe(refusal *sdk.RequestError) string {
	var data any
	_ = json.Unmarshal(refusal.Data, &data) // Most errors have none.
	return strings.Join(append([]string{refusal.Message}, textsIn(data)...), ": ")
}

func textsIn(value any) (texts []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			texts = append(texts, textsIn(value[key])...)
		}
	}
	return texts
}

// answer serves the agent's requests.
func (c *client) answer(_ context.Context, method string, params json.RawMessage) (any, *sdk.RequestError) {
	if method != sdk.ClientMethodSessionRequestPermission {
		return nil, sdk.NewMethodNotFound(method)
	}
	var request sdk.RequestPermissionRequest
	if err := json.Unmarshal(params, &request); err != nil {
		return nil, sdk.NewInvalidParams(err.Error())
	}
	return sdk.RequestPermissionResponse{Outcome: c.steps.permit(request, c.job.ReadOnly)}, nil
}
